"""Records which of a run's new findings are duplicates, and which one stands for each cause."""

from collections.abc import Iterator
from dataclasses import replace

from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind
from harness.store.finding import Finding
from harness.store.journal import Journal
from harness.store.records import Record
from harness.triage.dedup.ablation import named_ops, signature_of
from harness.triage.dedup.deduplicator import Deduplicator


def merge_findings(dedup: Deduplicator, journal: Journal) -> None:
    run = journal.run
    for name in [f.id for f in sorted(dedup.findings(), key=_rank) if f.state == "new"]:
        for other, as_if, is_explained in _links(dedup, run.findings[name]):
            ends = (run.findings[run.original_of(finding)] for finding in (name, other.id))
            original, duplicate = sorted(ends, key=_rank)
            if is_explained:  # the wider finding has the better description
                duplicate, original = run.findings[name], run.findings[run.original_of(other.id)]
            # What is graver than a known finding is news.
            is_news = duplicate.severity.rank < original.severity.rank
            if original.id != duplicate.id and duplicate.state == "new" and not is_news:
                journal.merge(duplicate, original.id)
                if as_if and original.state == "new":
                    journal.add(Record(finding=replace(original, as_if=as_if)))
            if run.findings[name].duplicate_of:
                break


def _links(dedup: Deduplicator, finding: Finding) -> Iterator[tuple[Finding, str, bool]]:
    """Each finding with the same cause, the imitation that shows it, and whether it is wider."""
    if finding.duplicate_of:
        return
    for widely in (False, True):
        originals = dedup.originals(finding, of_any_symptom=widely)
        yield from ((f, "", True) for f in originals if f.state == "new")
    yield from ((other, as_if, False) for other, as_if in dedup.relatives(finding))


def _rank(finding: Finding) -> tuple[object, ...]:
    """It goes by signatures alone, so that another seed makes the same choice."""
    signature = signature_of(finding)
    needs = len(named_ops(signature)), len(signature.traits), len(signature.ops)
    stages = len(BackendName.parse(finding.stage).stages)
    kind = list(Kind).index(signature.kind)
    return finding.state == "new", finding.severity.rank, stages, kind, needs, finding.id
