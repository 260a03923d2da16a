"""A run as pandas tables."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from harness.ir.features import FEATURES, features_in
from harness.ir.layouts.registry import LAYOUTS
from harness.ops.op import base_label
from harness.ops.registry import catalogue
from harness.protocol.names import DEFAULT_BACKENDS
from harness.protocol.verdict import Status, Verdict, backend_label
from harness.report.changed import reach_rows
from harness.report.support import support_rows
from harness.store.finding import Finding
from harness.store.run import Run

_RESULTS = (
    "case_id case backend status severity kinds detail emulated finding traits ops seed index "
    "seconds batched features"
)
_MOST_OPS = 20
_FINDINGS = "finding state severity backend stage kinds cases repro emulated location explanation repro_state upstream"
_FIELDS = "case_id case backend emulated call field kind severity expected actual note"


def _table(columns: str, rows: Iterator[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=columns.split())


def ordered_verdicts(run: Run) -> list[Verdict]:
    """In the order of the plan, whichever worker was first."""

    def place(verdict: Verdict) -> tuple[int, str, int, str, int]:
        entry = run.entries[verdict.case_id]
        index = -1 if entry.index is None else entry.index
        varied = entry.case != entry.case.as_written
        return index, verdict.case, varied, verdict.case_id, backends.get(verdict.backend, 0)

    backends = {
        name: number for number, name in enumerate(run.header.options.backends or DEFAULT_BACKENDS)
    }
    return sorted(run.verdicts.values(), key=place)


def results(run: Run) -> pd.DataFrame:
    features = {name: "+".join(features_in(entry.case)) for name, entry in run.entries.items()}

    def row(verdict: Verdict) -> tuple[Any, ...]:
        entry = run.entries[verdict.case_id]
        names = run.assignments.get((verdict.case_id, verdict.backend), ())
        return (
            *(verdict.case_id, verdict.case, verdict.backend, str(verdict.status)),
            *(str(verdict.severity or ""), verdict.kinds, verdict.detail, verdict.emulated),
            *("+".join(names), "+".join(verdict.traits), "+".join(dict.fromkeys(entry.case.ops))),
            *("" if number is None else str(number) for number in (entry.seed, entry.index)),
            *(verdict.seconds, verdict.batched, features[verdict.case_id]),
        )

    return _table(_RESULTS, map(row, ordered_verdicts(run)))


def script_path(finding: Finding) -> str:
    return f"repros/{finding.id}.py" if finding.script and finding.diff else ""


def backends_of(run: Run, rows: list[tuple[str, str]], finding: Finding) -> list[str]:
    seen = {backend for _, backend in rows} or set(finding.seen_on)
    return [name for name in run.backends if name in seen] or [finding.stage]


class Reach(NamedTuple):
    """What a finding affects, its duplicates included."""

    backends: list[str]
    stages: list[str]
    ops: list[str]


def reach(run: Run) -> dict[str, Reach]:
    rows = run.rows_by_finding()
    members = {f.id: [f, *run.duplicates_of(f.id)] for f in run.listed_findings()}
    return {
        name: Reach(
            backends_of(run, rows[name], found[0]),
            list(dict.fromkeys(f.stage for f in found)),
            list(dict.fromkeys(op for f in found if f.case for op in f.case.ops)),
        )
        for name, found in members.items()
    }


def findings(run: Run) -> pd.DataFrame:
    rows, reached = run.rows_by_finding(), reach(run)

    def row(f: Finding) -> tuple[Any, ...]:
        backends, stages, ops = reached[f.id]
        backend = f.stage if f.stage in backends else backends[0]
        cases = len({case_id for case_id, _ in rows[f.id]})
        head = (f.id, f.state, str(f.severity), backend, f.stage, f.kinds, cases, script_path(f))
        return (
            *head,
            f.emulated,
            f.location,
            f.explanation,
            f.script_state,
            f.upstream,
            "+".join(backends),
            f.standing,
            f.first_seen or run.header.started,
            *(f.title, "+".join(stages), "+".join(ops), f.duplicate_of),
        )

    more = "seen_on standing first_seen title stages ops now"
    return _table(f"{_FINDINGS} {more}", map(row, run.listed_findings()))


def fields(run: Run) -> pd.DataFrame:
    """One row for each field in which a backend differs from eager."""
    rows = (
        (
            *(v.case_id, v.case, v.backend, v.emulated, d.call, d.field),
            *(str(d.kind), str(d.severity), d.expected, d.actual, d.note),
        )
        for v in ordered_verdicts(run)
        for d in v.diffs
    )
    return _table(_FIELDS, rows)


def _labelled(results: pd.DataFrame) -> pd.DataFrame:
    labels = [backend_label(*pair) for pair in zip(results.backend, results.emulated, strict=True)]
    return results.assign(backend=pd.Series(labels, dtype=str))


def _spread(results: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each of the names that `column` joins with a plus."""
    parts = pd.Series(
        [text.split("+") for text in results[column]], index=results.index, dtype=object
    )
    spread = results.assign(**{column: parts}).explode(column)
    return spread[spread[column] != ""]


