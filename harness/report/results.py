"""The rows of `results.csv`, and what the other tables count of them."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from harness.ir.layouts.registry import LAYOUTS
from harness.ir.properties.registry import FEATURES, features_in
from harness.ops.op import base_label
from harness.protocol.names import DEFAULT_BACKENDS
from harness.protocol.verdict import EXECUTED, Verdict, backend_label
from harness.store.records import Entry
from harness.store.run import Run
from harness.store.spilling import IN_MEMORY, SpillingSorted, chunks
from harness.text import printable

_KEYS = {"layout": "layout", "feature": "feature", "op": "op layout", "kind": "kind"}


class Result(NamedTuple):
    case_id: str
    case: str
    backend: str
    status: str
    severity: str
    kinds: str
    detail: str
    emulated: bool
    finding: str
    traits: str
    ops: str
    seed: str
    index: str  # type: ignore[assignment]
    seconds: float
    batched: bool
    features: str
    calls: int
    extra_call: str

    @property
    def label(self) -> str:
        return backend_label(self.backend, self.emulated)


def backend_order(run: Run) -> list[str]:
    """Those that have rows, as they were asked for."""
    rows = run.rows_by_backend()
    names = (*(run.header.options.backends or DEFAULT_BACKENDS), *sorted(rows))
    return [name for name in dict.fromkeys(names) if name in rows]


def place(verdict: Verdict, entry: Entry, backends: list[str]) -> tuple[Any, ...]:
    """In the order of the plan, whichever worker was first."""
    index = -1 if entry.index is None else entry.index
    varied = entry.case != entry.case.as_written
    return index, verdict.case, varied, verdict.case_id, backends.index(verdict.backend)


class Results:
    """However long the run, it holds only a part of the rows in memory."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._placed = SpillingSorted(self._rows(), lambda pair: pair[0])

    def __iter__(self) -> Iterator[Result]:
        return (row for _, row in self._placed)

    def frames(self) -> Iterator[pd.DataFrame]:
        """At least one."""
        parts = chunks(self, IN_MEMORY)
        for part in itertools.chain([next(parts, [])], parts):
            yield pd.DataFrame(list(map(printable_cells, part)), columns=Result._fields)

    def _rows(self) -> Iterator[tuple[tuple[Any, ...], Result]]:
        run, backends = self._run, backend_order(self._run)

        @functools.lru_cache(100)
        def about(case_id: str) -> tuple[Entry, str, str]:
            entry = run.entries[case_id]
            return entry, "+".join(dict.fromkeys(entry.case.ops)), "+".join(features_in(entry.case))

        for row, v in run.verdicts.items():
            entry, ops, features = about(v.case_id)
            result = Result(
                *(v.case_id, v.case, v.backend, str(v.status), str(v.severity or ""), v.kinds),
                detail=v.detail,
                emulated=v.emulated,
                finding="+".join(run.assignments.get(row, ())),
                traits="+".join(v.traits),
                ops=ops,
                seed="" if entry.seed is None else str(entry.seed),
                index="" if entry.index is None else str(entry.index),
                seconds=v.seconds,
                batched=v.batched,
                features=features,
                calls=v.calls,
                extra_call=entry.extra_call or "",
            )
            yield place(v, entry, backends), result


class Counts:
    """Of the rows that were executed. Each table names a backend by its label."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.ops: set[str] = set()
        self._executed: dict[str, Counter[tuple[str, ...]]] = {name: Counter() for name in _KEYS}
        self._diverged: dict[str, Counter[tuple[str, ...]]] = {name: Counter() for name in _KEYS}
        for row in (row for row in results if row.status in EXECUTED):
            backend, layouts = [row.label], _names(row.traits)
            ops = list(set(map(base_label, _names(row.ops))))  # with their in-place and out= forms
            self.ops.update(ops)
            parts = {"layout": [layouts], "feature": [_names(row.features)], "op": [ops, layouts]}
            for name, columns in (parts | {"kind": [_names(row.kinds)]}).items():
                cells = list(itertools.product(backend, *columns))
                self._executed[name].update(cells)
                self._diverged[name].update(cells if row.kinds else ())

    def _table(self, name: str, order: Iterable[str] = ()) -> pd.DataFrame:
        executed, diverged, ranks = self._executed[name], self._diverged[name], list(order)
        cells = sorted(executed, key=lambda c: ranks.index(c[1]) if c[1] in ranks else len(ranks))
        rows = (
            (*cell, executed[cell], diverged[cell]) for cell in (cells if ranks else sorted(cells))
        )
        return table(f"backend {_KEYS[name]} executed diverged", rows)

    @functools.cached_property
    def by_layout(self) -> pd.DataFrame:
        return self._table("layout", LAYOUTS)

    @functools.cached_property
    def by_feature(self) -> pd.DataFrame:
        return self._table("feature", FEATURES)

    @functools.cached_property
    def coverage(self) -> pd.DataFrame:
        return self._table("op")

    @functools.cached_property
    def by_kind(self) -> pd.DataFrame:
        counts = sorted(self._diverged["kind"].items())
        return table("backend kind diverged", ((*cell, count) for cell, count in counts))


def _names(joined: str) -> list[str]:
    return joined.split("+") if joined else []


def printable_cells(row: Iterable[Any]) -> list[Any]:
    return [printable(cell) if isinstance(cell, str) else cell for cell in row]


def table(columns: str, rows: Iterable[Iterable[Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(map(printable_cells, rows)), columns=columns.split())
