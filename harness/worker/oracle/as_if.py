"""Changes to eager, each of which imitates what a backend may do to every case.

A backend that copies its inputs has many symptoms, and no edit of a case shows their one cause.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from harness.protocol.requests import AsIf
from harness.worker.oracle.tensors import tensors_in

Fn = Callable[..., Any]


def on_dense_copies(fn: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        copies = pytree.tree_map_only(Tensor, dense_copy, args)
        before = pytree.tree_map_only(Tensor, dense_copy, args)
        inputs = list(zip(*map(tensors_in, (args, copies, before)), strict=True))
        result = fn(*copies)  # which may change a list among them
        for x, new, old in inputs:
            with _disable_current_modes():  # or the shadow run takes this for the case's own branch
                is_copy = new is not x and new.shape == old.shape
                has_changed = is_copy and bool((new != old)[(new == new) | (old == old)].any())
            if has_changed:
                with contextlib.suppress(RuntimeError):  # if `x` is expanded
                    x.copy_(new)
        for output in tensors_in(result):
            if output.grad_fn:  # incoming gradients are inputs too
                output.register_hook(lambda x: x if x is None else dense_copy(x))
        return result

    return call


def on_copies(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`on_dense_copies` for a script in which every argument is a plain tensor."""

    def call(*args: Any) -> Any:
        copies = [x.clone(memory_format=torch.contiguous_format) for x in args]
        result = fn(*copies)
        for x, copy in zip(args, copies, strict=True):
            if x.shape == copy.shape and not x.allclose(copy, 0, 0, equal_nan=True):
                x.copy_(copy)
        return result

    return call


def dense_copy(x: Tensor) -> Tensor:
    if x.layout != torch.strided or x.is_meta:
        return x
    if x._is_zerotensor():
        return x.new_zeros(x.shape)
    # The copy of an input with a gradient has one in any grad mode, as the input itself does.
    with torch.inference_mode(torch.is_inference_mode_enabled() and not x.requires_grad):
        return x.clone(memory_format=torch.contiguous_format)


def _on_inputs(change: Callable[[Tensor], Tensor]) -> Callable[[Fn], Fn]:
    return lambda fn: lambda *args: fn(*pytree.tree_map_only(Tensor, change, args))


def _on_outputs(change: Callable[[Tensor], Tensor]) -> Callable[[Fn], Fn]:
    return lambda fn: lambda *args: pytree.tree_map_only(Tensor, change, fn(*args))


IMITATIONS: dict[AsIf, Callable[[Fn], Fn]] = {
    "": lambda fn: fn,
    "it ignores layouts": on_dense_copies,
    "it copies its inputs": _on_inputs(torch.clone),
    "it makes its inputs contiguous": _on_inputs(Tensor.contiguous),
    "it ignores storage offsets": _on_inputs(lambda x: x.as_strided(x.shape, x.stride(), 0)),
    "it copies its outputs": _on_outputs(torch.clone),
    "it makes its outputs contiguous": _on_outputs(Tensor.contiguous),
}
