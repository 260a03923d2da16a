# The backward pass of eager's `max_unpool3d` refuses permuted indices.
import contextlib
import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

def fn(a, b):
    return torch.nn.functional.max_unpool3d(a, b, kernel_size=(3, 2, 3))

def on_dense_copies(fn):
    def call(*args):
        copies = pytree.tree_map_only(Tensor, dense_copy, args)
        before = pytree.tree_map_only(Tensor, dense_copy, args)
        result = fn(*copies)
        for x, new, old in zip(*map(tensors_in, (args, copies, before)), strict=True):
            with _disable_current_modes():
                is_copy = new is not x and new.shape == old.shape
                has_changed = is_copy and bool((new != old)[(new == new) | (old == old)].any())
            if has_changed:
                with contextlib.suppress(RuntimeError):
                    x.copy_(new)
        for output in tensors_in(result):
            if output.grad_fn:
                output.register_hook(lambda x: x if x is None else dense_copy(x))
        return result
    return call

def dense_copy(x):
    if x.layout != torch.strided or x.is_meta:
        return x
    if x._is_zerotensor():
        return x.new_zeros(x.shape)
    with torch.inference_mode(torch.is_inference_mode_enabled() and (not x.requires_grad)):
        return x.clone(memory_format=torch.contiguous_format)

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def run(f):
    a = torch.arange(1.0, 17).view(2, 2, 2, 2)
    b = torch.tensor([31, 38, 3, 16, 31, 38, 35, 16, 24, 31, 56, 34, 56, 31, 29, 35]).view(2, 2, 2, 2).permute(0, 3, 2, 1)
    a.requires_grad_()
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(on_dense_copies(fn))  # works
run(fn)  # fails
