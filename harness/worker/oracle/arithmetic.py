"""Arithmetic on tensors that may hold NaN, infinities or complex numbers."""

import torch
from torch import Tensor


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def widen(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def differing(a: Tensor, b: Tensor) -> Tensor:
    """Where two tensors of one shape differ at all. NaN equals NaN."""
    if a.dtype != b.dtype or (is_inexact(a) and a.element_size() == 1):
        a, b = widen(a), widen(b)
    return (a != b) & ~((a != a) & (b != b))


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Zero between equal values, and infinite between different ones that are not both finite."""
    gap = (a - b).abs().nan_to_num_(torch.inf, torch.inf)
    same = ~differing(a, b)
    if a.is_complex():  # C leaves open which part of a complex infinity is NaN
        same |= ~a.isfinite() & ~b.isfinite()
    return gap.masked_fill_(same, 0)
