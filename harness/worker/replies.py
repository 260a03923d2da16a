"""The reply to each request."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import SkipError
from harness.ir.tensors.layout import Placed
from harness.ops.samples import CustomSample
from harness.protocol.messages import Entered, Trying
from harness.protocol.requests import (
    CaptureGraphs,
    Compare,
    EagerResult,
    Graphs,
    Inputs,
    Inspect,
    Inspection,
    Load,
    PrintScript,
    ReadSamples,
    Request,
    RunEager,
    Samples,
    Script,
)
from harness.protocol.verdict import Kind, Status, Verdict
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import KeepsArtifacts, Switchable
from harness.worker.backends.interface.switches import Switches
from harness.worker.custom_ops.contracts import route_showing
from harness.worker.custom_ops.samples import samples_in
from harness.worker.custom_ops.variations import variations
from harness.worker.executor import Executor
from harness.worker.extra_calls import with_extra_calls
from harness.worker.graphs import captured_cases
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.preloaded import OP_FILES
from harness.worker.own_sources import own_sources
from harness.worker.patches import PatchError
from harness.worker.reached import Reached
from harness.worker.reference import Reference
from harness.worker.scripts.form import Form
from harness.worker.scripts.script import script_source


def reply_to(request: Request[Any], executor: Executor) -> object:
    try:
        return _REPLIES[type(request)](request, executor)
    except SkipError as reason:
        return request.unanswered(request.verdict(Status.SKIPPED, str(reason)))


def _verdict(request: Compare, executor: Executor) -> Verdict:
    backend, switches = executor.backend, Switches(request.without or ())
    with contextlib.ExitStack() as stack:

        def switch_off() -> None:
            stack.close()  # before a second compilation
            if request.without is not None and isinstance(backend, Switchable):
                try:
                    stack.enter_context(backend.switched(switches))
                except PatchError as error:
                    raise SkipError(str(error)) from None

        executor.compare(
            as_if=request.as_if,
            needs_result=request.needs_result,
            reached=Reached(request.watched, request.unpatched),
            after_eager=switch_off,
        )
        executor.verdict = replace(executor.verdict, switches=tuple(switches.met))
        verdict = executor.repeat_at_guard_pages(guarded=request.guard_pages)
    return with_extra_calls(executor) if request.extra_calls and request.guard_pages else verdict


def inspection(request: Inspect, executor: Executor, *, has_guard_pages: bool = True) -> Inspection:
    def keep_artifacts() -> None:
        if request.artifacts and isinstance(executor.backend, KeepsArtifacts):
            executor.backend.keep_artifacts(Path(request.artifacts))

    verdict, judged = executor.compare(after_eager=keep_artifacts), executor.judged
    if judged and not verdict.pictures:
        executor.verdict = verdict = replace(verdict, pictures=judged.pictures(1))
    if has_guard_pages:
        verdict = executor.repeat_at_guard_pages(guarded=request.guard_pages)
    return request.extended(verdict, fields=judged.fields() if judged else ())


def _inputs(request: Load, executor: Executor) -> Inputs:
    reference = executor.load()
    reference.schedule.require_same(reference.load())
    return Inputs(_placed(reference), own_sources())


def _eager_result(request: RunEager, executor: Executor) -> EagerResult:
    reference = executor.load()
    try:
        executor.begin()
        expected = reference.expected()
    except SkipError as reason:
        return EagerResult(_placed(reference), reason=str(reason))
    outputs = tuple(Placed(output.dtype, output.layout) for output in expected[0].outputs)
    error = expected[-1].error
    return EagerResult(_placed(reference), outputs, describe_error(error) if error else "")


def _placed(reference: Reference) -> tuple[tuple[Placed, ...], ...]:
    return tuple(map(tuple, reference.schedule.placed))


def _script(request: PrintScript, executor: Executor) -> Script:
    reference, backend = executor.load(), executor.backend
    executor.begin()
    diff = replace(request.diff, kind=request.diff.shown_as or request.diff.kind)
    may_crash = request.case.custom_ops and request.diff.kind == Kind.CRASH  # in eager too
    expected = [] if may_crash else reference.expected()
    route = backend.route(reference.loaded, expected)
    if diff.kind == Kind.CONTRACT:  # that shows in eager
        route, backend = route_showing(diff, reference.run), Backend(backend.name)
    placed = reference.schedule.placed
    form = Form(reference.case, reference.loaded, placed, backend, diff, expected, request.barriers)
    return Script(script_source(form, route, request))


def _samples(request: ReadSamples, executor: Executor) -> Samples:
    executor.announce(Entered("load"))
    module = next(name for name, file in OP_FILES.items() if file.path == request.case.path)
    samples: list[CustomSample] = []
    for number, given in enumerate(samples_in(module)):
        executor.announce(Trying(number))
        samples += variations(given)
    return Samples(tuple(samples))


def _graphs(request: CaptureGraphs, executor: Executor) -> Graphs:
    reference = executor.load()
    executor.begin()
    if reference.loaded.backward:  # which may give the inputs their gradients
        reference.expected()
    return Graphs(captured_cases(reference.case))


_REPLIES: dict[type, Callable[[Any, Executor], object]] = {
    Compare: _verdict,
    Inspect: inspection,
    Load: _inputs,
    RunEager: _eager_result,
    PrintScript: _script,
    ReadSamples: _samples,
    CaptureGraphs: _graphs,
}
