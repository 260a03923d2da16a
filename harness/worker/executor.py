"""One case on one backend: run the reference, run the backend, and give a verdict."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.errors import SkipError
from harness.ir.case import Case
from harness.ir.layouts.registry import layouts_in
from harness.protocol.messages import Entered, News, Repeating
from harness.protocol.requests import AsIf
from harness.protocol.verdict import (
    EAGER_RAISES,
    GUARD_PAGE_FAULTS,
    Diff,
    Kind,
    Severity,
    Status,
    Verdict,
)
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.capabilities import (
    ChecksOps,
    Compiling,
    MayBeUnfair,
    TakesNotes,
)
from harness.worker.custom_ops.contracts import Checked, check_contracts
from harness.worker.errors import are_related, raise_if_ours
from harness.worker.judging import Judged, judge_calls
from harness.worker.oracle.calls.caller import Caller
from harness.worker.oracle.calls.guard_pages import guard
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.observe import Observation, Observer
from harness.worker.oracle.calls.snapshots import CLOSED
from harness.worker.oracle.judge import Outcome
from harness.worker.reached import Reached
from harness.worker.reference import Reference
from harness.worker.requirements import ignored_options, require_fit, require_parts
from harness.worker.resampling import NotRepeatableError, Resampling

_MOST_DIFFS, _MOST_NAMED = 40, 5


class Executor:
    """`verdict` is what is known so far."""

    def __init__(
        self,
        case: Case,
        backend: Backend,
        announce: Callable[[News], None],
        before_backend: Callable[[], None] = lambda: None,
    ) -> None:
        self.case, self.backend, self.announce = case, backend, announce
        self._before_backend = before_backend
        self.verdict = Verdict(
            case.id, case.name, str(backend.name), Status.MATCH, emulated=backend.emulated
        )
        self.error: BaseException | None = None  # what the backend raised, for a debugger
        self.judged: Judged | None = None
        self.finished: Observer | None = None  # of the backend, if every call has returned

    def load(self, as_if: AsIf = "") -> Reference:
        self.announce(Entered("load"))
        require_parts(self.case)
        self.reference = Reference(self.case, self.backend, as_if)
        self.verdict = replace(self.verdict, traits=layouts_in(self.reference.schedule.placed))
        return self.reference

    def begin(self) -> None:
        """Between `load` and eager's run."""
        require_fit(self.case, self.reference.loaded, self.backend)
        self.announce(Entered("reference", self.verdict.traits))
        self.backend.begin(self.case)

    def compare(
        self,
        *,
        as_if: AsIf = "",
        needs_result: bool = False,
        reached: Reached | None = None,
        after_eager: Callable[[], None] = lambda: None,
    ) -> Verdict:
        """`after_eager` comes before each compilation. Eager's `cond` compiles too."""
        self._reached, self._after_eager = reached or Reached(), after_eager
        reference = None
        try:
            reference = self.load(as_if)
            self.begin()
            self._compare(reference.expected(), needs_result=needs_result)
        except SkipError as reason:
            self.verdict = replace(
                self.verdict, status=Status.SKIPPED, reason=str(reason), diffs=()
            )
        self.verdict = replace(self.verdict, reached=self._reached.functions())
        if reference and reference.is_users:
            self._note_what_is_untested(reference)
        return self.verdict

    def _note_what_is_untested(self, reference: Reference) -> None:
        """Both sides raising is far more likely to be a slip in a user's case than its purpose."""
        verdict = self.verdict
        if reference.error and not (verdict.diffs or reference.loaded.namespace.get("RAISES")):
            advice = "if it is meant to, add RAISES = True to the case file"
            reason = f"{EAGER_RAISES}{describe_error(reference.error)}; {advice}"
            self.verdict = replace(verdict, status=Status.SKIPPED, reason=reason, notes=())
        elif why := reference.lacks_gradient:
            notes = (*verdict.notes, f"no gradient was compared: {why}")
            self.verdict = replace(verdict, lacks_gradient=why, notes=notes)

    def repeat_at_guard_pages(self, *, guarded: bool = True) -> Verdict:
        """Repeats the calls, with every input against a guard page at each side.

        Only a death counts then. So the verdict rests on inputs that are aligned as users' are.
        """
        backend, done = self.backend, self.finished
        if not (done and backend.placement.is_in_cpu_memory and backend.contract.values):
            return self.verdict
        once = replace(backend.contract, repeats=1)
        for side in GUARD_PAGE_FAULTS:
            self.announce(Repeating(self.verdict, side))
            turns = self.reference.schedule.turns(done.loaded, once, backend.placement.frames)
            if guarded:
                guard(done.fn, [frame.storages for _, frame in turns], side)
            caller = Caller(done.fn, done.loaded, backend, once)
            try:
                with done.loaded.threads():
                    for turn, frame in turns:
                        caller.make(turn, frame)
            except Exception as error:  # eager has not vouched for these calls
                note = f"not tried at guard pages: {describe_error(error)}"
                self.verdict = replace(self.verdict, notes=(*self.verdict.notes, note))
                break
        return self.verdict

    def _compare(self, expected: list[Observation], *, needs_result: bool) -> None:
        error, checked = expected[-1].error, self._check_contracts()
        if checked.diffs:
            self.verdict = replace(self.verdict, status=Status.DIVERGED, diffs=checked.diffs)
            return
        if error and needs_result:
            self.verdict = replace(self.verdict, reference_raised=True)
            raise SkipError(f"eager raises {describe_error(error)}")
        try:
            self._examine_backend(expected)
        except SkipError as reason:
            if error or not checked.has_faked:
                raise
            note = f"only its custom ops were checked, since the rest is {reason}"
            self.verdict = replace(self.verdict, notes=(note,))

    def _check_contracts(self) -> Checked:
        if not (isinstance(self.backend, ChecksOps) and self.case.may_call_custom_ops):
            return Checked()
        return check_contracts(
            self.reference.run,
            backward=self.reference.loaded.backward,
            is_sampled=bool(self.case.custom_ops),
        )

    def _examine_backend(self, expected: list[Observation]) -> None:
        backend = self.backend
        self.announce(Entered("backend"))
        if isinstance(backend, Compiling):
            backend.empty_caches(used=self.case.may_compile_again)
        self._examine(expected, self._before_backend)
        wants_more = self.verdict.severity in (None, Severity.DRIFT) and not self.error
        recompiles = self.reference.loaded.namespace.get("RECOMPILE", self.case.recompile)
        if wants_more and recompiles and isinstance(backend, Compiling) and backend.has_caches:
            self._examine_again(expected)

    def _examine(self, expected: list[Observation], ready: Callable[[], None]) -> None:
        with self._reached.watching():
            actual = self._execute(expected, ready)
        self.announce(Entered("compare"))
        if lasting := self.backend.placement.lasting_error():
            self._conclude_without_device(expected, len(actual), lasting)
        else:
            self._conclude(expected, actual)

    def _examine_again(self, expected: list[Observation]) -> None:
        """A second compilation is answered from the caches that the first has filled."""
        first, judged = self.verdict, self.judged
        self.announce(Entered("backend"))
        with contextlib.suppress(SkipError):
            self._examine(expected, lambda: None)
        known = {(diff.kind, diff.field, diff.call) for diff in first.diffs}
        fresh = [d for d in self.verdict.diffs if (d.kind, d.field, d.call) not in known]
        if fresh:
            diffs = (*(replace(diff, recompiled=True) for diff in fresh), *first.diffs)
            self.verdict = replace(self.verdict, diffs=diffs)
        else:
            self.verdict, self.judged = first, judged

    def _execute(self, expected: list[Observation], ready: Callable[[], None]) -> list[Observation]:
        backend, loaded, self.finished = self.backend, self.reference.load(), None
        self._after_eager()
        fn = backend.placement.function(loaded.fn)
        turns = self.reference.schedule.turns(loaded, backend.contract, backend.placement.frames)
        backend.start(Setup(loaded, fn, [frame for _, frame in turns], expected))
        ready()
        observer = Observer(fn, loaded, backend, backend.contract)
        actual = observer.observe(turns[: len(expected)])
        self.error = actual[-1].error
        self.finished = None if self.error or expected[-1].error else observer
        return actual

    def _conclude_without_device(
        self, expected: list[Observation], call: int, lasting: Exception
    ) -> None:
        """Nothing can be read back or run again, and the process has to be replaced."""
        self.error = self.error or lasting
        raise_if_ours(self.error)
        message = describe_error(self.error)
        if expected[call - 1].error:
            raise SkipError(f"both raise, and the device is unusable afterwards: {message}")
        diff = Diff(Kind.ERROR, "the call", "a result", message, call, message, raised=True)
        notes = ("the device is unusable afterwards",)
        self.verdict = replace(self.verdict, status=Status.DIVERGED, diffs=(diff,), notes=notes)

    def _conclude(self, expected: list[Observation], actual: list[Observation]) -> None:
        backend = self.backend
        for side in (expected, actual):
            raise_if_ours(side[-1].error)
        if isinstance(backend, MayBeUnfair) and (reason := backend.unfair()):
            raise SkipError(reason)
        self.judged = judged = judge_calls(self.reference, expected, actual)
        notes = list(self._notes())  # these two are about the case's own calls
        untested = self._untested(expected[len(actual) - 1].error)
        notes += [] if untested else self._resample(judged.outcome)
        diffs, omissions = judged.outcome.diffs, list(_omissions(judged.outcome.left_out))
        notes += [*omissions, *_closed(expected)]
        if expected[-1].error and self.error and len(expected) == len(actual):
            notes.append(f"both raise; eager: {describe_error(expected[-1].error)}")
        self.verdict = replace(
            self.verdict,
            diffs=tuple(sorted(diffs, key=lambda d: (d.severity.rank, d.call))[:_MOST_DIFFS]),
            notes=tuple(notes),
            reference_raised=expected[-1].error is not None,
        )
        # Fallbacks are places in the user's code.
        if self.case.has_user_code and isinstance(backend, Compiling):
            self.verdict = replace(self.verdict, fallbacks=tuple(backend.fallbacks()))
        if worst := self.verdict.worst:
            pictures = judged.pictures(worst.call)
            self.verdict = replace(self.verdict, status=Status.DIVERGED, pictures=pictures)
        elif untested:
            raise SkipError(untested)
        elif (omissions and not judged.outcome.has_compared) or all(
            s.shows_nothing for s in expected
        ):
            raise SkipError("nothing is left to compare")

    def _resample(self, outcome: Outcome) -> list[str]:
        """Adds to `outcome` what more calls show of random results. Gives notes for the row."""
        if not (outcome.drawn and self.finished):
            return []
        resampling = Resampling(self.reference, self.finished, outcome.drawn)
        try:
            diffs = resampling.diffs(is_costly=outcome.is_large or self.backend.emulated)
        except NotRepeatableError as reason:
            return [f"its random draws were tested in one call only, because {reason}"]
        outcome.add_resampled(resampling.tested, diffs)
        return ["what follows from random draws was compared by its distribution"]

    def _untested(self, want: BaseException | None) -> str:
        """Why a row without a diff is no match. `want` is what eager raised at the backend's last call."""
        backend, got = self.backend, self.error
        if got and not want:
            return backend.refusal(got)
        if want and not got:
            return f"undefined on this device: {describe_error(want)}"
        if reason := backend.not_executed(raised=got is not None):
            return reason
        if want and got and not are_related(want, got, self.case.filename):
            return (
                backend.refusal(got)
                or f"it raises for another reason than eager: {describe_error(got)}"
            )
        return ""

    def _notes(self) -> Iterator[str]:
        if isinstance(self.backend, TakesNotes):
            yield from self.backend.notes()
        if ignored := ignored_options(self.reference.loaded, self.backend):
            yield f"it ignores {', '.join(ignored)}"


def _closed(expected: list[Observation]) -> Iterator[str]:
    found = {s.name.removeprefix(CLOSED): s.text for call in expected for s in call.closed}
    if names := [f"{name} (a {kind})" for name, kind in found.items()]:
        more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        yield f"could not look into {', '.join(names[:_MOST_NAMED])}{more}"


def _omissions(left_out: list[tuple[str, str]]) -> Iterator[str]:
    for why in sorted({why for why, _ in left_out}):
        first, *others = dict.fromkeys(name for of, name in left_out if of == why)
        yield f"left out: {why}, in {first}" + (f" and {len(others)} more" if others else "")
