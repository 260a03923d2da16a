"""Cases as pytest items, named alike on every worker."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest

from harness.campaign.conformance import REQUIREMENTS
from harness.campaign.generation import Generation
from harness.errors import InputError
from harness.protocol.names import DEFAULT_BACKENDS, stages_through
from harness.pytest_plugin import upcoming
from harness.pytest_plugin.adapter import Outcome, PytestAdapter
from harness.pytest_plugin.session import RECORDS, state_of
from harness.report.failure import repeat_command
from harness.store.case_files import (
    corpus_folder,
    may_be_case,
    read_any_case,
    read_case,
    read_cases,
    top_level_names,
)
from harness.store.known import known_for
from harness.store.options import CaseOptions, Options
from harness.store.records import Entry
from harness.text import printable

_AHEAD_IN_ALL, _LEAST_AHEAD = 32, 3  # tests that are started early, each of which takes a process


@dataclass(frozen=True, slots=True)
class Suite:
    source: Literal["conformance", "corpus", "generated"]
    cases: int | None = None
    seed: int | None = None


def is_case_file(path: Path, config: pytest.Config) -> bool:
    """Under a folder called `cases` a broken file is an error. Elsewhere it is not ours."""
    if not may_be_case(path) or path.name.endswith("_test.py"):
        return False
    inside = path.relative_to(config.rootpath) if path.is_relative_to(config.rootpath) else path
    if "cases" in inside.parts[:-1]:
        return not any(part.startswith("_") for part in inside.parts[inside.parts.index("cases") :])
    try:
        if path.suffix.lower() == ".json":
            read_any_case(path)
            return True
        names = top_level_names(read_case(path))
    except InputError:
        return False
    return "fn" in names and not names.isdisjoint({"make_inputs", "make_calls"})


class Row(pytest.Item):
    def __init__(
        self,
        *,
        backend: str,
        ask: Callable[..., Outcome],
        entry: Entry | None = None,
        **node: Any,
    ) -> None:
        super().__init__(**node)
        self.backend, self.entry, self._ask = backend, entry, ask

    def _following(self) -> list[Entry]:
        """The cases of the next tests on its backend."""
        workers = getattr(self.config, "workerinput", {}).get("workercount", 1)
        items = upcoming.after(self, max(_LEAST_AHEAD, _AHEAD_IN_ALL // workers))
        rows = itertools.takewhile(lambda x: getattr(x, "backend", "") == self.backend, items)
        return [
            row.entry for row in rows if isinstance(row, Row) and row.entry and not _is_marked(row)
        ]

    def runtest(self) -> None:
        try:
            adapter = state_of(self.config).adapter
            if self.entry:
                outcome = self._ask(adapter, following=self._following())
            else:
                outcome = self._ask(adapter)
        except InputError as error:
            outcome = Outcome("failed", str(error))
        self.stash[RECORDS] = outcome.records
        message = printable(outcome.message)
        if outcome.status == "failed":
            pytest.fail(message, pytrace=False)
        if outcome.status == "xfailed":
            pytest.xfail(message)
        if outcome.status == "skipped":
            raise pytest.skip.Exception(message, _use_item_location=True)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return excinfo.value.msg
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _is_marked(item: pytest.Item) -> bool:
    """Then it may be one that is not to run."""
    return any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())


def _rows(parent: pytest.Collector, name: str, entry: Entry) -> Iterator[Row]:
    for backend in state_of(parent.config).options.backends or DEFAULT_BACKENDS:
        again = repeat_command(entry, backend, parent.path)
        ask = functools.partial(PytestAdapter.run_row, entry=entry, backend=backend, again=again)
        yield Row.from_parent(
            parent, name=f"{name}[{backend}]", backend=backend, ask=ask, entry=entry
        )


class CaseFile(pytest.File):
    def collect(self) -> Iterator[Row]:
        try:
            case = read_any_case(self.path)
        except InputError as error:
            raise self.CollectError(str(error)) from None
        return _rows(self, case.name, Entry(case))


class SuiteCollector(pytest.Collector):
    def __init__(self, *, suite: Suite, **node: Any) -> None:
        super().__init__(**node)
        self._suite = suite

    def collect(self) -> Iterator[Row]:
        if self._suite.source == "conformance":
            backends = state_of(self.config).options.backends or DEFAULT_BACKENDS
            for backend, name in itertools.product(backends, REQUIREMENTS):
                ask = functools.partial(PytestAdapter.conforms, backend=backend, name=name)
                yield Row.from_parent(self, name=f"{name}[{backend}]", backend=backend, ask=ask)
            return
        if self._suite.source == "corpus":
            for case in read_cases([corpus_folder()]):
                yield from _rows(self, case.name, Entry(case))
            return
        seed, cases = (self.config.getoption(f"stridediff_{name}") for name in ("seed", "cases"))
        seed = (self._suite.seed or 0) if seed is None else seed
        options = Options(
            selection=CaseOptions(seed=seed, cases=self._suite.cases if cases is None else cases)
        )
        for entry in Generation(options).entries():
            yield from _rows(self, f"seed{seed}-{entry.index}", entry)
        yield from self._known_rows(state_of(self.config).options)

    def _known_rows(self, options: Options) -> Iterator[Row]:
        """The entries of the user's own file, so that they hear when one is fixed."""
        names = options.backends or DEFAULT_BACKENDS
        stages = {stage for name in names for stage in stages_through(name)}
        entries = {
            e.id: e.signature.stage
            for e in known_for(options.findings.known or "").findings
            if e.signature.stage in stages
        }
        for name, stage in entries.items():
            ask = functools.partial(PytestAdapter.replay, name=name)
            yield Row.from_parent(self, name=f"known-{name}[{stage}]", backend=stage, ask=ask)


def group_by_backend(items: list[pytest.Item]) -> None:
    """A worker then warms up each backend once. Other tests keep their places."""
    rows = [item for item in items if isinstance(item, Row)]
    order = list(dict.fromkeys(row.backend for row in rows))
    grouped = iter(sorted(rows, key=lambda row: order.index(row.backend)))
    items[:] = [next(grouped) if isinstance(item, Row) else item for item in items]
