"""Makes a case's extra calls of what is compiled already, and says which of them fail."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from harness.errors import SkipError
from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.ir.edits.extra_calls import Change, ExtraCall, extra_calls
from harness.protocol.messages import Repeating, Trying
from harness.protocol.verdict import Severity, Verdict
from harness.worker.backends.interface.capabilities import Compiling
from harness.worker.errors import raise_if_ours
from harness.worker.executor import Executor
from harness.worker.judging import judge_calls
from harness.worker.oracle.calls.caller import Caller, Direct
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Arguments, load
from harness.worker.oracle.calls.observe import Observer
from harness.worker.oracle.calls.sequence import Turn, sequence
from harness.worker.oracle.tensors import has_memory, whole_storage
from harness.worker.reference import Reference

_MOST_JUDGED = 2  # calls that the oracle passes, at ten times the cost of the others
_EPSILONS = {2: 1, 4: 8, 8: 8}  # by the bytes of a float; far less than the oracle allows
_OUTLIER = 8  # times the median; a larger element excuses no error in the others


def with_extra_calls(executor: Executor) -> Verdict:
    """After the case's own calls, whose status the row keeps."""
    verdict, backend, done = executor.verdict, executor.backend, executor.finished
    if not (isinstance(backend, Compiling) and backend.takes_extra_calls and verdict.executed):
        return verdict
    calls = len(executor.reference.schedule.placed)
    verdict = replace(verdict, compilations=backend.compilations, calls=calls)
    is_right = verdict.severity in (None, Severity.DRIFT)
    # With `state`, each call would depend on those before it.
    if not (done and is_right) or done.loaded.hook("state"):
        return verdict
    executor.announce(Repeating(verdict))
    began, maker = time.monotonic(), _Maker(executor, done.fn, Direct(backend.without_compiling))
    maker.make(extra_calls(executor.case))
    return replace(
        verdict,
        calls=calls + maker.compared,
        extra_seconds=round(time.monotonic() - began, 3),
        failed_calls=tuple(maker.failed.values()),
        notes=(*verdict.notes, *(f"an extra call with other {c} failed" for c in maker.failed)),
    )


@dataclass(slots=True)
class _Maker:
    """A call passes if it gives eager's very results, or their last bits differ.

    The oracle judges any other. What fails there is only reported as a case to try.
    """

    executor: Executor
    fn: Callable[..., Any]
    compiled: Direct  # leads to what the backend has compiled of `fn`
    compared: int = 0
    failed: dict[Change, int] = field(default_factory=dict)  # the first of each kind

    def make(self, extras: Sequence[ExtraCall]) -> None:
        if not extras:
            return
        case, judged = extras[0].case, 0
        first = case.calls[0]  # a module gets its members from it
        many = replace(case, calls=(first, *(extra.call for extra in extras)))
        loaded = load("\n".join(["import torch", *source.definitions(many)]), "extra_calls.py")
        loaded.namespace["BACKWARD"] = bool(case.gradient)
        eager, initial = loaded.fn, [flat.clone() for flat in _members(loaded.fn)]
        once = replace(self.executor.backend.contract, repeats=1)
        turns = sequence(loaded, once, len(many.calls))
        calls = zip(turns, loaded.make_calls(), loaded.make_calls(), strict=True)
        for at, (turn, ours, theirs) in enumerate(itertools.islice(calls, 1, None)):
            if extras[at].change in self.failed or judged == _MOST_JUDGED:
                continue
            self.executor.announce(Trying(at))
            try:
                expected = _results(
                    Caller(_reset(eager, initial), loaded, Direct(eager)), turn, ours
                )
            except Exception:  # the program does not take these
                continue
            try:
                caller = Caller(_reset(self.fn, initial), loaded, self.compiled)
                actual = _results(caller, turn, theirs)
            except SkipError:
                continue
            except Exception:
                actual = []
            self.compared += 1
            if len(expected) != len(actual) or not all(map(_are_close, expected, actual)):
                _reset(self.fn, initial)
                alone = (first, extras[at].call) if case.is_module else (extras[at].call,)
                if self._fails(replace(case, calls=alone)):
                    self.failed[extras[at].change] = at
                else:
                    judged += 1

    def _fails(self, case: GeneratedCase) -> bool:
        """Whether the oracle finds the backend wrong on it, with what that has compiled."""
        backend = self.executor.backend
        reference = Reference(case, backend)
        loaded = reference.loaded
        loaded.namespace["fn"] = self.fn
        try:
            expected = reference.run()
            turns = reference.schedule.turns(loaded, backend.contract, backend.placement.frames)
            observer = Observer(self.fn, loaded, self.compiled, backend.contract)
            actual = observer.observe(turns[: len(expected)])
            raise_if_ours(actual[-1].error)
            diffs = judge_calls(reference, expected, actual).outcome.diffs
        except SkipError:
            return False
        return any(diff.severity != Severity.DRIFT for diff in diffs)


def _results(caller: Caller, turn: Turn, arguments: Arguments) -> list[Tensor]:
    caller.loaded.namespace["fn"] = caller.fn  # for `before_call`
    frame = Frame(arguments, [], [])
    gradients = caller.make(turn, frame)
    storages = [whole_storage(x) for x in frame.tensors if has_memory(x)]
    return [*caller.outputs, *storages, *_members(caller.fn), *gradients]


def _members(fn: Any) -> list[Tensor]:
    members = (*fn.parameters(), *fn.buffers()) if isinstance(fn, torch.nn.Module) else ()
    return [whole_storage(member) for member in members]


def _reset(fn: Any, contents: Sequence[Tensor]) -> Any:
    for flat, content in zip(_members(fn), contents, strict=True):
        flat.copy_(content)
    return fn


def _are_close(expected: Tensor, actual: Tensor) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    try:
        expected, actual = expected.detach(), actual.detach()
        if torch.equal(expected, actual):
            return True
        if not (expected.is_floating_point() or expected.is_complex()):
            return False
        limits, sizes = torch.finfo(expected.dtype), expected.abs().nan_to_num(0, 0, 0)
        usual = sizes[sizes > 0].median().nan_to_num().item()
        scale = min(sizes.max().item(), _OUTLIER * usual)
        rtol = _EPSILONS.get(limits.bits // 8, 0) * limits.eps
        return torch.allclose(actual, expected, rtol=rtol, atol=rtol * scale, equal_nan=True)
    except RuntimeError:  # an unusual tensor, which the oracle knows how to read
        return False
