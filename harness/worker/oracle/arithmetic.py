"""Arithmetic on tensors that may hold NaN, infinities or complex numbers."""

import torch
from torch import Tensor

# The perturbed runs are in float64. Finer errors would take so few values there that two often cancel.
_FINEST = 2.0**-45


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


def magnitude(tensor: Tensor) -> Tensor:
    """In float64, and zero for what is not finite."""
    return widen(tensor).abs().nan_to_num_(0, 0)


def roundoff(dtype: torch.dtype) -> float:
    """The relative error of one rounding. An integer that is converted gets float32's."""
    is_float = dtype.is_floating_point or dtype.is_complex
    return max(torch.finfo(dtype if is_float else torch.float32).eps / 2, _FINEST)


def underflow(dtype: torch.dtype) -> float:
    """The absolute error of a tiny result. A backend may flush denormals, but only those of the
    type that it computes in, which is float32 at the narrowest."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    limits = torch.finfo(dtype)
    return limits.tiny * (limits.eps if limits.tiny > torch.finfo(torch.float32).tiny else 1)
