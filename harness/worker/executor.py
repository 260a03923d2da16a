"""One case on one backend: run the reference, run the backend, and give a verdict."""

import contextlib
import functools
import pathlib
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from harness.backends.base import Backend, default_device, holds_cpu_tensor, on_device, place_on
from harness.errors import DISK_FULL, InputError, OutOfBoundsError, SkipError
from harness.ir.case import GeneratedCase
from harness.ir.layout import Placed
from harness.ir.layouts.registry import layouts_in
from harness.ops.registry import labels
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
from harness.oracle.raise_site import site_of
from harness.oracle.reshapes import Reshapes
from harness.oracle.schedule import Schedule
from harness.oracle.shadow import Shadow
from harness.oracle.shadow_run import ShadowRun
from harness.protocol.messages import Job, Progress, ScriptRequest
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Diff, Kind, Severity, Status, Verdict
from harness.repro.calls import Calls
from harness.repro.quoting import Preamble
from harness.repro.script import script_source
from harness.worker.contracts import Checked, check_contracts, route_showing
from harness.worker.op_samples import is_allowed
from harness.worker.reached import Reached

_MOST_DIFFS = 40
_NOT_THE_BACKEND = ("autograd's threading in combination with fork", DISK_FULL)
_PACKAGE = f"{pathlib.Path(__file__).parents[1]}/"


