"""What one run says about the findings of an earlier one. It executes nothing."""

from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path

from harness.protocol.verdict import Severity, Status
from harness.store.finding import Finding, is_alike
from harness.store.records import BaselineStatistics
from harness.store.results import results_of, uncovered
from harness.store.run import Row, Run

_LONGEST_TREND = 60
_SETTLED = (Status.MATCH, Status.DIVERGED)


def statistics_of(run: Run, folder: Path) -> BaselineStatistics:
    trend = (*(run.baseline.trend if run.baseline else ()), run.summary)[-_LONGEST_TREND:]
    rows = run.rows_by_backend()
    return BaselineStatistics(str(folder), trend, dict(rows), dict(run.executed), run.effort)


def shard_number(finding: Finding) -> int:
    return sum(finding.id.encode())


class Earlier:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.rows = run.rows_by_finding()
        listed = run.listed_findings()
        self.unfixed = [f for f in listed if f.state != "fixed" and not f.duplicate_of]
        self.matched = {row for row, v in run.verdicts.items() if v.status == Status.MATCH}
        self.untriaged = {
            row: f for f in self.unfixed if f.is_untriaged for row in self._rows_of(f)
        }

    def _rows_of(self, finding: Finding) -> list[Row]:
        """That of its own case first."""
        stored = (
            [(finding.case.id, name) for name in self.backends_of(finding)] if finding.case else []
        )
        return list(dict.fromkeys((*stored, *self.rows[finding.id])))

    def backends_of(self, finding: Finding) -> tuple[str, ...]:
        seen = sorted({backend for _, backend in self.rows[finding.id]})
        return tuple(seen) or finding.seen_on or (finding.stage,)

    def restated(self, later: Run, accepted: Container[str]) -> Iterator[Finding]:
        """The findings of `later` in the light of this run, and those that `later` has not met.

        A regression stays one until it is fixed, or its id is among the `accepted`.
        """
        rows, names = later.rows_by_finding(), {f.lasting_id: f for f in self.unfixed}

        def kept_red(finding: Finding, old: Finding | None) -> Finding:
            is_open = old and (old.regressed or (old.state, old.standing) == ("new", "regression"))
            if not (old and is_open) or finding.id in accepted or old.lasting_id in accepted:
                return replace(finding, regressed=False)
            if finding.standing == "still there":
                return replace(finding, state="new", standing="regression", regressed=True)
            return replace(finding, regressed=finding.standing == "not replayed")

        for finding in later.listed_findings():
            if own := rows[finding.id]:
                old = names.get(finding.id) or self._under_another_id(finding, own, later)
                yield kept_red(self._continued(finding, old, own, later), old)
        for name, old in names.items():
            if not rows.get(name) and later.header.options.selection.owns(shard_number(old)):
                yield kept_red(self._unmet(old, later), old)

    def _under_another_id(self, finding: Finding, rows: list[Row], later: Run) -> Finding | None:
        repeats = [row for row in rows if self._had(row, later)]
        if not repeats or not (finding.signature or len(repeats) == len(rows)):
            return None
        olds = (self.run.findings[self.run.assignments[row][0]] for row in repeats)
        return max(olds, key=lambda old: old.standing == "regression")

    def _continued(
        self, finding: Finding, old: Finding | None, rows: list[Row], later: Run
    ) -> Finding:
        if (finding.state, finding.standing) == ("new", "regression"):  # the good build says so
            return (
                replace(finding, first_seen=old.first_seen or self.run.header.started)
                if old
                else finding
            )
        if old:
            first_seen = old.first_seen or self.run.header.started
            return replace(finding, state="known", standing="still there", first_seen=first_seen)
        before = self.run.findings.get(finding.id)
        worked = (before and before.state == "fixed") or not self.matched.isdisjoint(rows)
        # The shipped file says that a release has a bug. That it is news to this user comes first.
        if worked and (finding.state == "new" or later.header.options.findings.known is None):
            return replace(finding, state="new", standing="regression")
        return finding

    def _unmet(self, old: Finding, later: Run) -> Finding:
        """No row of `later` has its id. What has become of it?"""
        rows = [row for row in self._rows_of(old) if row in later.verdicts]
        replayed = later.findings.get(old.lasting_id)
        if replayed and replayed.standing == "not replayed":  # it only came with a baseline
            replayed = None
        carried = replace(
            old,
            id=old.lasting_id,
            state="known",
            first_seen=old.first_seen or self.run.header.started,
            seen_on=self.backends_of(old),
        )
        if replayed and replayed.state != "fixed" and not replayed.duplicate_of:
            return replace(carried, standing="still there")
        own = [row for row in rows if old.case and row[0] == old.case.id]
        for row in own or rows:
            if is_alike(old, later.verdicts[row]) and later.assignments.get(row):
                return replace(
                    carried, standing="duplicate", duplicate_of=later.assignments[row][0]
                )
        for row in own:
            fresh = [
                n
                for n in later.assignments.get(row, ())
                if n not in self.run.assignments.get(row, ())
            ]
            # Drift that remains where a graver symptom was is another, lesser bug.
            if fresh and later.findings[fresh[0]].severity in (
                Severity.WRONG,
                Severity.BROKEN,
                old.severity,
            ):
                return replace(carried, standing="symptom changed", duplicate_of=fresh[0])
        if replayed or any(later.verdicts[row].status in _SETTLED for row in own or rows):
            return replace(carried, state="fixed", standing="", script_state="")
        return replace(carried, standing="not replayed")

    def _had(self, row: Row, later: Run) -> bool:
        """Whether this run saw the same divergence in that row."""
        if not self.run.assignments.get(row) or len(later.assignments[row]) > 1:
            return False
        return not uncovered(later.verdicts[row].diffs, results_of(self.run.verdicts[row].diffs))
