"""`--stridediff-record`: an op file from the custom ops that a library's own tests call."""

import importlib
from collections.abc import Generator
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.report.summary import count


def configure(config: pytest.Config) -> None:
    if path := config.option.stridediff_record:
        if config.getoption("numprocesses", 0):
            raise InputError("--stridediff-record needs all tests in one process; add -n 0")
        config.pluginmanager.register(_Recording(config.invocation_params.dir / path))


class _Recording:
    def __init__(self, path: Path) -> None:
        # Only this option brings torch into pytest's own process.
        self._path, self._recorder = (
            path,
            importlib.import_module("harness.api.recording").Recorder(path),
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        with self._recorder:
            return (yield)

    def pytest_sessionfinish(self) -> None:
        self._recorder.write()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        ops = count(len(self._recorder.samples), "custom op")
        terminalreporter.line(f"stridediff: recorded {ops} in {self._path}")
