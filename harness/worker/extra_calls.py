"""Makes a case's extra calls of what is compiled already, and says which of them fail."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.errors import SkipError
from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.ir.edits.extra_calls import Change, ExtraCall, extra_calls
from harness.protocol.messages import Repeating, Trying
from harness.protocol.verdict import Diff, Severity, Verdict
from harness.worker.backends.interface.capabilities import Compiling
from harness.worker.errors import raise_if_ours
from harness.worker.executor import Executor
from harness.worker.judging import judge_calls
from harness.worker.oracle.arithmetic import differing, distance, magnitude, roundoff, widen
from harness.worker.oracle.calls.caller import Caller, Direct
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Arguments, Loaded, load
from harness.worker.oracle.calls.observe import Observer
from harness.worker.oracle.calls.sequence import Turn, sequence
from harness.worker.oracle.tensors import has_memory, whole_storage
from harness.worker.reference import Reference

_MOST_JUDGED = 4  # calls that the oracle passes, at twenty times the cost of the others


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
        failed_calls=tuple(at for at, _ in maker.failed.values()),
        failed_diffs=tuple(diff for _, diff in maker.failed.values()),
        notes=(*verdict.notes, *(f"an extra call with other {c} failed" for c in maker.failed)),
    )


class _Gap(NamedTuple):
    """The largest difference between two results. It only decides which are judged first."""

    of_element: float  # relative to that element
    of_tensor: float  # and to the largest one


@dataclass(slots=True)
class _Maker:
    """A call passes if it gives eager's very results, or if the oracle passes it.

    What fails is only reported as a case to try. What there is no time to judge is not counted.
    """

    executor: Executor
    fn: Callable[..., Any]
    compiled: Direct  # leads to what the backend has compiled of `fn`
    compared: int = 0
    failed: dict[Change, tuple[int, Diff]] = field(default_factory=dict)  # the first of each kind

    def make(self, extras: Sequence[ExtraCall]) -> None:
        if not extras:
            return
        case, passed = extras[0].case, 0
        first = case.calls[0]  # a module gets its members from it
        many = replace(case, calls=(first, *(extra.call for extra in extras)))
        loaded = load("\n".join(["import torch", *source.definitions(many)]), "extra_calls.py")
        loaded.namespace["BACKWARD"] = bool(case.gradient)
        initial = [flat.clone() for flat in _members(loaded.fn)]
        for at in _widest_first(dict(self._differing(loaded, initial))):
            if extras[at].change in self.failed or passed == _MOST_JUDGED:
                continue
            self.executor.announce(Trying(at))
            _reset(self.fn, initial)
            self.compared += 1
            alone = (first, extras[at].call) if case.is_module else (extras[at].call,)
            if diff := self._failure(replace(case, calls=alone)):
                self.failed[extras[at].change] = at, diff
            else:
                passed += 1

    def _differing(self, loaded: Loaded, initial: list[Tensor]) -> Iterator[tuple[int, _Gap]]:
        """Makes every call on both sides. Gives the positions of those whose results differ at all."""
        once, eager = replace(self.executor.backend.contract, repeats=1), loaded.fn
        arguments = loaded.make_calls()
        calls = zip(
            sequence(loaded, once, len(arguments)), arguments, loaded.make_calls(), strict=True
        )
        for at, (turn, ours, theirs) in enumerate(itertools.islice(calls, 1, None)):
            self.executor.announce(Trying(at))
            try:
                caller = Caller(_reset(eager, initial), loaded, Direct(eager), once)
                expected = _results(caller, turn, ours)
            except Exception:  # the program does not take these
                continue
            try:
                caller = Caller(_reset(self.fn, initial), loaded, self.compiled, once)
                pairs = zip(expected, _results(caller, turn, theirs), strict=True)
                gaps = [gap for pair in pairs if (gap := _gap(*pair))]
            except SkipError:
                continue
            except Exception:  # the oracle knows what an error means, and reads unusual tensors
                gaps = [_Gap(math.inf, math.inf)]
            if gaps:
                yield at, _Gap(*map(max, zip(*gaps, strict=True)))
            else:
                self.compared += 1

    def _failure(self, case: GeneratedCase) -> Diff | None:
        """How the oracle finds the backend wrong on it, with what that has compiled."""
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
            return None
        return next((diff for diff in diffs if diff.severity != Severity.DRIFT), None)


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


def _gap(expected: Tensor, actual: Tensor) -> _Gap | None:
    """None if they are equal."""
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return _Gap(math.inf, math.inf)
    expected, actual = expected.detach(), actual.detach()
    if torch.equal(expected, actual) or not (where := differing(expected, actual)).any():
        return None
    errors = distance(widen(expected), widen(actual))[where] / roundoff(expected.dtype)
    sizes = torch.maximum(magnitude(expected), magnitude(actual))
    return _Gap(float((errors / sizes[where]).max()), float(errors.max() / sizes.max()))


def _widest_first(gaps: dict[int, _Gap]) -> list[int]:
    """By each measure in turn, since a cancellation misleads the one and a huge element the other."""
    by_element = sorted(gaps, key=lambda at: -gaps[at].of_element)
    by_tensor = sorted(gaps, key=lambda at: -gaps[at].of_tensor)
    return list(dict.fromkeys(itertools.chain(*zip(by_tensor, by_element, strict=True))))
