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
from harness.triage.dedup.deduplicator import REGRESSION, Deduplicator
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
    if new.id == other.id or not shares_code:
        return False
    if (new.standing == REGRESSION) != (other.standing == REGRESSION):
        return False
    ours, theirs = signature_of(new), signature_of(other)
    return other.state == "new" or (
        ours.kind == theirs.kind
        and (
            (ours.site and ours.site == theirs.site)
            or (is_narrow(new.location) and new.location == other.location)
            or (new.stage != other.stage and could_have(_essentials(other), _case(new)))
        )
    )


def _have_one_place(new: Finding, other: Finding) -> bool:
    """The statement that raises, or the part of the compiler without which both are right."""
    if new.diff and other.diff and new.diff.kind == other.diff.kind == Kind.ERROR:
        if raise_alike(new.diff, other.diff, anywhere=False):
            return True
        if not raise_alike(new.diff, other.diff):
            return False
    ours, theirs = signature_of(new), signature_of(other)
    # The same op with other needs is a second fault in that place, and not another way to the first.
    is_other_way = ours.ops != theirs.ops and (ours.traits, ours.dtypes) == (
        theirs.traits,
        theirs.dtypes,
    )
    return (
        is_narrow(new.location)
        and (without_device(new.stage), new.location)
        == (without_device(other.stage), other.location)
        and (other.state == "new" or is_other_way)
    )


def _ablations_mend(trials: Trials, wide: Finding, narrow: Finding) -> bool:
    """Whether `narrow` has what `wide` needs, and is right without any of it."""
    if (wide.stage, signature_of(wide).kind) == (narrow.stage, signature_of(narrow).kind):
        if Evidence(wide, _test(trials, wide)).explains(_case(narrow), is_shortened=True):
            return True
    if wide.state != "new":  # its own stage has to show its symptom in that case too
        return Evidence(wide, _test(trials, wide)).explains(
            _case(narrow), is_shortened=True
        ) and _is_mended(trials, narrow, _essentials(wide))
    needs, kinds = _essentials(wide), [signature_of(f).kind for f in (wide, narrow)]
    if kinds == [Kind.ERROR] * 2 and wide.diff and narrow.diff:
        if not raise_alike(wide.diff, narrow.diff):
            return False
    if not could_have(needs, _case(narrow)) or not _is_mended(trials, narrow, needs):
        return False
    # The trigger of a wrong result may do anything milder to one op. Otherwise both need the same.
    is_effect = (
        wide.stage == narrow.stage and Kind.ERROR not in kinds[:1] and Kind.CRASH not in kinds
    )
    is_effect &= (
        bool(needs.traits and named_ops(signature_of(narrow))) and not signature_of(narrow).site
    )
    if is_effect and narrow.severity.rank >= wide.severity.rank and kinds[0] != kinds[1]:
        return True
    theirs = _essentials(narrow)
    is_shown = wide.stage == narrow.stage or _test(trials, wide)(_case(narrow))
    return (
        (wide.stage, kinds[0]) != (narrow.stage, kinds[1])
        and is_shown
        and could_have(theirs, _case(wide))
        and _is_mended(trials, wide, theirs)
    )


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
