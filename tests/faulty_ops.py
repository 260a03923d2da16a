"""An op file with ten faulty custom ops. `tests/sound_ops.py` has their sound kin."""

import torch
from torch import Tensor
from torch.library import custom_op

library = torch.library.Library("faulty", "FRAGMENT")


def dense_like(x, *_):
    return x.new_empty(x.shape)


def as_a_pointer_sees(x):
    """The elements that follow the first in memory."""
    return x.as_strided((x.numel(),), (1,)).view(x.shape)


def define(schema, kernel, fake=dense_like):
    name = library.define(schema)
    library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"faulty::{name}", fake, lib=library)
    return getattr(torch.ops.faulty, name).default


@custom_op("faulty::ignores_strides", mutates_args=())
def ignores_strides(x: Tensor, y: Tensor) -> Tensor:
    fits = y.storage_offset() + y.numel() <= y.untyped_storage().nbytes() // y.element_size()
    return (x + (as_a_pointer_sees(y) if fits else y)).contiguous()


@custom_op("faulty::ignores_offset", mutates_args=())
def ignores_offset(x: Tensor) -> Tensor:
    return x.as_strided(x.shape, x.stride(), 0).neg().contiguous()


@custom_op("faulty::writes_to_a_copy", mutates_args=["x"])
def writes_to_a_copy(x: Tensor, factor: int) -> None:
    x.contiguous().mul_(factor)


@custom_op("faulty::fake_keeps_strides", mutates_args=())
def fake_keeps_strides(x: Tensor) -> Tensor:
    return x.contiguous() * 2


@custom_op("faulty::fake_fixes_dtype", mutates_args=())
def fake_fixes_dtype(x: Tensor) -> Tensor:
    return x.contiguous() + 1


@custom_op("faulty::fake_misses_empty", mutates_args=())
def fake_misses_empty(x: Tensor) -> Tensor:
    return x.contiguous().amax(0) if x.numel() else x.new_empty(0)


@custom_op("faulty::backward_ignores_strides", mutates_args=())
def backward_ignores_strides(x: Tensor) -> Tensor:
    return x.contiguous() * 3


ignores_strides.register_fake(dense_like)
ignores_offset.register_fake(dense_like)
fake_keeps_strides.register_fake(lambda x: torch.empty_like(x))
fake_fixes_dtype.register_fake(lambda x: torch.empty(x.shape))
fake_misses_empty.register_fake(lambda x: x.new_empty(x.shape[1:]))
backward_ignores_strides.register_fake(dense_like)
backward_ignores_strides.register_autograd(lambda _, grad: ignores_strides(grad * 0, grad) * 3)
scratches_input = define("scratches_input(Tensor x) -> Tensor", lambda x: x.neg_().contiguous() + 1)
aliases_when_dense = define(
    "aliases_when_dense(Tensor x) -> Tensor", lambda x: x.contiguous().detach()
)
lacks_autograd = define("lacks_autograd(Tensor x) -> Tensor", lambda x: x.detach().contiguous() * 2)

torch.manual_seed(0)
SAMPLES = [
    (ignores_strides, (torch.randn(3, 4), torch.randn(3, 4)), {}),
    (ignores_offset, (torch.randn(3, 4),), {}),
    (writes_to_a_copy, (torch.randn(3, 4), 5), {}),
    (fake_keeps_strides, (torch.randn(3, 4),), {}),
    (fake_fixes_dtype, (torch.randn(3, 4),), {}),
    (fake_misses_empty, (torch.randn(3, 4),), {}),
    (backward_ignores_strides, (torch.randn(3, 4, requires_grad=True),), {}),
    (scratches_input, (torch.randn(3, 4),), {}),
    (aliases_when_dense, (torch.randn(3, 4),), {}),
    (lacks_autograd, (torch.randn(3, 4, requires_grad=True),), {}),
]
