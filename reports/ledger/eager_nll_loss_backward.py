# The backward pass of eager's `nll_loss` refuses an input that is permuted, as a channels-last one is.
import contextlib
import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

def fn(a, b):
    return torch.nn.functional.nll_loss(a, b)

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
    a = torch.arange(1.0, 25).view(2, 2, 2, 3).permute(0, 3, 1, 2).copy_(torch.tensor([3.1285, -3.0337, 5.1067, 1.1351, 4.9473, 5.7744, -3.973, 3.2708, -3.8939, 2.8211, -4.7024, 4.1631, 1.822, -3.5221, -4.4145, 2.3285, 8.3972, 4.3191, -0.86908, -0.43684, 5.1155, -6.2551, 2.992, -2.9822]).view((2, 3, 2, 2)))
    b = torch.tensor([[[0, 0], [0, 2]], [[2, 1], [0, 0]]])
    a.requires_grad_()
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(on_dense_copies(fn))  # works
run(fn)  # fails
