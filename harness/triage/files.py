"""A finding for a Python case file. Its code is opaque, so only its calls and layouts shrink."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.ir.case import Case, FileCase, Relayout
from harness.ir.layout import Layout
from harness.ir.style import Style
from harness.ir.traits import TRAITS, Placed, tensor_traits, traits_of
from harness.protocol.messages import Job
from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind, Verdict
from harness.store.finding import (
    KEY_VERSION,
    Finding,
    Key,
    diff_showing,
    finding_from,
    unshrunk_finding,
)
from harness.triage.claims import Lead
from harness.triage.essence import sentence
from harness.triage.locate import first_stage, route
from harness.triage.probe import OutOfTimeError, Probe, Target

Calls = Sequence[Sequence[Placed]]
_STRIDE_TRAITS = ("permuted", "stepped", "padded", "overlapping", "expanded", "unit-stride")


def unshrunk(case: FileCase, verdict: Verdict) -> Finding:
    assert verdict.worst is not None
    target = Target.of(verdict.backend, verdict.worst)
    key = Key(KEY_VERSION, verdict.backend, target.symptom, file=case.as_written.id)
    finding = finding_from(
        case, verdict, verdict.worst, key.id, f"shown by {case.name}; not shrunk"
    )
    return replace(finding, key=key)


def left_unshrunk(case: Case, lead: Lead) -> Finding:
    """A file has a finding of its own. Generated cases share one for each backend and kind."""
    if isinstance(case, FileCase):
        return unshrunk(case, lead.row)
    return unshrunk_finding(*lead.unexplained[0])


def investigate_file(probe: Probe, case: FileCase, verdict: Verdict) -> Finding:
    assert verdict.worst is not None
    original = Target.of(verdict.backend, verdict.worst)
    for stage in BackendName.parse(verdict.backend).stages:
        # A stray write that kills one stage may show in another way on the next.
        earlier = probe.verdict(case, original.on(stage))
        if earlier.kinds == Kind.CRASH != original.symptom:
            return investigate_file(probe, case, earlier)
    if case != case.as_written and probe.shows(case.as_written, original):
        case = case.as_written
    varied = case != case.as_written
    stage, location, trials = first_stage(probe, case, original)
    before = _inputs(probe, case, stage)
    cheapest = next((s for s in route(stage) if probe.shows(case, original.on(s))), stage)
    smaller = case
    with contextlib.suppress(OutOfTimeError):
        smaller = _shrunk(probe, case, original.on(cheapest), before)
        case = smaller if probe.shows(smaller, original.on(stage)) else case
    evidence = probe.verdict(case, original.on(stage))
    diff = diff_showing(evidence, original.symptom)
    if diff is None:
        return unshrunk(case, verdict)

    after = _inputs(probe, case, stage)
    needed = [name for name in traits_of(after) if name not in ("contiguous", "slack", "unaligned")]
    needs = [f"the code of {case.name}", *(TRAITS[name] for name in needed)]
    needs += ["a second call"] * (len(after) > 1 and not {"moved", "relaid"}.intersection(needed))
    idle = ["layout"] * (not needed and traits_of(before) != ("contiguous",))
    idle += ["calls"] * (len(after) == 1 < len(before))
    key = Key(KEY_VERSION, stage, original.symptom, (), tuple(needed) * varied, case.as_written.id)
    finding = finding_from(case, evidence, diff, key.id, sentence(needs, idle))
    return replace(finding, key=key, location=location, trials=trials)


def _inputs(probe: Probe, case: FileCase, backend: str) -> Calls:
    return probe.pool.execute(Job(case, backend, details=True, stop_after="load")).inputs


def _shrunk(probe: Probe, case: FileCase, target: Target, calls: Calls) -> FileCase:
    numbers = list(case.kept_calls or range(len(calls)))
    placed = dict(zip(numbers, calls, strict=True))
    for number in reversed(numbers.copy()):
        fewer = tuple(other for other in numbers if other != number)
        if fewer and probe.shows(replace(case, kept_calls=fewer), target):
            case = replace(case, kept_calls=fewer)
            numbers.remove(number)
    for number in numbers:
        homes = [tensor.storage for tensor in placed[number]]
        for position, tensor in enumerate(placed[number]):
            shared = homes.count(tensor.storage) > 1
            if tensor.storage >= 0 and (shared or set(tensor_traits(tensor)) - {"0-dim", "empty"}):
                case = _plainer(
                    probe,
                    case,
                    target,
                    Relayout(number, position, tensor.layout, tensor.layout.extent),
                )
    return case


def _plainer(probe: Probe, case: FileCase, target: Target, tensor: Relayout) -> FileCase:
    """`case` with one tensor in the plainest layout that still shows the bug."""
    others = [r for r in case.relayouts if (r.call, r.position) != (tensor.call, tensor.position)]
    if len(others) < len(case.relayouts) and probe.shows(
        replace(case, relayouts=(*others,)), target
    ):
        return replace(case, relayouts=(*others,))
    layout = tensor.layout
    while True:
        for simpler in _simpler(layout, first=layout is tensor.layout):
            trial = replace(
                case, relayouts=(*others, replace(tensor, layout=simpler, size=simpler.extent))
            )
            if probe.shows(trial, target):
                case, layout = trial, simpler
                break
        else:
            return case


def _simpler(layout: Layout, *, first: bool) -> Iterator[Layout]:
    if first:
        yield Layout.dense(layout.shape)
    if layout.offset:
        yield replace(layout, offset=0)
    style = Style.of(layout)
    for trait in _STRIDE_TRAITS:
        plainer = style.without(trait).layout(layout.shape, layout.offset)
        if style.without(trait) != style and plainer != layout:
            yield plainer