class Executor:
    def __init__(self, job: Job, backend: Backend, announce: Callable[[Progress], None]) -> None:
        self._job, self._backend, self._announce = job, backend, announce
        self._contract = backend.contract
        case = job.case
        self._source = case.code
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

    def _run(self, before_backend: Callable[[], None]) -> None:
        job = self._job
        self._announce(Progress(phase="load"))
        if foreign := [node for node in job.case.externals if not is_allowed(node)]:
            raise SkipError(f"no --op-file of this run has {foreign[0].spelling}")
        for name in job.case.needs:
            if not callable(_lookup(name.removeprefix("torch."))):
                raise SkipError(f"this release lacks {name}")
            torch.compiler.reset()  # eager compiles these too, and has a limit for recompiling
        loaded = self._load()
        self._schedule = Schedule(loaded, self._contract.repeats)
        self.verdict = replace(self.verdict, traits=layouts_in(self._schedule.placed))
        if job.details:
            self.verdict = replace(self.verdict, inputs=tuple(map(tuple, self._schedule.placed)))
        if job.stop_after == "load":
            self._schedule.turns(self._load(), lambda frames: frames)  # is it the same each time?
            return
        meant_for = loaded.namespace.get("BACKENDS")
        if meant_for and not {job.backend, self._backend.name.path}.intersection(meant_for):
            raise SkipError(f"the case is meant for {', '.join(map(str, meant_for))}")
        self._require_fit(loaded)
        self._announce(Progress(phase="reference", traits=self.verdict.traits))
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
        if error and (missing := list(filter(_is_missing, job.case.ops))):
            raise SkipError(f"this release lacks {missing[0]}")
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
                if error or not checked.calls:
                    raise
                note = f"only its custom ops were checked, since the rest is {reason}"
                self.verdict = replace(self.verdict, notes=(note,))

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
        placed = self._schedule.placed
        calls = Calls(self._job.case, loaded, placed, backend, diff, Preamble(), expected)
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

    def _require_fit(self, loaded: Loaded) -> None:
        backend, case = self._backend, self._job.case
        if isinstance(case, GeneratedCase) and (breaches := backend.scope.breaches(case)):
            raise SkipError(f"its declaration excludes the {' '.join(breaches[0])}")
        if loaded.feed_back and not self._contract.aliasing:
            raise SkipError("it cannot take an output back, whose memory it does not keep track of")
        is_elsewhere = backend.device != "cpu" or backend.inputs == "uploaded"
        if is_elsewhere and self._job.case.uses_cpu_autocast:
            raise SkipError(
                "the case turns on the CPU's autocast, which does not reach this device"
            )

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
        return Rerun(calls, shadow, choices, reshapes.met)

    def _reference(
        self, shadow: Shadow | None = None, modes: Callable[[], Sequence[Any]] = tuple
    ) -> list[Observation]:
        loaded, device = self._load(), self._backend.reference_device
        fn = on_device(loaded.fn if loaded.reference is None else loaded.reference, device)

        @contextlib.contextmanager
        def around() -> Iterator[None]:
            with contextlib.ExitStack() as stack:
                for context in (default_device(device), *modes()):
                    stack.enter_context(context)
                yield

        path = Direct(IMITATIONS[self._job.as_if](self._backend.as_reference(fn)), around)
        turns = self._schedule.turns(loaded, functools.partial(place_on, device=device))
        if shadow:
            turns = [replace(turn, frame=turn.frame.without_zero_tensors()) for turn in turns]
        seen = Observer(fn, loaded, path, self._contract, shadow, around).observe(turns)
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
            _raise_if_ours(side[-1].error)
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
        elif reason := backend.not_executed(raised=self.error is not None):
            raise SkipError(reason)
        elif omissions and not outcome.has_compared:
            raise SkipError("nothing is left to compare")

    def _outcome(self, expected: list[Observation], actual: list[Observation]) -> Outcome:
        outcome = Judge(expected, actual, self._contract, self._rerun).outcome()
        call = len(actual)  # each side stops at the first call that raises
        outcome.diffs += self._error_diffs(call, expected[call - 1].error, actual[-1].error)
        if [diff.kind for diff in outcome.diffs] == [Kind.ERROR]:
            if Mark.OVERLAP in self._rerun(Choices(), ()).shadow.met:
                raise SkipError(f"it refuses {UNDEFINED[Mark.OVERLAP]}: {outcome.diffs[0].actual}")
        return outcome

    def _error_diffs(
        self, call: int, want: BaseException | None, got: BaseException | None
    ) -> Iterator[Diff]:
        is_stray = isinstance(got, OutOfBoundsError)  # on real hardware the call would go on
        if want and (is_stray or not got):
            yield Diff(Kind.MISSING_ERROR, "the call", describe_error(want), "a result", call)
        elif is_stray:
            yield Diff(Kind.OUT_OF_BOUNDS, "the call", "a result", str(got), call, str(got))
        elif got and not want and self._is_rejection(got):
            message = describe_error(got)
            yield Diff(Kind.REJECTED_LAYOUT, "the call", "a result", message, call, message)
        elif got and not want and not self._backend.refusal(got):
            kind = Kind.STALE_OUTPUT if self._backend.is_stale_output(got) else Kind.ERROR
            message = describe_error(got)
            diff = Diff(kind, "the call", "a result", message, call, message, raised=True)
            yield replace(diff, site=site_of(got, self._filename))

    def _is_rejection(self, error: BaseException) -> bool:
        """Whether a user's op has refused a layout with a clean error."""
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.line or "" for f in reversed(frames) if f.filename == self._filename), "")
        is_own = any(f"{spelling}(" in line for spelling in self._job.case.custom_ops)
        return self._backend.varies_layout and is_own and "INTERNAL ASSERT" not in str(error)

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


def _raise_if_ours(error: BaseException | None) -> None:
    """A slip in our own code around the call must not pass for the case's error, or the backend's."""
    if error and any(phrase in str(error) for phrase in _NOT_THE_BACKEND):
        raise error
    if isinstance(error, SkipError):
        raise error
    if isinstance(error, NameError | AttributeError | KeyError | AssertionError | ImportError):
        place = traceback.extract_tb(error.__traceback__)[-1]
        passing_on = place.name in ("__torch_function__", "__torch_dispatch__")
        if (
            place.filename.startswith(_PACKAGE)
            and "cases" not in pathlib.Path(place.filename).parts[-3:]
            and not passing_on
        ):
            raise error


def _is_missing(label: str) -> bool:
    """Whether this release lacks a spelling of an op."""
    op = labels().get(label.removesuffix("(out=)"))
    names = [name for name in (op.spellings if op else ()) if re.fullmatch(r"[\w.]+", name)]
    paths = [f"Tensor{name}" if name[0] == "." else name.removeprefix("torch.") for name in names]
    return any(_lookup(path) is None for path in paths)


def _lookup(path: str) -> object:
    found: object = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found
