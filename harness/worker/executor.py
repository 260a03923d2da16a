"""One case on one backend: run the reference, run the backend, and give a verdict."""

import contextlib
import functools
import pathlib
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.backends.base import Backend, holds_cpu_tensor, on_device, place_on
from harness.errors import InputError, SkipError
from harness.ir.case import GeneratedCase
from harness.ir.layout import Placed
from harness.ir.layouts.registry import layouts_in
from harness.oracle import evidence
from harness.oracle.answers.choices import Choices
from harness.oracle.as_if import IMITATIONS
from harness.oracle.attention import attention_in_its_own_type
from harness.oracle.guard_pages import guard
from harness.oracle.higher_order import uncompiled
from harness.oracle.judge import Judge, Outcome, Rerun
from harness.oracle.loading import Loaded, describe_error, load
from harness.oracle.marks import UNDEFINED, Mark
from harness.oracle.observe import Direct, Observation, Observer
from harness.oracle.operators import ShadowRunError
from harness.oracle.reshapes import Reshapes
from harness.oracle.schedule import Schedule
from harness.oracle.shadow import Shadow
from harness.oracle.shadow_run import ShadowRun
from harness.oracle.undefined import UNCHECKED_INDICES, StrayIndices
from harness.protocol.messages import Job, Progress, ScriptRequest
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Diff, Kind, Severity, Status, Verdict
from harness.repro.calls import Calls
from harness.repro.quoting import Preamble
from harness.repro.script import script_source
from harness.worker.contracts import Checked, check_contracts, route_showing
from harness.worker.errors import Errors, raise_if_ours
from harness.worker.extra_calls import ExtraCalls
from harness.worker.machine_faults import machine_fault
from harness.worker.reached import Reached
from harness.worker.requirements import missing_ops, require_fit, require_parts

_MOST_DIFFS = 40


