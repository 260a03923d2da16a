"""Runs eager again, op by op, and keeps the shadow memory up to date.

It is slow, so it runs only after values have been seen to differ.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.ops.op import Tag
from harness.ops.registry import op_named
from harness.oracle import undefined
from harness.oracle.arithmetic import differing, is_inexact, widen
from harness.oracle.operators import SELECTORS, Invocation
from harness.oracle.shadow import MOST_RUNS, UNDEFINED, Mark, Shadow
from harness.oracle.tensors import has_memory, layout_of, storage_key, tensors_in

# What an operator raises when it has no float64 kernel, or rejects the substituted arguments.
_REFUSALS = (RuntimeError, TypeError, IndexError, ValueError)


# With one pair of perturbed runs, it takes larger errors to be sure of crossing each nearby discontinuity.
_COARSE_GAIN = 4
_EXACT = frozenset({Tag.SELECTING, Tag.CORRECTLY_ROUNDED, Tag.CONSTANT})


class ShadowRunError(BaseException):
    """The shadow run itself failed. It is no Exception, so that it cannot pass for the case's own."""


class ShadowRun(TorchDispatchMode):
    def __init__(self, shadow: Shadow) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shadow = shadow
        self._serial = 0
        self._leaf_overlaps = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call = Invocation.bind(func, args, kwargs or {})
        self._leaf_overlaps |= undefined.has_overlapping_leaf(call)
        self._shadow.splits_gradient |= self._leaf_overlaps and call.name.startswith(
            "aten::as_strided"
        )
        if call.is_view or any(tensor.is_meta for tensor in tensors_in(call.arguments)):
            self._shadow.adopt(tensors_in(args), Mark.COMPUTED)  # before resize_ grows a storage
            return func(*args, **(kwargs or {}))
        self._serial += 1
        try:
            trace = _Trace(call, self._shadow, self._serial)
        except Exception as error:
            func(*args, **(kwargs or {}))  # arguments that eager rejects are the case's own error
            raise ShadowRunError(f"{func}: {error!r}") from error
        result = func(*args, **(kwargs or {}))
        try:
            trace.finish(result)
        except Exception as error:
            raise ShadowRunError(f"{func}: {error!r}") from error
        return result


