"""One case on one backend: run the reference, run the backend, and give a verdict."""

import contextlib
import functools
import pathlib
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from harness.backends.base import Backend, default_device, holds_cpu_tensor, on_device, place_on
from harness.errors import DISK_FULL, SkipError
from harness.ir.layout import Placed
from harness.ir.layouts.registry import layouts_in
from harness.oracle import evidence
from harness.oracle.compare import Comparison
from harness.oracle.loading import Loaded, describe_error, load
from harness.oracle.observe import Direct, Observation, Observer
from harness.oracle.reshapes import Reshapes
from harness.oracle.schedule import Schedule
from harness.oracle.shadow import UNDEFINED, Mark, Shadow
from harness.oracle.shadow_run import ShadowRun
from harness.protocol.messages import Job, Progress
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.repro.calls import Calls
from harness.repro.quoting import Preamble
from harness.repro.script import script_source

# The kinds that rounding, or something that eager leaves undefined, can explain.
_NEEDS_SHADOW_RUN = {
    Kind.VALUES,
    Kind.MUTATION,
    Kind.GUARD,
    Kind.GRAD,
    Kind.SHAPE,
    Kind.ALIAS,
    Kind.STALE_OUTPUT,
    Kind.ERROR,
}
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

    def run(self, before_backend: Callable[[], None] = lambda: None) -> Verdict:
        try:
            self._run(before_backend)
        except SkipError as reason:
            self.verdict = replace(
                self.verdict, status=Status.SKIPPED, reason=str(reason), diffs=()
            )
        return self.verdict

    def _run(self, before_backend: Callable[[], None]) -> None:
        job = self._job
        self._announce(Progress(phase="load"))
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
        self._announce(Progress(phase="reference", traits=self.verdict.traits))
        self._backend.connect()
        expected = self._reference()
        error = expected[-1].error
        if isinstance(error, AttributeError) and job.case.is_data:
            raise SkipError(f"this release lacks an op: {describe_error(error)}")
        if job.details:
            outputs = tuple(Placed(s.dtype, s.layout) for s in expected[0].outputs)
            self.verdict = replace(self.verdict, outputs=outputs)
        if error and job.needs_result:
            self.verdict = replace(self.verdict, reference_raised=True)
            raise SkipError(f"eager raises {describe_error(error)}")
        if job.script:
            placed, route = self._schedule.placed, self._backend.route(loaded, expected)
            calls = Calls(job.case, loaded, placed, self._backend, job.script.diff, Preamble())
            self.verdict = replace(self.verdict, script=script_source(calls, route, job.script))
        elif job.stop_after != "reference":
            self._announce(Progress(phase="backend"))
            actual = self._execute(expected, before_backend)
            self._announce(Progress(phase="compare"))
            self._conclude(expected, actual)

    def _load(self) -> Loaded:
        return load(self._source, self._filename)

    def _reference(self, shadow: Shadow | None = None) -> list[Observation]:
        loaded, device = self._load(), self._backend.reference_device
        fn = on_device(loaded.fn if loaded.reference is None else loaded.reference, device)
        modes = (ShadowRun(shadow), Reshapes(shadow)) if shadow else ()

        @contextlib.contextmanager
        def around() -> Iterator[None]:
            with contextlib.ExitStack() as stack:
                for context in (default_device(device), *modes):
                    stack.enter_context(context)
                yield

        observer = self._observer(
            loaded, fn, Direct(self._backend.as_reference(fn), around), shadow
        )
        turns = self._schedule.turns(loaded, functools.partial(place_on, device=device))
        if shadow:
            turns = [replace(turn, frame=turn.frame.without_zero_tensors()) for turn in turns]
        seen = observer.observe(turns)
        if any(turn.frame.holds_invalid_bool for turn in turns):
            raise SkipError("a bool input holds bytes other than 0 and 1, which is undefined")
        if seen[-1].error and device != "cpu" and holds_cpu_tensor(seen[-1].error):
            raise SkipError(f"the case holds a tensor that cannot be moved to {device}")
        return seen

    def _execute(self, expected: list[Observation], ready: Callable[[], None]) -> list[Observation]:
        backend, loaded = self._backend, self._load()
        if self._job.artifacts:
            backend.keep_artifacts(pathlib.Path(self._job.artifacts))
        applied = backend.switch_off(self._job.switch) if self._job.switch else []
        fn = backend.adopt(loaded)
        turns = self._schedule.turns(loaded, backend.place)[: len(expected)]
        backend.start(fn, loaded, expected)
        ready()
        actual = self._observer(loaded, fn, backend).observe(turns)
        self.error = actual[-1].error
        self.verdict = replace(self.verdict, applied=tuple(applied))
        return actual

    def _observer(
        self, loaded: Loaded, fn: Any, path: Any, shadow: Shadow | None = None
    ) -> Observer:
        contract = self._contract
        backward = loaded.backward and contract.gradients
        plain = shadow is not None or not contract.inference_mode
        return Observer(
            fn, loaded, path, backward, contract.keeps_outputs, shadow, plain, contract.grad_mode
        )

    def _conclude(self, expected: list[Observation], actual: list[Observation]) -> None:
        backend = self._backend
        for side in (expected, actual):
            _raise_if_ours(side[-1].error)
        if reason := backend.unfair():
            raise SkipError(reason)
        diffs, left_out = self._compare(expected, actual)
        if any(diff.kind in _NEEDS_SHADOW_RUN for diff in diffs):
            shadow = Shadow()
            diffs, left_out = self._compare(
                _with_tolerances(expected, self._reference(shadow)), actual
            )
            if Mark.OVERLAP in shadow.met and [diff.kind for diff in diffs] == [Kind.ERROR]:
                raise SkipError(f"it refuses {UNDEFINED[Mark.OVERLAP]}: {diffs[0].actual}")
        notes = [*backend.notes(), *_omissions(left_out)]
        if expected[-1].error and self.error and len(expected) == len(actual):
            notes.append(f"both raise; eager: {describe_error(expected[-1].error)}")
        self.verdict = replace(
            self.verdict,
            diffs=tuple(sorted(diffs, key=lambda d: (d.severity.rank, d.call))[:_MOST_DIFFS]),
            notes=tuple(notes),
            reference_raised=expected[-1].error is not None,
        )
        self._add_evidence(expected, actual)
        if diffs:
            self.verdict = replace(self.verdict, status=Status.DIVERGED)
        elif self.error and not expected[len(actual) - 1].error:
            raise SkipError(f"declared unsupported: {backend.refusal(self.error)}")
        elif reason := backend.not_executed(raised=self.error is not None):
            raise SkipError(reason)

    def _compare(
        self, expected: list[Observation], actual: list[Observation]
    ) -> tuple[list[Diff], list[tuple[str, str]]]:
        diffs: list[Diff] = []
        left_out: list[tuple[str, str]] = []
        for call, (want, got) in enumerate(zip(expected, actual, strict=False), 1):
            if want.error or got.error:
                diffs += self._error_diffs(call, want.error, got.error)
            else:
                comparison = Comparison(call, want, got, self._contract)
                diffs += comparison.diffs()
                left_out += comparison.left_out
        return diffs, left_out

    def _error_diffs(
        self, call: int, want: BaseException | None, got: BaseException | None
    ) -> Iterator[Diff]:
        if want and not got:
            yield Diff(Kind.MISSING_ERROR, "the call", describe_error(want), "a result", call)
        elif got and not want and not self._backend.refusal(got):
            kind = Kind.STALE_OUTPUT if self._backend.is_stale_output(got) else Kind.ERROR
            message = describe_error(got)
            yield Diff(kind, "the call", "a result", message, call, message, raised=True)

    def _add_evidence(self, expected: list[Observation], actual: list[Observation]) -> None:
        calls = list(enumerate(zip(expected, actual, strict=False), 1))
        worst = self.verdict.worst
        if worst or self._job.details:
            call, sides = calls[worst.call - 1 if worst else 0]
            placed = self._schedule.placed[(call - 1) // self._contract.repeats]
            pictures = tuple(evidence.pictures(call, placed, *sides))[:8]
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


def _with_tolerances(plain: list[Observation], shadowed: list[Observation]) -> list[Observation]:
    """The plain run, with the shadow run's tolerances: eager takes other routes under a dispatch mode."""
    for seen, twin in zip(plain, shadowed, strict=False):
        if twin.error and not seen.error:
            raise RuntimeError("the case fails under the shadow run") from twin.error
        for group in ("outputs", "inputs", "storages", "state", "gradients"):
            tolerances = {snapshot.name: snapshot.tolerance for snapshot in getattr(twin, group)}
            snapshots = getattr(seen, group)
            snapshots[:] = [replace(s, tolerance=tolerances.get(s.name)) for s in snapshots]
    return plain
