"""Steps that change how a tensor is read, and not what its storage holds."""

from harness.generate.builder import Builder, Value, listed, require, with_dim
from harness.ir.dtypes import COMPLEX, COMPONENT
from harness.ir.layout import Layout

# No view goes to bool or to a float type from integers: not every bit pattern is a value there.
_SAME_SIZE = {
    "bool": "uint8", "uint8": "int8", "int8": "uint8", "float16": "int16", "bfloat16": "int16",
    "float32": "int32", "float64": "int64",
}  # fmt: skip
_NARROWER = {
    "float32": ("uint8", 4),
    "int64": ("int32", 2),
    "int32": ("int16", 2),
    "int16": ("uint8", 2),
}


def _through_alias(builder: Builder, x: Value) -> Value:
    """`x`, or a view that a compiler may mistake for `x`."""
    require(not x.memory.has_grad and not x.memory.frozen)
    if builder.rng.random() < 0.5:
        return x
    forms = [
        f"view_as({x})",
        "detach()",
        *([f"view({listed(x.shape)})", f"expand({listed(x.shape)})"] * bool(x.numel)),
    ]
    return builder.view(f"{x}.{builder.rng.choice(forms)}", x, x.shape)


def reshape_in_place(builder: Builder, x: Value) -> None:
    x, rng = _through_alias(builder, x), builder.rng
    dim = rng.randint(0, x.rank)
    forms = {f"unsqueeze_({dim})": (*x.shape[:dim], 1, *x.shape[dim:])}
    if 1 in x.shape:
        forms["squeeze_()"] = tuple(size for size in x.shape if size != 1)
    if x.rank >= 2:
        forms["t_()" if x.rank == 2 else "transpose_(0, 1)"] = (
            x.shape[1],
            x.shape[0],
            *x.shape[2:],
        )
    text = rng.choice(list(forms))
    builder.change(f"{x}.{text}", x, forms[text])


def resize(builder: Builder, x: Value) -> None:
    """Fewer elements than there were, so that none is uninitialised."""
    require(x.numel > 1 and x is builder.owner(x))
    x, rng = _through_alias(builder, x), builder.rng
    count = rng.randint(1, min(x.numel - 1, 6))
    layout = Layout.dense(rng.choice(((count,), (1, count))))
    x.memory.reach = max(x.memory.reach, count)
    text = rng.choice(
        (f"resize_({listed(layout.shape)})",) * 2
        + (f"as_strided_({layout.shape}, {layout.stride})",)
    )
    builder.change(f"{x}.{text}", x, layout.shape)


def repoint(builder: Builder, x: Value) -> None:
    """Makes a tensor look at the memory of another."""
    rng = builder.rng
    require(not x.memory.has_grad)
    if rng.random() < 0.4:
        handle = builder.compute(f"{x}.new_empty(0)", (0,), x.dtype)
    else:
        handle = _through_alias(builder, builder.operand(x.shape, x.dtype, not_in=x.memory))
    builder.change(
        rng.choice((f"{handle}.set_({x})",) * 2 + (f"{handle}.data = {x}",)),
        handle,
        x.shape,
        like=x,
    )


def view_dtype(builder: Builder, x: Value) -> None:
    require(not x.memory.has_grad)
    if (
        x.dtype in _NARROWER
        and x in builder.inputs
        and x.rank
        and x.numel
        and builder.rng.random() < 0.4
    ):
        dtype, factor = _NARROWER[x.dtype]
        shape = with_dim(x.shape, x.rank - 1, x.shape[-1] * factor)
        x.memory.dense = True
    else:
        require(x.dtype in _SAME_SIZE)
        dtype, shape = _SAME_SIZE[x.dtype], x.shape
    x.memory.reinterpreted = True
    builder.amend(
        builder.view(f"{x}.view(torch.{dtype})", x, shape, writable=x.dtype != "bool"), dtype=dtype
    )


def conjugate(builder: Builder, x: Value) -> None:
    require(x.dtype in COMPLEX)
    if builder.rng.random() < 0.5:
        builder.view(f"{x}.conj()", x, x.shape)
    else:
        builder.amend(builder.view(f"{x}.conj().imag", x, x.shape), dtype=COMPONENT[x.dtype])


METADATA = {reshape_in_place: 3, resize: 3, repoint: 2, view_dtype: 4, conjugate: 6}
