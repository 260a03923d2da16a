"""The rounding errors that the perturbed runs get."""

import torch
from torch import Tensor

from harness.worker.oracle.arithmetic import magnitude

MOST_RUNS = 7


class Noise:
    """Run 0 gets none, and each later pair gets the same with opposite signs."""

    def __init__(self, serial: int, run: int) -> None:
        self._sign = 0 if not run else 1 if run % 2 else -1
        self._generator = torch.Generator().manual_seed(serial * MOST_RUNS + (run + 1) // 2)

    def relative(self, values: Tensor, size: float | Tensor) -> Tensor:
        """`values`, each off by once or twice `size` times itself."""
        if not self._sign:
            return values
        error = self._errors(values).mul_(size)
        if values.is_complex():  # the error of a product is relative to its modulus, not its parts
            return torch.where(values.isfinite(), values * torch.complex(1 + error, error), values)
        return values * error.add_(1)

    def absolute(self, values: Tensor, size: float | Tensor) -> Tensor:
        if not self._sign:
            return values
        error = self._errors(values).mul_(size)
        return values + (torch.complex(error, error) if values.is_complex() else error)

    def normwise(self, values: Tensor, size: float) -> Tensor:
        """Relative to the largest of them."""
        return self.absolute(values, size * magnitude(values).max()) if values.numel() else values

    def _errors(self, like: Tensor) -> Tensor:
        draw = torch.rand(like.shape, generator=self._generator, device="cpu").mul_(2).sub_(1)
        return draw.add_(draw.sign()).to(like.device, torch.float64).mul_(self._sign)
