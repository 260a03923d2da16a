"""One divergent case in, one finding out: reduce it, locate it, and describe it."""

from collections.abc import Callable
from dataclasses import replace

from harness.ir.case import Case
from harness.protocol.names import BackendName, without_device
from harness.protocol.verdict import Kind, Verdict
from harness.store.finding import Finding, diff_showing, finding_from, symptom_of, unreduced_finding
from harness.triage.ablation import named_ops
from harness.triage.description import describe, describe_file
from harness.triage.eager_faults import eager_fault
from harness.triage.locate import SITES, culprit, first_stage, stops_to
from harness.triage.reduce.reducer import Reducer
from harness.triage.signature import Needs, file_signature, with_error
from harness.triage.trials import SymptomTest, Trials


def shortened(trials: Trials, case: Case, verdict: Verdict) -> Case:
    """With the fewest calls and steps. `investigate` begins with the same trials."""
    assert verdict.worst is not None
    original = trials.test_for(verdict.backend, verdict.worst)
    for stop in stops_to(trials.pool.located(verdict.backend)):
        if diff := original.on(stop).diff(case):
            reducer = Reducer(case, trials.test_for(stop, diff))
            reducer.shorten()
            if original.on(verdict.backend)(reducer.case):
                return reducer.case
    return case


def investigate(
    trials: Trials, case: Case, verdict: Verdict, is_ours: Callable[[Case], bool] | None = None
) -> Finding | None:
    """None if the failure does not repeat. Reduction keeps to the cases that `is_ours` admits."""
    case, verdict = _starting_point(trials, case, verdict)
    assert verdict.worst is not None
    original = trials.test_for(verdict.backend, verdict.worst)
    for stop in stops_to(trials.pool.located(verdict.backend)):  # the cheapest that shows it
        diff = original.on(stop).diff(case)
        if diff is None:
            continue
        # A trial that corrupts its process misleads the later ones. Then take a process for each.
        shared = replace(trials.test_for(stop, diff), is_ours=is_ours)
        for test in (shared, replace(shared, isolation="fresh")):
            reducer = Reducer(case, test)
            reducer.shorten()
            reducer.simplify()
            if diff_showing(trials.alone(reducer.case, stop), original.symptom):
                break
        else:
            continue
        if original.on(verdict.backend)(reducer.case):  # or it is another bug
            if own := eager_fault(trials, reducer.case, original.verdict(reducer.case)):
                return investigate(trials, reducer.case, own, is_ours)
            return _finding(reducer, test, original, is_variant=case != case.as_written)
    return None


def left_unreduced(case: Case, verdict: Verdict) -> Finding:
    """A file's id is the one that reduction would give it, if no earlier stage shows the bug."""
    if case.data:
        return unreduced_finding(case, verdict)
    assert verdict.worst is not None
    signature = file_signature(case, verdict.backend, symptom_of(verdict.worst))
    explanation = f"not reduced; it shows in {case.name}"
    return replace(
        finding_from(case, verdict, verdict.worst, signature.id, explanation), signature=signature
    )


def _starting_point(trials: Trials, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
    """A file's rows are not grouped by ablation, so they have to arrive at one signature."""
    if case.data or verdict.worst is None:
        return case, verdict
    test = trials.test_for(verdict.backend, verdict.worst)
    for stage in BackendName.parse(trials.pool.located(verdict.backend)).stages:
        # A stray write that kills one stage may show in another way on the next.
        if (earlier := test.on(stage).verdict(case)).kinds == Kind.CRASH != test.symptom:
            return _starting_point(trials, case, earlier)
    case = case.as_written if case != case.as_written and test(case.as_written) else case
    return trials.pool.loaded(case, verdict.backend), verdict


def _finding(
    reducer: Reducer[Case], test: SymptomTest, original: SymptomTest, *, is_variant: bool
) -> Finding | None:
    case = reducer.case
    stage, location, tried = first_stage(case, original)
    plain = without_device(stage)
    if plain != stage and test.trials.pool.located(plain) == plain and original.on(plain)(case):
        stage = plain  # so it has one id on every device
    verdict = original.on(stage).verdict(case)
    diff = diff_showing(verdict, original.symptom)
    if diff is None:
        return None
    if case.data is None:
        signature = file_signature(case, stage, original.symptom, is_variant=is_variant)
        ablation, explanation = "", describe_file(case)
    else:
        needs = Needs(case.data, reducer.named_ops, test)
        signature = with_error(needs.signature(stage), diff)
        ablation, explanation = needs.ablation(signature), describe(signature, case.data)
    of_any_op = bool(case.data) and not named_ops(signature)
    location = culprit(case, original.on(stage), location, of_any_op=of_any_op)
    if location in SITES and case.data:
        signature = replace(signature, site=location)
    finding = finding_from(case, verdict, diff, signature.id, explanation)
    return replace(finding, signature=signature, ablation=ablation, location=location, trials=tried)
