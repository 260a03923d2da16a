"""Questions about real tensors, and their answers in the terms of `ir`."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from harness.ir.tensors.layout import Layout
from harness.ir.tensors.source import view_source


@functools.cache
def sees_accelerator() -> bool:
    accelerator = getattr(torch, "accelerator", torch.cuda)
    return torch.cuda.is_available() or accelerator.is_available() or "torch_xla" in sys.modules


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """For our own work on a case's tensors, which no mode or `__torch_function__` is to see."""
    has_modes = torch._C._len_torch_dispatch_stack()
    with (
        torch._C.DisableTorchFunction(),
        _disable_current_modes() if has_modes else contextlib.nullcontext(),
    ):
        yield


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized


def is_wrapper(tensor: Tensor) -> bool:
    """Whether it is of a subclass that executes operators itself, as on tensors that it holds."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def has_memory(tensor: Tensor) -> bool:
    """Whether `tensor` is plain strided data. A zero tensor or a wrapper subclass has no bytes."""
    plain = not (is_wrapper(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor))
    return plain and is_strided(tensor) and not tensor.is_meta and not tensor._is_zerotensor()


def layout_of(tensor: Tensor) -> Layout:
    if not is_strided(tensor):
        return Layout.dense(() if tensor.is_nested else tuple(tensor.shape))
    return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def version_of(tensor: Tensor) -> int:
    """Rises with each write. An inference tensor keeps no count."""
    return 0 if tensor.is_inference() else int(tensor._version)


def storage_key(tensor: Tensor) -> int:
    """Equal for tensors on one storage, for as long as one of them lives."""
    return int(tensor.untyped_storage()._cdata)


def whole_storage(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """All of the storage under `tensor`, flat, and unknown to autograd."""
    return on_storage(tensor.untyped_storage(), dtype or tensor.dtype)


def on_storage(
    storage: torch.UntypedStorage, dtype: torch.dtype, layout: Layout | None = None
) -> Tensor:
    """A tensor on `storage` that is not a view of another tensor."""
    layout = layout or Layout.dense((storage.nbytes() // dtype.itemsize,))
    empty = torch.empty(0, dtype=dtype, device=storage.device)
    return empty.set_(storage, layout.offset, layout.shape, layout.stride)


def strided(flat: Tensor, layout: Layout) -> Tensor:
    return flat.as_strided(layout.shape, layout.stride, layout.offset)


def carve(flat: Tensor, layout: Layout) -> Tensor:
    """The elements of `layout` as a view of `flat`, with as_strided only as a last resort.

    It takes the very steps that a script does, because a lazy backend replays them.
    """
    view: Tensor = eval(view_source("flat", len(flat), layout, exact=False), {"flat": flat})
    return flat[:] if view is flat else view


def with_flags_of(model: Tensor, tensor: Tensor) -> Tensor:
    """`tensor` with the lazy conjugation and negation of `model`."""
    tensor = tensor.conj() if model.is_conj() else tensor
    return torch._neg_view(tensor) if model.is_neg() else tensor


def read(tensor: Tensor) -> Tensor:
    """A dense copy of the values, on the CPU."""
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.cat([part.reshape(-1) for part in tensor.unbind()])
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor._is_zerotensor() or tensor.is_meta:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    return copy.copy_(tensor.cpu())


def byte_view(flat: Tensor, layout: Layout, itemsize: int) -> Tensor:
    """The entries of `flat`, which has one per byte of a storage, that `layout` covers."""
    return strided(flat, layout.in_bytes(itemsize))


def assign(target: Tensor, value: Tensor) -> None:
    """`target.copy_(value)`, which alone would refuse a target with a stride of 0."""
    for dim, (size, stride) in enumerate(layout_of(target).dims):
        if size > 1 and not stride:
            target, value = target.narrow(dim, 0, 1), value.narrow(dim, 0, 1)
    target.copy_(value.clone())
