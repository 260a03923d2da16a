"""One divergent generated case in, one finding out: shrink, locate, explain."""

from collections.abc import Callable
from dataclasses import replace

from harness.ir.case import GeneratedCase
from harness.protocol.verdict import Verdict
from harness.store.finding import Finding, diff_showing, finding_from
from harness.triage.essence import Essence, explanation
from harness.triage.locate import first_stage, route
from harness.triage.probe import Probe, Target
from harness.triage.shrink import Shrinker

Recognise = Callable[[GeneratedCase], Finding | None]


def investigate(
    probe: Probe, case: GeneratedCase, verdict: Verdict, recognise: Recognise
) -> Finding | None:
    """None if the failure does not repeat. `recognise` may name a half-shrunk case's finding."""
    assert verdict.worst is not None
    original = Target.of(verdict.backend, verdict.worst)
    for stop in route(verdict.backend):  # shrink on the cheapest path that shows it
        diff = diff_showing(probe.verdict(case, original.on(stop)), original.symptom)
        if diff is None:
            continue
        # A trial that corrupts its process misleads the later ones. Then take a process for each.
        for target in (Target.of(stop, diff), replace(Target.of(stop, diff), isolation="fresh")):
            shrinker = Shrinker(probe, target, case)
            shrinker.shrink_program()
            if shrinker.case != case and (familiar := recognise(shrinker.case)):
                return familiar
            shrinker.shrink_the_rest()
            if diff_showing(probe.alone(shrinker.case, stop), original.symptom):
                break
        else:
            continue
        if probe.shows(shrinker.case, original.on(verdict.backend)):  # or it is another bug
            return _finding(probe, Essence(probe, target, shrinker), original, case)
    return None


def _finding(
    probe: Probe, essence: Essence, original: Target, before: GeneratedCase
) -> Finding | None:
    case = essence.shrunk.case
    stage, location, trials = first_stage(probe, case, original)
    verdict = probe.verdict(case, original.on(stage))
    diff = diff_showing(verdict, original.symptom)
    if diff is None:
        return None
    key = essence.key(stage)
    finding = finding_from(case, verdict, diff, key.id, explanation(key, essence.shrunk, before))
    return replace(finding, key=key, cure=essence.cure(key), location=location, trials=trials)
