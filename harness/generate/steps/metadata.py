"""Steps that change how a tensor is read, and not what its storage holds."""

from harness.generate.builder import Builder, Value, apply, require, with_dim, with_sizes
from harness.ir.programs.node import Torch
from harness.ir.tensors.dtypes import COMPLEX, COMPONENT
from harness.ir.tensors.layout import Layout
from harness.ops.spellings import SET_DATA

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
    forms = [apply(".view_as", x, x), apply(".detach", x)]
    forms += [with_sizes(method, x, x.shape) for method in (".view", ".expand") if x.numel]
    return builder.view(builder.rng.choice(forms), x, x.shape)


def reshape_in_place(builder: Builder, x: Value) -> None:
    x, rng = _through_alias(builder, x), builder.rng
    dim = rng.randint(0, x.rank)
    forms = {apply(".unsqueeze_", x, dim): (*x.shape[:dim], 1, *x.shape[dim:])}
    if 1 in x.shape:
        forms[apply(".squeeze_", x)] = tuple(size for size in x.shape if size != 1)
    if x.rank >= 2:
        swap = apply(".t_", x) if x.rank == 2 else apply(".transpose_", x, 0, 1)
        forms[swap] = (x.shape[1], x.shape[0], *x.shape[2:])
    node = rng.choice(list(forms))
    builder.change(node, x, forms[node])


def resize(builder: Builder, x: Value) -> None:
    """Fewer elements than there were, so that none is uninitialised."""
    require(x.numel > 1 and x is builder.owner(x))
    x, rng = _through_alias(builder, x), builder.rng
    count = rng.randint(1, min(x.numel - 1, 6))
    layout = Layout.dense(rng.choice(((count,), (1, count))))
    x.memory.reach = max(x.memory.reach, count)
    forms = [with_sizes(".resize_", x, layout.shape)] * 2
    forms.append(apply(".as_strided_", x, layout.shape, layout.stride))
    builder.change(rng.choice(forms), x, layout.shape)


def repoint(builder: Builder, x: Value) -> None:
    """Makes a tensor look at the memory of another."""
    rng = builder.rng
    require(not x.memory.has_grad)
    if rng.random() < 0.4:
        handle = builder.compute(apply(".new_empty", x, 0), (0,), x.dtype)
    else:
        handle = _through_alias(builder, builder.operand(x.shape, x.dtype, not_in=x.memory))
    builder.change(
        apply(rng.choice((".set_", ".set_", SET_DATA)), handle, x), handle, x.shape, like=x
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
        builder.view(apply(".view", x, Torch(dtype)), x, shape, writable=x.dtype != "bool"),
        dtype=dtype,
    )


def conjugate(builder: Builder, x: Value) -> None:
    require(x.dtype in COMPLEX)
    if builder.rng.random() < 0.5:
        builder.view(apply(".conj", x), x, x.shape)
    else:
        builder.amend(
            builder.view(apply("{}.imag", apply(".conj", x)), x, x.shape), dtype=COMPONENT[x.dtype]
        )


METADATA = {reshape_in_place: 3, resize: 3, repoint: 2, view_dtype: 4, conjugate: 6}