class _Trace:
    """The shadow of one operator call. It reads the operands before eager overwrites them."""

    def __init__(self, call: Invocation, shadow: Shadow, serial: int) -> None:
        self.call, self.shadow, self.serial = call, shadow, serial
        self.picks = self._picks()
        self.marks = {id(t): shadow.marks(t) for t in call.read if id(t) not in self.picks}
        self.worst = Mark(max((_worst(marks) for marks in self.marks.values()), default=0))
        self.racing = {id(target): undefined.racing_writes(call, target) for target in call.written}
        self.open = undefined.open_answer(call)
        self.moved = self._move_marks() if call.is_movement else None
        self.perturbed = self._run_all()

    def finish(self, result: Any) -> None:
        call, shadow = self.call, self.shadow
        outputs = _outputs(result, call.written)
        if not outputs:  # a number or a truth value goes to Python
            differs = isinstance(result, bool | int) and any(w != result for w, _ in self.perturbed)
            shadow.escaped = max(shadow.escaped, self.worst, Mark(Mark.MAGNIFIED * differs))
        if call.has(Tag.UNTRACKED_VIEWS):
            shadow.note_untracked_views(call.read[0])
        if any(map(shadow.is_untracked, call.written)):
            shadow.escaped = max(shadow.escaped, Mark.UNTRACKED)
        for target in call.written:
            shadow.note_write(target)
        operands = {storage_key(t) for t in tensors_in(call.arguments) if has_memory(t)}
        for at, output in enumerate(outputs):
            if has_memory(output) and storage_key(output) not in operands:
                shadow.adopt([output], Mark.UNINITIALISED)
            twins = [tensors[at] for _, tensors in self.perturbed if len(tensors) == len(outputs)]
            if any(twin.shape != output.shape for twin in twins):  # the shape depends on the values
                shadow.escaped, twins = max(shadow.escaped, Mark.MAGNIFIED), []
            marks = self._marks_of(output, at, twins, is_last=at == len(outputs) - 1)
            shadow.set_marks(output, marks)
            shadow.met.update(mark for mark in UNDEFINED if bool((marks == mark).any()))
            if is_inexact(output):
                self._store(output, twins, marks)
            elif any(output is target for target in call.written):
                shadow.forget_perturbed(output)
            elif call.has(Tag.PICKS_IN_WINDOW) and self.worst == Mark.ROUNDED:
                shadow.set_picks(output, twins)
        if torch.Tag.dynamic_output_shape in call.op.tags and not call.is_movement:
            shadow.escaped = max(shadow.escaped, self.worst)

    def _picks(self) -> dict[int, list[Tensor]]:
        """A pool's backward follows each perturbed run's own indices, so a near tie becomes a spread.

        Otherwise the zeros of one ReLU would leave every gradient before the pool undefined.
        """
        if not (self.call.name.endswith("_backward") and "max_pool" in self.call.name):
            return {}
        indices = self.call.arguments["indices"]
        picks = self.shadow.picks(indices)
        return {id(indices): picks} if picks else {}

    def _marks_of(self, output: Tensor, at: int, twins: list[Tensor], *, is_last: bool) -> Tensor:
        call = self.call
        device = output.device if has_memory(output) else "cpu"
        marks = torch.zeros(layout_of(output).shape, dtype=torch.uint8, device=device)

        def at_least(mark: Mark, where: Tensor | bool = True) -> None:
            marks.clamp_(min=torch.as_tensor(where, device=marks.device).to(torch.uint8) * mark)

        if self.moved is not None:
            marks = torch.maximum(marks, self.moved[at].to(marks))
        elif call.is_pointwise and all(_fits(m, marks) for m in self.marks.values()):
            operands = (operand.to(marks.device) for operand in self.marks.values())
            marks = functools.reduce(torch.maximum, operands, marks)
        else:
            at_least(self.worst)

        if not has_memory(output):
            return marks
        if is_inexact(output):
            if not call.is_movement and not call.has(Tag.CONSTANT):
                at_least(Mark.COMPUTED)
            if self._always_rounds or not twins:
                at_least(Mark.ROUNDED, not call.has(Tag.CONSTANT) and not call.is_movement)
            else:
                at_least(Mark.ROUNDED, differing(widen(output), twins[0]))
        else:
            marks[marks <= Mark.ROUNDED] = Mark.MOVED
            if self.worst >= Mark.COMPUTED or not call.is_pointwise:
                for twin in twins:
                    at_least(Mark.MAGNIFIED, twin != output)
            gives_indices = at > 0 or call.has(Tag.REDUCTION)
            if is_last and gives_indices and call.has(Tag.PICKS_ALONG_DIM, Tag.PICKS_IN_WINDOW):
                at_least(Mark.TIE, undefined.tied_indices(call, output))
        at_least(Mark.OVERLAP, self.racing.get(id(output), False))
        at_least(Mark.SPLIT_GRADIENT, self.shadow.splits_gradient and _in_backward())
        at_least(*self.open(at, output))
        at_least(Mark.UNINITIALISED, call.has(Tag.UNINITIALISED))
        at_least(Mark.RANDOM, call.is_random)
        return marks

    @property
    def _always_rounds(self) -> bool:
        op = op_named(self.call.name.replace("::_foreach_", "::"))
        if op.name == "aten::add" and _in_backward():
            return True  # the parts of a gradient may be added up in any order
        return not self.call.is_movement and _EXACT.isdisjoint(op.tags)

    def _move_marks(self) -> list[Tensor] | None:
        """Move the marks as the operator moves the values."""
        selectors = tensors_in([v for name, v in self.call.arguments.items() if name in SELECTORS])
        if any(_worst(self.marks[id(tensor)]) in UNDEFINED for tensor in selectors):
            return None
        if self.call.name.startswith("aten::as_strided") or self.call.name == "aten::_to_copy":
            return (
                [self.marks[id(self.call.read[0])]] if self.call.name == "aten::_to_copy" else None
            )

        def change(name: str, leaf: Any) -> Any:
            if isinstance(leaf, Tensor) and name not in SELECTORS:
                marks = self.marks.get(id(leaf))
                return (
                    torch.zeros(leaf.shape, device=leaf.device) if marks is None else marks.float()
                )
            return 0 if name == "value" else leaf

        try:
            return tensors_in(self.call(change)) or None
        except _REFUSALS:
            return None

    def _run_all(self) -> list[tuple[Any, list[Tensor]]]:
        """The operator's result and output tensors in each perturbed run, where it has any."""
        call = self.call
        if call.is_random or call.has(Tag.UNINITIALISED):
            return []
        inexact = [t for t in tensors_in(call.arguments) if is_inexact(t)]
        twins = {id(tensor): self.shadow.perturbed_to_read(tensor) for tensor in inexact}
        count = self.shadow.run_count
        try:
            if call.is_pointwise and not any(map(is_inexact, call.read)) and self._promotes(twins):
                twins |= {id(tensor): [widen(tensor)] * count for tensor in call.read}
            return [self._run_one(run, twins) for run in range(count)]
        except _REFUSALS:
            return []

    def _promotes(self, twins: dict[int, list[Tensor]]) -> bool:
        """Whether the operator converts its integer operands, and then rounds as it would on floats."""
        return self._always_rounds and any(map(is_inexact, self._run_one(0, twins)[1]))

    def _run_one(self, run: int, twins: dict[int, list[Tensor]]) -> tuple[Any, list[Tensor]]:
        call, noise = self.call, _Noise(self.serial, run)
        written = {id(target) for target in call.written}
        given: dict[int, Tensor] = {}

        def change(_: str, leaf: Any) -> Any:
            if isinstance(leaf, torch.dtype) and (leaf.is_floating_point or leaf.is_complex):
                return torch.complex128 if leaf.is_complex else torch.float64
            if not isinstance(leaf, Tensor):
                return leaf
            if id(leaf) in self.picks:
                return self.picks[id(leaf)][run]
            if id(leaf) not in given:
                twin = twins[id(leaf)][run] if id(leaf) in twins else leaf
                if id(leaf) in twins and self._always_rounds and not call.has(Tag.TESTING):
                    twin = noise.add(twin, _roundoff(leaf.dtype))  # another algorithm's error
                given[id(leaf)] = twin.clone() if id(leaf) in written else twin
            return given[id(leaf)]

        result = call(change)
        return result, _outputs(result, [given[id(target)] for target in call.written])

    def _store(self, output: Tensor, twins: list[Tensor], marks: Tensor) -> None:
        if not has_memory(output) or not output.numel():
            return
        call = self.call
        error = _roundoff(output.dtype)
        if not call.is_pointwise and self._always_rounds:  # a long sum, in any order
            terms = max(
                (max(t.numel() // output.numel(), *t.shape, 1) for t in call.read), default=1
            )
            error += min(error, _roundoff(torch.float32)) * math.sqrt(terms)
        error *= _COARSE_GAIN if self.shadow.is_coarse else 1
        for run, target in enumerate(self.shadow.perturbed(output)):
            value = widen(twins[run] if twins else output)
            narrows = any(tensor.dtype != output.dtype for tensor in call.read)
            if not call.has(Tag.SELECTING) and (narrows or not call.is_movement):
                noisy = _Noise(-self.serial, run).add(value, error)
                value = torch.where(marks == Mark.ROUNDED, noisy, value)
            if run % 2 and call.has(Tag.ANY_ZERO):
                value = torch.where(value == 0, -value, value)
            _assign(target, value)


class _Noise:
    """Relative errors. Run 0 gets none, and each later pair gets the same with opposite signs."""

    def __init__(self, serial: int, run: int) -> None:
        self._sign = 0 if not run else 1 if run % 2 else -1
        self._generator = torch.Generator().manual_seed(serial * MOST_RUNS + (run + 1) // 2)

    def add(self, values: Tensor, size: float) -> Tensor:
        if not self._sign:
            return values
        draw = torch.rand(values.shape, generator=self._generator, device="cpu").mul_(2).sub_(1)
        error = draw.add_(draw.sign()).to(values.device, torch.float64).mul_(self._sign * size)
        if values.is_complex():  # the error of a product is relative to its modulus, not its parts
            return torch.where(values.isfinite(), values * torch.complex(1 + error, error), values)
        return values * error.add_(1)


def _in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _roundoff(dtype: torch.dtype) -> float:
    return (
        torch.finfo(dtype if dtype.is_floating_point or dtype.is_complex else torch.float32).eps / 2
    )


def _outputs(result: Any, written: list[Tensor]) -> list[Tensor]:
    returned = tensors_in(result)
    return returned + [target for target in written if not any(target is r for r in returned)]


def _worst(marks: Tensor) -> Mark:
    return Mark(int(marks.max())) if marks.numel() else Mark.MOVED


def _fits(operand: Tensor, result: Tensor) -> bool:
    sizes = zip(reversed(operand.shape), reversed(result.shape), strict=False)
    return operand.dim() <= result.dim() and all(a in (1, b) for a, b in sizes)


def _assign(target: Tensor, value: Tensor) -> None:
    """`target.copy_(value)`, which alone would refuse a target with a stride of 0."""
    for dim, (size, stride) in enumerate(layout_of(target).dims):
        if size > 1 and not stride:
            target, value = target.narrow(dim, 0, 1), value.narrow(dim, 0, 1)
    target.copy_(value.clone())
