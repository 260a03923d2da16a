"""Two reduced findings are one bug when the same narrow intervention mends both."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from harness.ir.case import GeneratedCase
from harness.ir.properties.registry import has
from harness.protocol.names import BUILT_IN, BackendName, without_device
from harness.protocol.requests import AsIf
from harness.protocol.verdict import Kind
from harness.store.finding import Finding, Signature
from harness.store.journal import Journal
from harness.store.records import Record
from harness.triage.ablation import ablated, ablations_for, could_have, named_ops, signature_of
from harness.triage.dedup.deduplicator import Deduplicator, may_stand_for
from harness.triage.dedup.evidence import Evidence
from harness.triage.locate import is_narrow
from harness.triage.signature import SHAPE_TRAITS, raise_alike
from harness.triage.trials import SymptomTest, Trials

_IMITATIONS: tuple[AsIf, ...] = get_args(AsIf)[2:]
_EAGER = {"eager", "contiguous"}
# They share fake tensors, meta functions and functionalization.
_TRACING = {*BUILT_IN} - {"xla", "xla-dynamo", *_EAGER}


def merge_findings(dedup: Deduplicator, journal: Journal) -> None:
    """Records which new findings are duplicates, and which one stands for each bug."""
    run = journal.run
    for name in [f.id for f in sorted(dedup.findings(), key=_rank) if f.state == "new"]:
        for other, as_if in _same_bug(dedup, run.findings[name]):
            ends = (run.findings[run.original_of(finding)] for finding in (name, other.id))
            original, duplicate = sorted(ends, key=_rank)
            # What is graver than a known finding is news.
            is_news = duplicate.severity.rank < original.severity.rank
            if original.id != duplicate.id and duplicate.state == "new" and not is_news:
                journal.merge(duplicate, original.id)
                if as_if and original.state == "new":
                    journal.add(Record(finding=replace(original, as_if=as_if)))
            if run.findings[name].duplicate_of:
                break


def _same_bug(dedup: Deduplicator, finding: Finding) -> Iterator[tuple[Finding, AsIf]]:
    """Each finding that has the bug of `finding`, with the imitation if that is what shows it."""
    trials = dedup.trials
    for stored in () if finding.duplicate_of else dedup.findings():
        if not _may_be_one(finding, stored) or not (other := dedup.current(stored)):
            continue
        if _have_one_place(finding, other) or _ablations_mend(trials, other, finding):
            yield other, ""
        elif as_if := _imitation(trials, finding, other):
            yield other, as_if


def _may_be_one(new: Finding, other: Finding) -> bool:
    """It runs nothing, so that a known finding need not be replayed for it."""
    paths = {BackendName.parse(finding.stage).path for finding in (new, other)}
    shares_code = new.stage == other.stage or paths <= _TRACING or paths <= _EAGER
    if new.id == other.id or not shares_code or not may_stand_for(other, new.standing):
        return False
    ours, theirs = signature_of(new), signature_of(other)
    is_near = (
        (ours.site and ours.site == theirs.site)
        or (is_narrow(new.location) and new.location == other.location)
        or (new.stage != other.stage and could_have(_essentials(other), _case(new)))
    )
    return other.state == "new" or (ours.kind == theirs.kind and is_near)


def _have_one_place(new: Finding, other: Finding) -> bool:
    """The statement that raises, or the part of the compiler without which both are right."""
    if new.diff and other.diff and new.diff.kind == other.diff.kind == Kind.ERROR:
        if raise_alike(new.diff, other.diff, anywhere=False):
            return True
        if not raise_alike(new.diff, other.diff):
            return False
    places = {(without_device(finding.stage), finding.location) for finding in (new, other)}
    is_joined = other.state == "new" or _is_other_way(signature_of(new), signature_of(other))
    return is_narrow(new.location) and len(places) == 1 and is_joined


def _is_other_way(new: Signature, known: Signature) -> bool:
    """Through another op, with the very same needs. Anything else may be a second fault in that place."""
    ours, theirs = ((s.traits, s.dtypes, s.arguments, len(s.ops)) for s in (new, known))
    return ours == theirs and bool(known.traits) and {*new.ops}.isdisjoint(known.ops)


def _ablations_mend(trials: Trials, wide: Finding, narrow: Finding) -> bool:
    """Whether `narrow` has what `wide` needs, and is right without any of it."""
    needs, kind = _essentials(wide), signature_of(narrow).kind
    is_alike = (wide.stage, needs.kind) == (narrow.stage, kind)
    if is_alike or wide.state != "new":
        evidence, case = Evidence(wide, _test(trials, wide)), _case(narrow)
        return evidence.explains(case, is_shortened=True) and (
            is_alike
            or (
                evidence.carries_over(case, _test(trials, narrow).verdict(case))
                and _is_mended(trials, narrow, needs)
            )
        )
    if needs.kind == kind == Kind.ERROR and wide.diff and narrow.diff:
        if not raise_alike(wide.diff, narrow.diff):
            return False
    return (
        could_have(needs, _case(narrow))
        and _is_mended(trials, narrow, needs)
        and (_is_milder_effect(wide, narrow) or _needs_the_same(trials, wide, narrow))
    )


def _is_milder_effect(wide: Finding, narrow: Finding) -> bool:
    """The trait that makes a result wrong may do anything milder to one op."""
    cause, effect = _essentials(wide), _essentials(narrow)
    return (
        wide.stage == narrow.stage
        and cause.kind not in (Kind.ERROR, Kind.CRASH)
        and effect.kind not in (cause.kind, Kind.CRASH)
        and narrow.severity.rank >= wide.severity.rank
        and bool(cause.traits and effect.ops and not effect.site)
    )


def _needs_the_same(trials: Trials, wide: Finding, narrow: Finding) -> bool:
    """Whether the ablation of `narrow` mends `wide` too."""
    needs = _essentials(narrow)
    is_shown = wide.stage == narrow.stage or _test(trials, wide)(_case(narrow))
    return is_shown and could_have(needs, _case(wide)) and _is_mended(trials, wide, needs)


def _is_mended(trials: Trials, finding: Finding, needs: Signature) -> bool:
    """By the narrowest ablation of `needs`."""
    test = _test(trials, finding)
    for ablation in ablations_for(needs)[:1]:
        cases = ablated(ablation, _case(finding), needs.ops, test.outputs)
        return bool(cases) and all(map(test.is_gone, cases))
    return False


def _imitation(trials: Trials, a: Finding, b: Finding) -> AsIf:
    """What the backend does to any op, if eager is as wrong in both when it does the same."""
    pairs = ((a, b), (b, a)) if a.stage == b.stage else ()
    fitting = [
        how
        for how in _IMITATIONS
        if any(_is_wider(wide, narrow, how) for wide, narrow in pairs)
        and all(_test(trials, f).is_imitated(_case(f), how) for f in (a, b))
    ]

    def unexplained(how: AsIf) -> int:
        return sum(len(trials.as_if(_case(f), f.stage, how).diffs) for f in (a, b))

    return min(fitting, key=unexplained) if fitting else ""


def _is_wider(wide: Finding, narrow: Finding, as_if: AsIf) -> bool:
    """A view op can make the non-contiguous output for which `wide` needs such an input."""
    needs = _essentials(wide)
    given = {"non-contiguous"} if as_if == "it makes its outputs contiguous" else set()
    return not needs.ops and all(has(_case(narrow), n) for n in {*needs.traits} - given)


def _essentials(finding: Finding) -> Signature:
    """Without the kinds of step and the shapes, which only decide how a bug shows."""
    full = signature_of(finding)
    traits = tuple(name for name in full.traits if name not in SHAPE_TRAITS)
    return replace(full, ops=tuple(named_ops(full)), traits=traits)


def _case(finding: Finding) -> GeneratedCase:
    assert finding.data is not None
    return finding.data


def _test(trials: Trials, finding: Finding) -> SymptomTest:
    return SymptomTest(trials, finding.stage, signature_of(finding).kind, "", "clean")


def _rank(finding: Finding) -> tuple[object, ...]:
    """It goes by signatures alone, so that another seed makes the same choice."""
    signature = signature_of(finding)
    needs = len(named_ops(signature)), len(signature.traits) + len(signature.arguments)
    stages = len(BackendName.parse(finding.stage).stages)
    kind = list(Kind).index(signature.kind)
    order = stages, kind, needs, len(signature.ops), finding.id
    return finding.state == "new", finding.severity.rank, *order
