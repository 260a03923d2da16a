"""Runs one operator on the float64 copies, with the rounding errors that any implementation may make."""

import contextlib
import math
from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.worker.oracle.arithmetic import is_inexact, magnitude, roundoff, underflow, widen
from harness.worker.oracle.shadow.coarse import GAIN
from harness.worker.oracle.shadow.exactness import is_exact_sum, may_round
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.noise import Noise
from harness.worker.oracle.shadow.operators import REFUSALS, Invocation, in_backward
from harness.worker.oracle.shadow.reach import outputs_of

# A function of one exact argument is allowed an error in that argument, but not one that grows with it.
_LARGEST_SCALE = 16
_NOT_FINITE = (math.nan, math.inf, -math.inf)

Run = tuple[Any, list[Tensor]]  # the result, and the output tensors


class Perturbation:
    def __init__(self, call: Invocation, shadow: Shadow, serial: int, worst: Mark) -> None:
        """`worst` is the worst mark of the operands."""
        self._call, self._shadow, self._serial = call, shadow, serial
        self._is_exact = worst < Mark.ROUNDED
        # It has no perturbed runs to carry the errors of its operands.
        self._is_opaque = call.is_random and not self._is_exact
        # Now, before eager overwrites the operands.
        self._adds_exactly = self._is_exact and is_exact_sum(call)
        self.always_rounds = may_round(call) and (
            call.name == "aten::mean" or not self._adds_exactly
        )
        self._terms = _size_of_terms(call, shadow) if call.has(Tag.CANCELS) else None

    def run_all(self) -> list[Run]:
        """Each perturbed run, unless the operator has none."""
        call, count = self._call, self._shadow.run_count
        if call.is_random or call.has(Tag.UNINITIALISED):
            return []
        # Eager's side of the step is the only right one, unless it rounds to a half on the way there.
        if call.is_discontinuous and self._is_exact and not call.reads_halves:
            return []
        twins = {id(t): self._shadow.perturbed_to_read(t) for t in call.tensors}
        # A user's kernel may take float64 for the type that it was written for.
        for is_wide in (True, False) if call.name.startswith("aten::") else (False,):
            with contextlib.suppress(*REFUSALS):
                if is_wide and self._promotes(twins):
                    twins |= {id(t): [*map(widen, twins[id(t)])] for t in call.read}
                return [self._run_one(run, twins, is_wide=is_wide) for run in range(count)]
        self._is_opaque = True
        return []

    def _promotes(self, twins: dict[int, list[Tensor]]) -> bool:
        """Whether the operator converts its integer operands, and then rounds as it would on floats."""
        call = self._call
        if not call.is_pointwise or call.is_movement or any(map(is_inexact, call.read)):
            return False
        return any(map(is_inexact, self._run_one(0, twins, is_wide=True)[1]))

    def _run_one(self, run: int, twins: dict[int, list[Tensor]], *, is_wide: bool) -> Run:
        call, noise = self._call, Noise(self._serial, run)
        written = {id(target) for target in call.written}
        given: dict[int, Tensor] = {}

        def change(name: str, leaf: Any) -> Any:
            is_float = isinstance(leaf, torch.dtype) and (leaf.is_floating_point or leaf.is_complex)
            if is_float and is_wide:
                return torch.complex128 if leaf.is_complex else torch.float64
            if not isinstance(leaf, Tensor):
                return leaf
            if name == "n":  # the degree of a polynomial
                return twins[id(leaf)][run]
            if id(leaf) not in given:
                twin = self._with_error(twins[id(leaf)][run], roundoff(leaf.dtype), noise)
                twin = twin if is_wide else twin.to(leaf.dtype)
                given[id(leaf)] = twin.clone() if id(leaf) in written else twin
            return given[id(leaf)]

        result = call(change)
        return result, outputs_of(call, result, [given[id(target)] for target in call.written])

    def _with_error(self, operand: Tensor, size: float, noise: Noise) -> Tensor:
        """Another algorithm's error, as an error in the operand."""
        call = self._call
        if not is_inexact(operand) or not self.always_rounds or not operand.numel():
            return operand
        if call.has(Tag.TESTING) or call.is_discontinuous:
            return operand
        if call.has(Tag.FACTORS):  # relative to the whole matrix, so that zeros move too
            norm = operand.abs().amax((-2, -1), keepdim=True).clamp(min=1e-20)
            return noise.absolute(operand, size * norm)
        if self._is_exact and call.is_pointwise and len(call.read) == 1:
            scale = (_LARGEST_SCALE / operand.abs()).nan_to_num(1).clamp(max=1)
            return noise.relative(operand, size * scale)
        return noise.relative(operand, size)

    def rounded(self, value: Tensor, output: Tensor, where: Tensor, run: int) -> Tensor:
        """One run's `value` of `output`, with the error of rounding it."""
        call = self._call
        narrows = any(tensor.dtype != output.dtype for tensor in call.read)
        is_exact = call.has(Tag.SELECTING) or (call.is_movement and not narrows)
        if run and (self.always_rounds or not is_exact):
            value = torch.where(where, self._with_rounding(value, output, run), value)
        if run % 2 and call.has(Tag.ANY_ZERO):
            value = torch.where(value == 0, -value, value)
        if run and call.has(Tag.DISTRIBUTES) and any(t.isinf().any() for t in call.read):
            value = value.where(value.isfinite(), _NOT_FINITE[(run - 1) % len(_NOT_FINITE)])
        return value

    def _with_rounding(self, value: Tensor, output: Tensor, run: int) -> Tensor:
        call, noise, error = self._call, Noise(-self._serial, run), roundoff(output.dtype)
        inside = min(error, roundoff(torch.float32))  # kernels compute halves in float32
        if self.always_rounds and not (call.is_pointwise or self._adds_exactly):  # in any order
            sizes = (max(t.numel() // output.numel(), *t.shape, 1) for t in call.read)
            error += inside * math.sqrt(max(sizes, default=1))
        error *= GAIN if self._shadow.is_coarse else 1
        size = value.abs()
        if (is_tiny := (size > 0) & (size * error < underflow(output.dtype))).any():
            value = noise.absolute(value, size.clamp(max=underflow(output.dtype)).where(is_tiny, 0))
        if call.has(Tag.NORMWISE) or self._is_opaque:
            value = noise.normwise(value, inside)
        if self._terms is not None:
            value = noise.absolute(value, inside * self._terms)
        if call.has(Tag.INTERPOLATES):
            value = noise.absolute(value, inside * self._coordinate_error(output))
        return noise.relative(value, error)

    def _coordinate_error(self, output: Tensor) -> Tensor:
        """A weight is off by the rounding of its coordinate, however small the weight itself is."""
        source = self._call.read[0]
        peak = magnitude(source).flatten(2).amax(2)  # of each channel
        farthest = max((output if in_backward() else source).shape[2:])
        return farthest * peak.view(*peak.shape, *[1] * (output.dim() - 2))


def _size_of_terms(call: Invocation, shadow: Shadow) -> Tensor:
    sizes = magnitude(call.read[0]) + magnitude(shadow.spread(call.read[0]))
    return sizes if call.is_pointwise or not sizes.numel() else sizes.max()
