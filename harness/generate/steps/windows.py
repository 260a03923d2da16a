"""Steps whose result is a position, or comes from a window: both depend on the order of dims."""

from harness.generate.builder import Builder, Value, apply, require, with_dim
from harness.ir.tensors.dtypes import FLOAT, REAL


def position(builder: Builder, x: Value) -> None:
    require(x.numel > 1 and x.dtype in REAL)
    if builder.rng.random() < 0.7:
        builder.compute(apply(builder.rng.choice((".argmax", ".argmin")), x), (), "int64")
        return
    dim = builder.dim(x)
    shape = with_dim(x.shape, dim)
    node = apply(builder.rng.choice((".max", ".min")), x, builder.spell(x, dim))
    builder.compute_several(node, [(shape, x.dtype), (shape, "int64")], x)


def pool(builder: Builder, x: Value) -> None:
    rng, dims = builder.rng, 3 if x.rank == 5 else 2
    require(x.rank in (3, 4, 5) and x.numel and x.dtype in FLOAT and min(x.shape[-dims:]) > 1)
    require(dims == 2 or x.dtype in ("float32", "float64"))
    widest = min(*x.shape[-dims:], 8)
    window = max(rng.randint(2, widest), rng.randint(2, widest))  # wide ones are not unrolled
    name = rng.choice(("max", "max", "max", "avg", "adaptive_max", "adaptive_avg"))
    inner = (window if name.startswith("adaptive") else size // window for size in x.shape[-dims:])
    shape, function = (*x.shape[:-dims], *inner), f"torch.nn.functional.{name}_pool{dims}d"
    if name.endswith("max") and rng.random() < 0.6:
        builder.compute_several(
            apply(function, x, window, return_indices=True), [(shape, x.dtype), (shape, "int64")], x
        )
    else:
        builder.compute(apply(function, x, window), shape, x.dtype, x)


WINDOWS = {position: 2, pool: 5}
