"""A pytest session's state: the workers of each process, and the controller's run folder."""

import functools
import json
import time
from collections.abc import Generator
from pathlib import Path

import pytest

from harness.codec import decode, encode
from harness.errors import InputError
from harness.protocol.names import parse_backends
from harness.pytest_plugin.adapter import PytestAdapter
from harness.report import summary
from harness.runner.launch import find_interpreter
from harness.runner.trust import vouch_for
from harness.store.folder import Store, load_run, new_run, require_unused
from harness.store.known import known_for
from harness.store.options import CaseOptions, FindingOptions, Options, WorkerOptions
from harness.store.outcome import is_required, obstacles
from harness.store.records import Ending, Record
from harness.store.run import Run
from harness.text import printable

RECORDS = pytest.StashKey[list[Record]]()
_STATE = pytest.StashKey["State"]()
_ATTRIBUTE = "stridediff_records"  # xdist carries a report's attributes to the controller


def configure(config: pytest.Config) -> None:
    option = config.option
    known = "" if option.stridediff_no_known else option.stridediff_known
    if option.stridediff_timeout <= 0 or (option.stridediff_cases or 0) < 0:
        raise InputError("--stridediff-timeout and --stridediff-cases cannot be negative")
    names, good = option.stridediff_backend, option.stridediff_against
    options = Options(
        parse_backends(",".join(names)) if names else (),
        CaseOptions(seed=option.stridediff_seed or 0, cases=option.stridediff_cases),
        workers=WorkerOptions(timeout=option.stridediff_timeout),
        findings=FindingOptions(
            str(config.invocation_params.dir / known) if known else known,
            triage=False,
            fail_on_drift=option.stridediff_fail_on is not None,
            against=None if good is None else find_interpreter(good, "--stridediff-against"),
        ),
    )
    config.stash[_STATE] = state = State(options, has_folder=bool(option.stridediff_out))
    config.pluginmanager.register(state)
    if not hasattr(config, "workerinput"):
        out = (
            config.invocation_params.dir / option.stridediff_out if option.stridediff_out else None
        )
        if known:
            known_for(options.findings.known)
        if out:
            require_unused(out)
        config.pluginmanager.register(Controller(options, out))


def state_of(config: pytest.Config) -> "State":
    return config.stash[_STATE]


class State:
    """In every process that runs tests."""

    def __init__(self, options: Options, *, has_folder: bool) -> None:
        self.options, self._has_folder = options, has_folder

    @functools.cached_property
    def adapter(self) -> PytestAdapter:
        return PytestAdapter(self.options, has_folder=self._has_folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and RECORDS in item.stash:
            setattr(report, _ATTRIBUTE, json.dumps(encode(item.stash[RECORDS])))
            del item.stash[RECORDS]
        return report

    def pytest_unconfigure(self) -> None:
        if "adapter" in vars(self):
            self.adapter.close()


class Controller:
    """In the one process that hears of every test."""

    def __init__(self, options: Options, out: Path | None) -> None:
        self._options, self._out = options, out
        self._started = time.monotonic()
        self._store: Store | None = None
        self._run: Run = new_run(options)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for data in json.loads(vars(report).pop(_ATTRIBUTE, "[]")):
            record = decode(Record, data)
            if record.backend and record.backend.backend in self._run.backends:
                continue
            if record.finding and self._has_earlier(record):
                continue
            self._add(record)

    def _has_earlier(self, record: Record) -> bool:
        """Keeps one backend for each unreduced finding, the same whichever worker was first."""
        assert record.finding is not None
        old, new = self._run.findings.get(record.finding.id), record.finding
        if old and self._run.fails(old) != self._run.fails(new):
            return self._run.fails(old)
        return bool(old and new.state == "new" and old.stage <= new.stage)

    def _add(self, record: Record) -> None:
        if self._out and self._store is None:
            self._store = Store.create(self._out, self._run.header)
            self._run = self._store.run
        if self._store:
            vouch_for(record)
            self._store.add(record)
        else:
            self._run.apply(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._run.backends:
            return
        interrupted = session.exitstatus == pytest.ExitCode.INTERRUPTED
        self._add(Record(ending=Ending(round(time.monotonic() - self._started, 1), 0, interrupted)))
        if obstacles(self._run) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._store:
            from harness.report.folder import write_reports  # only now is pandas needed

            self._store.close()
            write_reports(load_run(self._store.folder), self._store.folder)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._run.backends:
            return
        terminalreporter.section("stridediff")
        lines = [f"Could not test: {why}." for why in obstacles(self._run)]
        lines += [
            f"{a.backend} is unavailable: {a.missing}."
            for a in self._run.backends.values()
            if a.missing and not is_required(self._options, a.backend)
        ]
        lines += [
            f"fixed: {f.id}, {f.explanation}"
            for f in self._run.listed_findings()
            if f.state == "fixed"
        ]
        lines += [*summary.properties(self._run), summary.outcome(self._run)]
        for line in (*lines, *([f"Report: {self._out / 'report.html'}"] if self._out else [])):
            terminalreporter.line(printable(line))
