"""Groups the rows that nobody has reduced, by what can be seen without running anything."""

from collections.abc import Iterable, Iterator

from harness.ir.case import Case
from harness.protocol.error_text import are_alike
from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind, Verdict
from harness.store.finding import Finding, symptom_of, unreduced_finding


def grouped(rows: Iterable[tuple[Case, Verdict]]) -> Iterator[tuple[int, Finding]]:
    """For each row, by its position, its finding. The shortest case of a group stands for it."""

    def rank(row: tuple[int, tuple[Case, Verdict]]) -> tuple[int, str, int, str]:
        case, verdict = row[1]
        stages = BackendName.parse(verdict.backend).stages
        return len(case.ops), case.id, len(stages), verdict.backend

    findings: list[Finding] = []
    for at, (case, verdict) in sorted(enumerate(rows), key=rank):
        own = unreduced_finding(case, verdict)
        found = next((finding for finding in findings if _looks_like(own, finding)), None)
        if found is None:
            findings.append(own)
        yield at, found or own


def _looks_like(row: Finding, finding: Finding) -> bool:
    assert row.case and row.diff and finding.case and finding.diff
    if row.id == finding.id:
        return True
    if (symptom_of(row.diff), row.severity) != (symptom_of(finding.diff), finding.severity):
        return False
    if row.diff.kind == Kind.ERROR:
        return are_alike(row.diff.actual, finding.diff.actual)
    return bool(row.data and finding.data) and {*finding.case.ops} <= {*row.case.ops}
