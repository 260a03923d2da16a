"""What one run says about the findings of an earlier one. It executes nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.protocol.verdict import Status
from harness.store.finding import Finding, Standing, diff_showing, symptom_of
from harness.store.records import BaselineStatistics
from harness.store.run import Row, Run

_LONGEST_TREND = 60


def statistics_of(run: Run, folder: Path) -> BaselineStatistics:
    trend = (*(run.baseline.trend if run.baseline else ()), run.summary)[-_LONGEST_TREND:]
    rows = Counter(backend for _, backend in run.verdicts)
    return BaselineStatistics(str(folder), trend, dict(rows), dict(run.executed), run.effort)


def shard_number(finding: Finding) -> int:
    return sum(finding.id.encode())


class Earlier:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.rows = run.rows_by_finding()
        self.unfixed = [finding for finding in run.listed_findings() if finding.state != "fixed"]

    def backends_of(self, finding: Finding) -> tuple[str, ...]:
        seen = sorted({backend for _, backend in self.rows[finding.id]})
        return tuple(seen) or finding.seen_on or (finding.stage,)

    def restated(self, later: Run) -> Iterator[Finding]:
        """The findings of `later` in the light of this run, and those that `later` has not met."""
        rows, names = later.rows_by_finding(), {f.lasting_id: f for f in self.unfixed}
        for finding in later.listed_findings():
            if rows[finding.id]:
                yield self._continued(finding, names.get(finding.id), rows[finding.id], later)
        for name, old in names.items():
            if not rows.get(name) and later.header.options.owns(shard_number(old)):
                yield from self._unmet(old, later)

    def _continued(
        self, finding: Finding, old: Finding | None, rows: list[Row], later: Run
    ) -> Finding:
        repeats = [row for row in rows if self._had(row, later)]
        if old is None and repeats and (finding.signature or len(repeats) == len(rows)):
            old = self.run.findings[self.run.assignments[repeats[0]][0]]  # under another id
        if old:
            first_seen = old.first_seen or self.run.header.started
            return replace(finding, state="known", standing="still there", first_seen=first_seen)
        before = self.run.findings.get(finding.id)
        worked = (before and before.state == "fixed") or any(map(self._matched, rows))
        # The shipped file says that a release has a bug. That it is news to this user comes first.
        if worked and (finding.state == "new" or later.header.options.known is None):
            return replace(finding, state="new", standing="regression")
        return finding

    def _unmet(self, old: Finding, later: Run) -> Iterator[Finding]:
        stored = [(old.case.id, backend) for backend in self.backends_of(old)] if old.case else []
        again = [
            later.verdicts[row] for row in (*stored, *self.rows[old.id]) if row in later.verdicts
        ]
        if old.diff and any(diff_showing(verdict, symptom_of(old.diff)) for verdict in again):
            return  # its rows now belong to another finding
        replayed = later.findings.get(old.lasting_id)
        carried = replace(
            old,
            id=old.lasting_id,
            first_seen=old.first_seen or self.run.header.started,
            seen_on=self.backends_of(old),
        )
        standing: Standing = (
            "still there" if replayed and replayed.state != "fixed" else "not replayed"
        )
        if standing == "still there":
            yield replace(carried, state="known", standing=standing)
        elif replayed or any(verdict.status == Status.MATCH for verdict in again):
            yield replace(carried, state="fixed", standing="", script_state="")
        elif not any(verdict.status == Status.DIVERGED for verdict in again):
            yield replace(carried, state="known", standing=standing)

    def _had(self, row: Row, later: Run) -> bool:
        """Whether this run saw the same divergence in that row."""
        if not self.run.assignments.get(row) or len(later.assignments[row]) > 1:
            return False
        kinds = [
            {symptom_of(diff) for diff in run.verdicts[row].diffs} for run in (later, self.run)
        ]
        return kinds[0] <= kinds[1]

    def _matched(self, row: Row) -> bool:
        return row in self.run.verdicts and self.run.verdicts[row].status == Status.MATCH
