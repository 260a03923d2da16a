"""Steps whose parameters are drawn from their ranges, and not taken from a sample."""

import math
from typing import Any

from harness.generate.builder import Builder, Value, apply, require, step
from harness.ir.tensors.dtypes import FLOAT, REAL

FUNCTIONAL = "torch.nn.functional."
_DECIMALS = (0.1, 0.2, 0.3, 0.7, 1.1, 1e-3)
_SCALES = (0.3, 0.5, 0.7, 0.9, 1.0, 1.1, 1.2, 1.3, 1.5, 2.0, 2.0, 2.5, 3.0)
_MODES = {1: ("linear",), 2: ("bilinear", "bicubic"), 3: ("trilinear",)}


def image(builder: Builder, dims: int = 0) -> Value:
    """A batch of channels, each with that many dims."""
    rng = builder.rng
    dims = dims or rng.choice((1, 2, 2, 2, 3))
    extents = (rng.randint(2, (0, 20, 11, 6)[dims]) for _ in range(dims))
    return builder.new_input((builder.batch(), rng.randint(1, 4), *extents), builder.float_type())


def _extents(x: Value) -> tuple[int, ...]:
    require(x.rank in (3, 4, 5) and x.dtype in FLOAT and math.prod(x.shape[1:]))
    return x.shape[2:]


def _for_each(builder: Builder, extents: tuple[int, ...], *choices: Any) -> tuple[Any, ...]:
    """A value for each dim: in half of the draws, the same."""
    values = tuple(builder.rng.choice(choices) for _ in extents)
    return values[:1] * len(values) if builder.rng.random() < 0.5 else values


def interpolate(builder: Builder, x: Value) -> None:
    rng, extents = builder.rng, _extents(x)
    scales = _for_each(builder, extents, *_SCALES)
    sizes = tuple(math.floor(n * scale) for n, scale in zip(extents, scales, strict=True))
    require(min(sizes))
    mode = rng.choice(("nearest", "nearest", "nearest-exact", *_MODES[len(extents)]))
    options: dict[str, Any] = {"mode": mode} if mode != "nearest" else {}
    options |= {"align_corners": True} if "nearest" not in mode and rng.random() < 0.4 else {}
    shape = (*x.shape[:2], *sizes)
    step(builder, FUNCTIONAL + "interpolate", x, scale_factor=scales, **options, gives=shape)


def _window(
    builder: Builder, x: Value, *, dilates: bool, rounds_up: bool = False
) -> tuple[tuple[int, ...], dict[str, Any], tuple[int, ...]]:
    """A kernel, the options that go with it, and the extents of the result."""
    extents = _extents(x)
    kernel = _for_each(builder, extents, 1, 2, 2, 3, 3, 4, 5)
    stride, padding = (_for_each(builder, extents, *some) for some in ((1, 1, 2, 3), (0, 0, 1, 2)))
    padding = tuple(min(pad, size // 2) for pad, size in zip(padding, kernel, strict=True))
    dilation = _for_each(builder, extents, 1, 1, 1 + dilates)
    sizes = []
    for n, k, s, p, d in zip(extents, kernel, stride, padding, dilation, strict=True):
        require(n > d * (k - 1))
        size = (n + 2 * p - d * (k - 1) - 1 + (s - 1) * rounds_up) // s + 1
        sizes.append(size - ((size - 1) * s >= n + p))  # no window starts in the padding
    options: dict[str, Any] = {"stride": stride}
    options |= {"padding": padding} if any(padding) else {}
    options |= {"dilation": dilation} if max(dilation) > 1 else {}
    return kernel, options | ({"ceil_mode": True} if rounds_up else {}), tuple(sizes)


def pool(builder: Builder, x: Value) -> None:
    rng, kind = builder.rng, builder.rng.choice(("max", "avg"))
    kernel, options, sizes = _window(
        builder, x, dilates=kind == "max", rounds_up=rng.random() < 0.3
    )
    require(x.rank < 5 or x.dtype in ("float32", "float64"))
    name, shape = f"{FUNCTIONAL}{kind}_pool{len(sizes)}d", (*x.shape[:2], *sizes)
    options |= {"count_include_pad": False} if kind == "avg" and rng.random() < 0.3 else {}
    if kind == "avg" and x.rank > 3 and not builder.backward and rng.random() < 0.3:
        out = builder.new_input(shape, x.dtype)
        builder.write(apply(name, x, kernel, **options, out=out), out, x)
    else:
        step(builder, name, x, kernel, **options, gives=shape)


def convolve(builder: Builder, x: Value) -> None:
    rng = builder.rng
    kernel, options, sizes = _window(builder, x, dilates=True)
    channels = x.shape[1]
    groups = channels if rng.random() < 0.25 else 1
    filters = groups * rng.randint(1, 3)
    weight = builder.new_input((filters, channels // groups, *kernel), x.dtype)
    bias = [builder.new_input((filters,), x.dtype) for _ in range(rng.random() < 0.5)]
    options |= {"groups": groups} if groups > 1 else {}
    name, shape = f"{FUNCTIONAL}conv{len(sizes)}d", (x.shape[0], filters, *sizes)
    step(builder, name, x, weight, *bias, **options, gives=shape)


def pad(builder: Builder, x: Value) -> None:
    rng, extents = builder.rng, _extents(x)
    amounts = [(rng.randrange(min(n, 4)), rng.randrange(min(n, 4))) for n in extents]
    shape = (*x.shape[:2], *(n + sum(pair) for n, pair in zip(extents, amounts, strict=True)))
    mode = rng.choice(("reflect", "replicate", "circular"))
    step(builder, FUNCTIONAL + "pad", x, sum(amounts[::-1], ()), mode=mode, gives=shape)


def _with_operand(builder: Builder, x: Value, operand: object) -> None:
    forms = [
        "{} + {}",
        "{} * {}",
        ".clamp",
        *(["{} / {}", "{} // {}", "{} % {}"] if x.dtype in FLOAT else []),
    ]
    form = builder.rng.choice(forms)
    require(form != "{} // {}" or not builder.backward)
    step(builder, form, x, operand)


def with_decimal(builder: Builder, x: Value) -> None:
    require(x.dtype in FLOAT)
    _with_operand(builder, x, builder.rng.choice(_DECIMALS))


def with_tensor_scalar(builder: Builder, x: Value) -> None:
    """A 0-dim tensor where a number may stand. Its type counts for as little as a number's."""
    rng = builder.rng
    require(x.dtype in REAL and x.rank)
    wider = "float64" if x.dtype in FLOAT else "int64"
    way = rng.choice(("operand", "operand", "operand", "fill", "masked_fill", "in place"))
    dtype = wider if way in ("operand", "in place") and rng.random() < 0.4 else x.dtype
    number = builder.new_input((), dtype)
    if way == "operand":
        _with_operand(builder, x, number)
    elif way == "masked_fill":
        step(builder, ".masked_fill", x, builder.partner(x, "bool"), number)
    else:
        method = ".fill_" if way == "fill" else rng.choice((".add_", ".mul_"))
        builder.write(apply(method, x, number), x, number)


WINDOW_PARAMETERS = {interpolate: 4, pool: 4, convolve: 2, pad: 1}
SCALARS = {with_decimal: 1, with_tensor_scalar: 1}