def by_status(results: pd.DataFrame) -> pd.DataFrame:
    labelled = _labelled(results)
    counts = pd.DataFrame({str(status): labelled.status == str(status) for status in Status})
    table = counts.groupby(labelled.backend, sort=False).sum().astype(int)
    table.insert(0, "executed", table[["match", "diverged", "flaky"]].sum(axis=1))
    return table.rename_axis("backend").reset_index()


def _counted(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    flags = rows.assign(
        executed=rows.status.isin(["match", "diverged", "flaky"]),
        diverged=rows.status == "diverged",
    )
    return flags.groupby(keys, sort=False)[["executed", "diverged"]].sum().astype(int).reset_index()


def by_layout(results: pd.DataFrame) -> pd.DataFrame:
    return _by_name(results.rename(columns={"traits": "layout"}), "layout", LAYOUTS)


def by_feature(results: pd.DataFrame) -> pd.DataFrame:
    return _by_name(results.rename(columns={"features": "feature"}), "feature", FEATURES)


def _by_name(results: pd.DataFrame, column: str, names: Iterable[str]) -> pd.DataFrame:
    rows = _spread(_labelled(results)[["backend", "status", column]], column)
    order = {name: number for number, name in enumerate(names)}
    table = _counted(rows, ["backend", column])
    return table.sort_values(column, key=lambda found: found.map(order), kind="stable")


def coverage(results: pd.DataFrame) -> pd.DataFrame:
    """Op against layout for each backend, with an op's in-place and out= forms counted as the op."""
    rows = _labelled(results[results.status.isin(["match", "diverged", "flaky"])].reset_index())
    executed: Counter[tuple[str, ...]] = Counter()
    diverged: Counter[tuple[str, ...]] = Counter()
    # Spreading the table would take fifteen times its memory.
    for backend, status, ops, traits in zip(
        rows.backend, rows.status, rows.ops, rows.traits, strict=True
    ):
        names = {base_label(op) for op in ops.split("+") if op}
        cells = list(itertools.product([backend], names, filter(None, traits.split("+"))))
        executed.update(cells)
        diverged.update(cells if status == "diverged" else ())
    counts = ((*cell, executed[cell], diverged[cell]) for cell in sorted(executed))
    return _table("backend op layout executed diverged", counts)


def untested_ops(coverage: pd.DataFrame) -> list[str]:
    """The catalogued ops that no backend executed."""
    tested = set(coverage.op)
    return [name for name in catalogue() if name not in tested]


def by_kind(results: pd.DataFrame) -> pd.DataFrame:
    rows = _spread(_labelled(results[results.status == "diverged"].reset_index()), "kinds")
    return (
        rows.rename(columns={"kinds": "kind"})
        .groupby(["backend", "kind"])
        .size()
        .reset_index(name="diverged")
    )


def of_own_code(run: Run) -> dict[str, pd.DataFrame]:
    """Those that the run has: `support` for a user's backend, and `changed` for a patch."""
    frames = {
        "support": _table("backend by name cases executed refused diverged", support_rows(run)),
        "changed": _table("function cases diverged", iter(reach_rows(run))),
    }
    return {name: frame for name, frame in frames.items() if len(frame)}


def abridged(run: Run) -> dict[str, pd.DataFrame]:
    """The same by their headings. Of the ops, only those that were refused most are left."""
    frames, found = of_own_code(run), {}
    if (support := frames.get("support")) is not None:
        ops = support[(support.by == "op") & (support.refused > 0)].nlargest(_MOST_OPS, "refused")
        found["Support"] = pd.concat([ops, support[support.by.isin(["dtype", "layout"])]])
    return found | ({"Changed functions": frames["changed"]} if "changed" in frames else {})


def skips(run: Run) -> pd.DataFrame:
    """The reasons for skipping, cut where they start to be about one case."""
    rows = (
        (v.label, v.reason.split(" (")[0][:110])
        for v in ordered_verdicts(run)
        if v.status == Status.SKIPPED
    )
    table = (
        _table("backend reason", rows)
        .groupby(["backend", "reason"])
        .size()
        .reset_index(name="rows")
    )
    return table.sort_values("rows", ascending=False, kind="stable")