class Executor:
    def __init__(self, job: Job, backend: Backend, announce: Callable[[Progress], None]) -> None:
        self._job, self._backend, self._announce = job, backend, announce
        self._contract = backend.contract
        case = job.case
        self._source = case.on_device(case.code, backend.reference_device)
        self._filename = case.path or f"{case.name}.py"
        if case.path:  # as for a script, the modules beside it can be imported
            sys.path.append(str(pathlib.Path(case.path).parent))
        self.verdict = Verdict(
            case.id, case.name, job.backend, Status.MATCH, emulated=backend.emulated
        )
        self.error: BaseException | None = None  # what the backend raised, for a debugger
        self.reached = Reached(job.watched)
        self._observer: Observer | None = None  # of the backend, if every call has returned

    def run(self, before_backend: Callable[[], None] = lambda: None) -> Verdict:
        try:
            self._run(before_backend)
        except SkipError as reason:
            self.verdict = replace(
                self.verdict, status=Status.SKIPPED, reason=str(reason), diffs=()
            )
        self.verdict = replace(self.verdict, reached=self.reached.functions())
        return self.verdict

    def run_with_guard_pages(self) -> Verdict:
        """Afterwards it repeats the calls, with every input against a guard page at each side.

        Only a death counts then. So the verdict rests on inputs that are aligned as users' are.
        """
        verdict, observer = self.run(), self._observer
        for side in GUARD_PAGE_FAULTS if observer and self._backend.reads_cpu_memory else ():
            assert observer is not None
            self._announce(Progress(guarding=side, so_far=verdict))
            turns = self._schedule.turns(observer.loaded, self._backend.place, repeats=1)
            if self._job.guard_pages:
                guard(observer.fn, [turn.frame.storages for turn in turns], side)
            try:
                observer.exercise(turns)
            except Exception as error:  # eager has not vouched for these calls
                note = f"not tried at guard pages: {describe_error(error)}"
                return replace(verdict, notes=(*verdict.notes, note))
        return verdict

    def run_with_extra_calls(self) -> Verdict:
        """The row's status stays that of the case's own calls."""
        verdict, case, backend = self.run_with_guard_pages(), self._job.case, self._backend
        if not (self._job.extra_calls and backend.takes_extra_calls and verdict.executed):
            return verdict
        calls, observer = len(self._schedule.placed), self._observer
        verdict = replace(verdict, compilations=backend.compilations, calls=calls)
        is_right = observer is not None and verdict.severity in (None, Severity.DRIFT)
        if not (observer and is_right and isinstance(case, GeneratedCase)):
            return verdict
        if observer.loaded.hook("state"):  # each call would depend on those before it
            return verdict

        def fails(other: GeneratedCase) -> bool:
            executor = Executor(replace(self._job, case=other), backend, lambda _: None)
            return executor.fails_as_compiled(observer.fn)

        self._announce(Progress(so_far=verdict))
        began = time.monotonic()
        tally = ExtraCalls(case, observer.fn, backend, fails, self._announce).make()
        verdict = replace(verdict, extra_seconds=round(time.monotonic() - began, 3))
        notes = (*verdict.notes, *(f"an extra call with other {c} failed" for c in tally.failed))
        failed = tuple(tally.failed.values())
        return replace(verdict, calls=calls + tally.compared, failed_calls=failed, notes=notes)

    def fails_as_compiled(self, fn: Callable[..., Any]) -> bool:
        """Whether the backend goes wrong on this case with what it has compiled of `fn`."""
        loaded = self._load()
        loaded.namespace["fn"] = fn
        self._schedule = Schedule(loaded, 1)
        path = Direct(lambda *arguments: self._backend.without_compiling(arguments))
        try:
            expected = self._reference()
            turns = self._schedule.turns(loaded, self._backend.place)[: len(expected)]
            actual = Observer(fn, loaded, path, self._contract).observe(turns)
            raise_if_ours(actual[-1].error)
            return any(d.severity != Severity.DRIFT for d in self._outcome(expected, actual).diffs)
        except SkipError:
            return False

    def _run(self, before_backend: Callable[[], None]) -> None:
        job = self._job
        self._announce(Progress(phase="load"))
        require_parts(job.case)
        loaded = self._load()
        self._schedule = Schedule(loaded, self._contract.repeats)
        self.verdict = replace(self.verdict, traits=layouts_in(self._schedule.placed))
        if job.details:
            self.verdict = replace(self.verdict, inputs=tuple(map(tuple, self._schedule.placed)))
        if job.stop_after == "load":
            self._schedule.turns(self._load(), lambda frames: frames)  # is it the same each time?
            return
        require_fit(job, loaded, self._backend)
        self._announce(Progress(phase="reference", traits=self.verdict.traits))
        self._backend.note_case(job.case)
        self._backend.connect()
        if job.script and job.case.custom_ops and job.script.diff.kind == Kind.CRASH:
            self._write_script(job.script, loaded, [])  # eager may be what crashes
            return
        expected = self._reference()
        error = expected[-1].error
        if isinstance(error, InputError):
            raise error
        if error and self._backend.device_error():
            raise SkipError(f"eager itself leaves the device unusable: {describe_error(error)}")
        if error and (missing := missing_ops(job.case)):
            raise SkipError(f"this release lacks {missing[0]}")
        self._require_indices_in_bounds()
        if job.details:
            outputs = tuple(Placed(s.dtype, s.layout) for s in expected[0].outputs)
            self.verdict = replace(self.verdict, outputs=outputs)
        checked = self._check_contracts(loaded)
        if checked.diffs:
            self.verdict = replace(self.verdict, status=Status.DIVERGED, diffs=checked.diffs)
            return
        if error and job.needs_result:
            self.verdict = replace(self.verdict, reference_raised=True)
            raise SkipError(f"eager raises {describe_error(error)}")
        if job.script:
            self._write_script(job.script, loaded, expected)
        elif job.stop_after != "reference":
            try:
                self._examine_backend(loaded, expected, before_backend)
            except SkipError as reason:
                if error or not checked.has_faked:
                    raise
                note = f"only its custom ops were checked, since the rest is {reason}"
                self.verdict = replace(self.verdict, notes=(note,))

    def _require_indices_in_bounds(self) -> None:
        """In a run of its own, since eager takes other routes under a dispatch mode."""
        case = self._job.case
        steps = case.program.steps if isinstance(case, GeneratedCase) else ()
        if any(step.op.undefined == UNCHECKED_INDICES for step in steps):
            watch = StrayIndices()  # type: ignore[no-untyped-call]
            self._reference(None, lambda: [watch])
            if watch.is_met:
                raise SkipError("an unchecked index lies outside its tensor, which is undefined")

    def _check_contracts(self, loaded: Loaded) -> Checked:
        job = self._job
        may_have_ops = job.case.custom_ops or not job.case.is_data
        if job.script or job.stop_after or not (self._backend.checks_ops and may_have_ops):
            return Checked()
        return check_contracts(
            functools.partial(self._reference, None),
            backward=loaded.backward,
            is_sampled=job.case.is_data,
        )

    def _write_script(
        self, request: ScriptRequest, loaded: Loaded, expected: list[Observation]
    ) -> None:
        backend, route = self._backend, self._backend.route(loaded, expected)
        diff = replace(request.diff, kind=request.diff.shown_as or request.diff.kind)
        if diff.kind == Kind.CONTRACT:
            route = route_showing(diff, functools.partial(self._reference, None))
            backend = Backend(backend.name)
        case, placed = self._job.case, self._schedule.placed
        barrier = backend.barrier if request.barriers else None
        calls = Calls(case, loaded, placed, backend, diff, Preamble(), expected, barrier)
        self.verdict = replace(self.verdict, script=script_source(calls, route, request))

    def _examine_backend(
        self, loaded: Loaded, expected: list[Observation], ready: Callable[[], None]
    ) -> None:
        case = self._job.case
        self._announce(Progress(phase="backend"))
        self._backend.empty_caches(used=case.may_compile_again)
        self._examine(expected, ready)
        wants_more = self.verdict.severity in (None, Severity.DRIFT) and not self.error
        recompiles = loaded.namespace.get("RECOMPILE", not case.is_data)
        if wants_more and self._backend.has_caches and recompiles:
            self._examine_again(expected)

    def _examine(self, expected: list[Observation], ready: Callable[[], None]) -> None:
        with self.reached.watching():
            actual, notes = self._execute(expected, ready)
        self._announce(Progress(phase="compare"))
        if lasting := self._backend.device_error():
            self._conclude_without_device(expected, len(actual), lasting)
        else:
            self._conclude(expected, actual, notes)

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

    def _examine_again(self, expected: list[Observation]) -> None:
        """A second compilation is answered from the caches that the first has filled."""
        first = self.verdict
        self._announce(Progress(phase="backend"))
        with contextlib.suppress(SkipError):
            self._examine(expected, lambda: None)
        known = {(diff.kind, diff.field, diff.call) for diff in first.diffs}
        fresh = [d for d in self.verdict.diffs if (d.kind, d.field, d.call) not in known]
        diffs = (*(replace(diff, recompiled=True) for diff in fresh), *first.diffs)
        self.verdict = replace(self.verdict, diffs=diffs) if fresh else first

    def _load(self) -> Loaded:
        return load(self._source, self._filename)

    def _rerun(self, choices: Choices, reversed_reshapes: Collection[int]) -> Rerun:
        shadow = Shadow()
        run, reshapes = ShadowRun(shadow, choices), Reshapes(shadow, reversed_reshapes)
        calls = self._reference(
            shadow, lambda: (run, reshapes, uncompiled(), attention_in_its_own_type())
        )
        if lasting := self._backend.device_error():
            raise ShadowRunError(f"it has left the device unusable: {describe_error(lasting)}")
        return Rerun(calls, shadow, choices, reshapes.met)

    def _reference(
        self, shadow: Shadow | None = None, modes: Callable[[], Sequence[Any]] = tuple
    ) -> list[Observation]:
        loaded, device = self._load(), self._backend.reference_device
        fn = on_device(loaded.fn if loaded.reference is None else loaded.reference, device)

        @contextlib.contextmanager
        def around() -> Iterator[None]:
            with contextlib.ExitStack() as stack:
                for context in (self._backend.default_device(device), *modes()):
                    stack.enter_context(context)
                yield

        path = Direct(IMITATIONS[self._job.as_if](self._backend.as_reference(fn)), around)
        turns = self._schedule.turns(loaded, functools.partial(place_on, device=device))
        if shadow:
            turns = [replace(turn, frame=turn.frame.without_zero_tensors()) for turn in turns]
        seen = Observer(fn, loaded, path, self._contract, shadow, around).observe(turns)
        if (error := seen[-1].error) and machine_fault(error):
            raise error
        if not shadow and any(turn.frame.holds_invalid_bool for turn in turns):
            raise SkipError("a bool input holds bytes other than 0 and 1, which is undefined")
        if seen[-1].error and device != "cpu" and holds_cpu_tensor(seen[-1].error):
            raise SkipError(f"the case holds a tensor that cannot be moved to {device}")
        return seen

    def _execute(
        self, expected: list[Observation], ready: Callable[[], None]
    ) -> tuple[list[Observation], list[str]]:
        """What the backend did, and notes on the options that it ignores."""
        backend, loaded, self._observer = self._backend, self._load(), None
        if self._job.artifacts:
            backend.keep_artifacts(pathlib.Path(self._job.artifacts))
        applied = backend.switch_off(self._job.switch) if self._job.switch else []
        fn = backend.adopt(loaded)
        turns = self._schedule.turns(loaded, backend.place)[: len(expected)]
        backend.start(fn, loaded, expected)
        ready()
        observer = Observer(fn, loaded, backend, self._contract)
        actual = observer.observe(turns)
        self.error = actual[-1].error
        self._observer = None if self.error or expected[-1].error else observer
        self.verdict = replace(self.verdict, applied=self.verdict.applied or tuple(applied))
        ignored = backend.ignored(loaded)
        return actual, [f"it ignores {', '.join(ignored)}"] * bool(ignored)

    def _conclude(
        self, expected: list[Observation], actual: list[Observation], notes: list[str]
    ) -> None:
        backend = self._backend
        for side in (expected, actual):
            raise_if_ours(side[-1].error)
        if reason := backend.unfair():
            raise SkipError(reason)
        outcome = self._outcome(expected, actual)
        diffs, omissions = outcome.diffs, list(_omissions(outcome.left_out))
        notes = [*backend.notes(), *notes, *omissions]
        if expected[-1].error and self.error and len(expected) == len(actual):
            notes.append(f"both raise; eager: {describe_error(expected[-1].error)}")
        self.verdict = replace(
            self.verdict,
            diffs=tuple(sorted(diffs, key=lambda d: (d.severity.rank, d.call))[:_MOST_DIFFS]),
            notes=tuple(notes),
            fallbacks=tuple(backend.fallbacks()) * (not self._job.case.is_data),
            reference_raised=expected[-1].error is not None,
        )
        self._add_evidence(expected, actual, outcome)
        if diffs:
            self.verdict = replace(self.verdict, status=Status.DIVERGED)
        elif self.error and not expected[len(actual) - 1].error:
            raise SkipError(backend.refusal(self.error))
        elif expected[-1].error and not self.error:
            raise SkipError(f"undefined on this device: {describe_error(expected[-1].error)}")
        elif reason := backend.not_executed(raised=self.error is not None):
            raise SkipError(reason)
        elif omissions and not outcome.has_compared:
            raise SkipError("nothing is left to compare")

    def _outcome(self, expected: list[Observation], actual: list[Observation]) -> Outcome:
        outcome = Judge(expected, actual, self._contract, self._rerun).outcome()
        call = len(actual)  # each side stops at the first call that raises
        errors = Errors(self._backend, self._job.case, self._filename)
        outcome.diffs += errors.diffs(call, expected[call - 1].error, actual[-1].error)
        if [diff.kind for diff in outcome.diffs] == [Kind.ERROR]:
            if Mark.OVERLAP in self._rerun(Choices(), ()).shadow.met:
                raise SkipError(f"it refuses {UNDEFINED[Mark.OVERLAP]}: {outcome.diffs[0].actual}")
        return outcome

    def _add_evidence(
        self, expected: list[Observation], actual: list[Observation], outcome: Outcome
    ) -> None:
        calls = list(enumerate(zip(expected, actual, strict=False), 1))
        worst = self.verdict.worst
        if worst or self._job.details:
            call, sides = calls[worst.call - 1 if worst else 0]
            placed = self._schedule.placed[(call - 1) // self._contract.repeats]
            pictures = tuple(evidence.pictures(call, placed, *sides, outcome.elements))[:8]
            self.verdict = replace(self.verdict, pictures=pictures)
        if self._job.details:
            self.verdict = replace(
                self.verdict,
                fields=tuple(f for call, sides in calls for f in evidence.fields(call, *sides)),
            )


def _omissions(left_out: list[tuple[str, str]]) -> Iterator[str]:
    for why in sorted({why for why, _ in left_out}):
        first, *others = dict.fromkeys(name for of, name in left_out if of == why)
        yield f"left out: {why}, in {first}" + (f" and {len(others)} more" if others else "")
