"""Runs one operator on the float64 copies, with the rounding errors that any implementation may make."""

import math
from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.ops.registry import op_named
from harness.worker.oracle.arithmetic import is_inexact, widen
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import MOST_RUNS, Shadow
from harness.worker.oracle.shadow.operators import REFUSALS, Invocation
from harness.worker.oracle.shadow.reach import outputs_of
from harness.worker.oracle.tensors import tensors_in

# With one pair of perturbed runs, it takes larger errors to be sure of crossing each nearby discontinuity.
_COARSE_GAIN = 4
_EXACT = frozenset({Tag.SELECTING, Tag.CORRECTLY_ROUNDED, Tag.CONSTANT})
# A function of one exact argument is allowed an error in that argument, but not one that grows with it.
_LARGEST_SCALE = 16
_NOT_FINITE = (math.nan, math.inf, -math.inf)

Run = tuple[Any, list[Tensor]]  # the result, and the output tensors


class Perturbation:
    def __init__(self, call: Invocation, shadow: Shadow, serial: int, worst: Mark) -> None:
        """`worst` is the worst mark of the operands."""
        self._call, self._shadow, self._serial = call, shadow, serial
        self._is_exact = worst < Mark.ROUNDED

    @property
    def always_rounds(self) -> bool:
        op = op_named(self._call.name.replace("::_foreach_", "::"))
        if op.name == "aten::add" and in_backward():
            return True  # the parts of a gradient may be added up in any order
        if Tag.CORRECTLY_ROUNDED in op.tags and self._call.get("alpha", 1) != 1:
            return True  # the product may be rounded before the sum
        return not self._call.is_movement and _EXACT.isdisjoint(op.tags)

    def run_all(self) -> list[Run]:
        """Each perturbed run, unless the operator has none."""
        call, count = self._call, self._shadow.run_count
        if call.is_random or call.has(Tag.UNINITIALISED):
            return []
        # Eager's side of the step is the only right one, unless it rounds to a half on the way there.
        if call.is_discontinuous and self._is_exact and not call.reads_halves:
            return []
        twins = {id(t): self._shadow.perturbed_to_read(t) for t in tensors_in(call.arguments)}
        try:
            if call.is_pointwise and not any(map(is_inexact, call.read)) and self._promotes(twins):
                twins |= {id(t): [*map(widen, twins[id(t)])] for t in call.read}
            return [self._run_one(run, twins) for run in range(count)]
        except REFUSALS:
            return []

    def _promotes(self, twins: dict[int, list[Tensor]]) -> bool:
        """Whether the operator converts its integer operands, and then rounds as it would on floats."""
        return self.always_rounds and any(map(is_inexact, self._run_one(0, twins)[1]))

    def _run_one(self, run: int, twins: dict[int, list[Tensor]]) -> Run:
        call, noise = self._call, _Noise(self._serial, run)
        written = {id(target) for target in call.written}
        given: dict[int, Tensor] = {}

        def change(name: str, leaf: Any) -> Any:
            if isinstance(leaf, torch.dtype) and (leaf.is_floating_point or leaf.is_complex):
                return torch.complex128 if leaf.is_complex else torch.float64
            if not isinstance(leaf, Tensor):
                return leaf
            if name == "n":  # the degree of a polynomial
                return twins[id(leaf)][run]
            if id(leaf) not in given:
                twin = self._with_error(twins[id(leaf)][run], _roundoff(leaf.dtype), noise)
                given[id(leaf)] = twin.clone() if id(leaf) in written else twin
            return given[id(leaf)]

        result = call(change)
        return result, outputs_of(call, result, [given[id(target)] for target in call.written])

    def _with_error(self, operand: Tensor, size: float, noise: "_Noise") -> Tensor:
        """Another algorithm's error, as an error in the operand."""
        call = self._call
        if not is_inexact(operand) or not self.always_rounds or not operand.numel():
            return operand
        if call.has(Tag.TESTING) or call.is_discontinuous:
            return operand
        if call.has(Tag.FACTORS):  # relative to the whole matrix, so that zeros move too
            norm = operand.abs().amax((-2, -1), keepdim=True).clamp(min=1e-20).expand_as(operand)
            return operand + (noise.add(norm.to(operand), size) - norm)
        if self._is_exact and call.is_pointwise and len(call.read) == 1:
            scale = (_LARGEST_SCALE / operand.abs()).nan_to_num(1).clamp(max=1)
            return noise.add(operand, size * scale)
        return noise.add(operand, size)

    def rounded(self, value: Tensor, output: Tensor, where: Tensor, run: int) -> Tensor:
        """One run's `value` of `output`, with the error of rounding it."""
        call, error = self._call, _roundoff(output.dtype)
        if not call.is_pointwise and self.always_rounds:  # a long sum, in any order
            sizes = (max(t.numel() // output.numel(), *t.shape, 1) for t in call.read)
            error += min(error, _roundoff(torch.float32)) * math.sqrt(max(sizes, default=1))
        error *= _COARSE_GAIN if self._shadow.is_coarse else 1
        narrows = any(tensor.dtype != output.dtype for tensor in call.read)
        if not call.has(Tag.SELECTING) and (narrows or not call.is_movement):
            value = torch.where(where, _Noise(-self._serial, run).add(value, error), value)
        if call.has(Tag.INTERPOLATES):
            value = value + self._coordinate_error(output, run)
        if run % 2 and call.has(Tag.ANY_ZERO):
            value = torch.where(value == 0, -value, value)
        if run and call.has(Tag.DISTRIBUTES) and any(t.isinf().any() for t in call.read):
            value = value.where(value.isfinite(), _NOT_FINITE[(run - 1) % len(_NOT_FINITE)])
        return value

    def _coordinate_error(self, output: Tensor, run: int) -> Tensor:
        """A weight is off by the rounding of its coordinate, however small the weight itself is."""
        source = self._call.read[0]
        peak = widen(source).abs().nan_to_num(0, 0).flatten(2).amax(2)  # of each channel
        peak = peak.view(*peak.shape, *[1] * (output.dim() - 2)).expand(output.shape)
        roundoff = min(_roundoff(output.dtype), _roundoff(torch.float32))
        farthest = max((output if in_backward() else source).shape[2:])
        return _Noise(self._serial, run).add(peak, roundoff * farthest) - peak


class _Noise:
    """Relative errors. Run 0 gets none, and each later pair gets the same with opposite signs."""

    def __init__(self, serial: int, run: int) -> None:
        self._sign = 0 if not run else 1 if run % 2 else -1
        self._generator = torch.Generator().manual_seed(serial * MOST_RUNS + (run + 1) // 2)

    def add(self, values: Tensor, size: float | Tensor) -> Tensor:
        if not self._sign:
            return values
        draw = torch.rand(values.shape, generator=self._generator, device="cpu").mul_(2).sub_(1)
        error = draw.add_(draw.sign()).to(values.device, torch.float64).mul_(self._sign * size)
        if values.is_complex():  # the error of a product is relative to its modulus, not its parts
            return torch.where(values.isfinite(), values * torch.complex(1 + error, error), values)
        return values * error.add_(1)


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _roundoff(dtype: torch.dtype) -> float:
    return (
        torch.finfo(dtype if dtype.is_floating_point or dtype.is_complex else torch.float32).eps / 2
    )
