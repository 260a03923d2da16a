"""A run's findings as the entries of a known-findings file."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from harness.store.finding import Finding
from harness.store.known import KnownCase, KnownFinding
from harness.store.results import WrongResult, results_of
from harness.store.run import Run

Entry = KnownFinding | KnownCase


def release_of(run: Run, stage: str) -> Version:
    return Version(".".join(map(str, Version(run.torch_for(stage)).release[:2])))


def entry_for(f: Finding) -> KnownFinding:
    """For every release."""
    assert f.signature is not None and f.data is not None
    texts = f.explanation, f.upstream, "", f.duplicate_of, f.location
    return KnownFinding(f.id, f.signature, f.ablation, f.data, *texts)


def entries_for(run: Run) -> Iterator[Entry]:
    """Every finding that the run met, so that the file also stands in for the shipped one."""
    rows = run.rows_by_finding()
    for finding in run.listed_findings():
        releases = f">={release_of(run, finding.stage)}"
        if finding.state == "fixed" or finding.duplicate_of:
            continue
        note = finding.explanation
        for f in (finding, *run.duplicates_of(finding.id)):
            if f.signature and f.data:
                original = finding.id if f is not finding else ""
                yield replace(entry_for(f), torch=releases, duplicate_of=original)
        # Where no ablation explains a row, as when only reduction did, the case itself is listed.
        by_case = [
            row
            for row in rows[finding.id]
            if not finding.ablation or finding.rate or row in run.reduced_only
        ]
        yield from _case_entries(run, finding, by_case, note, releases)


def _case_entries(
    run: Run, finding: Finding, rows: list[tuple[str, str]], note: str, releases: str
) -> Iterator[KnownCase]:
    for case_id in dict.fromkeys(case_id for case_id, _ in rows):
        verdicts = [run.verdicts[row] for row in rows if row[0] == case_id]
        results = results_of(diff for verdict in verdicts for diff in verdict.diffs)
        yield KnownCase(
            case_id,
            finding.lasting_id,
            tuple(run.located(verdict.backend) for verdict in verdicts),
            tuple(sorted({diff.kind for verdict in verdicts for diff in verdict.diffs})),
            finding.stage,
            verdicts[0].case,
            note,
            finding.upstream,
            releases,
            tuple(
                dict.fromkeys(WrongResult(r.kind, r.field) if finding.rate else r for r in results)
            ),
        )
