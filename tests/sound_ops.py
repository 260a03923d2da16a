"""An op file whose ops are all right."""

import functools

import torch
from torch import Tensor
from torch.library import custom_op


@custom_op("sound::blend", mutates_args=())
def blend(x: Tensor, y: Tensor, *, share: float) -> Tensor:
    return (x * share + y * (1 - share)).contiguous()


@custom_op("sound::scale_into", mutates_args=["out"])
def scale_into(x: Tensor, out: Tensor) -> None:
    out.copy_(x * 2)


@custom_op("sound::positives", mutates_args=())
def positives(x: Tensor) -> Tensor:
    return x[x > 0]


@custom_op("sound::lookup", mutates_args=())
def lookup(table: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    found = table[rows].contiguous()
    return found, found.sum(-1)


@custom_op("sound::cube", mutates_args=())
def cube(x: Tensor) -> Tensor:
    return x.contiguous() ** 3


@custom_op("sound::dense_only", mutates_args=())
def dense_only(x: Tensor) -> Tensor:
    if not x.is_contiguous():
        raise ValueError("x must be contiguous")
    return x.flatten().flip(0)


blend.register_fake(lambda x, y, share: (x * share + y).contiguous())
positives.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))
lookup.register_fake(lambda table, rows: (found := table[rows].contiguous(), found.sum(-1)))
dense_only.register_fake(lambda x: x.new_empty(x.numel()))
cube.register_fake(lambda x: x.new_empty(x.shape))
cube.register_autograd(
    lambda ctx, grad: 3 * ctx.saved_tensors[0] ** 2 * grad,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def centred(x, dims):
    return x - x.mean(dims["over"], keepdim=True)


torch.manual_seed(0)
SAMPLES = [
    (blend, (torch.randn(3, 4), torch.randn(3, 4)), {"share": 0.25}),
    (torch.ops.sound.scale_into, (torch.randn(2, 5),), {"out": torch.empty(2, 5).zero_()}),
    (positives, (torch.randn(3, 4),), {}),
    (lookup, (torch.randn(6, 4), torch.tensor([5, 0, 2])), {}),
    (cube, (torch.randn(3, 4, requires_grad=True),), {}),
    (dense_only, (torch.randn(3, 4),), {}),
    (centred, (torch.randn(3, 4), {"over": -1}), {}),
    (torch.nn.Linear(4, 2), (torch.randn(3, 4),), {}),
    (functools.partial(torch.softmax, dim=0), (torch.randn(3, 4),), {}),
]
