"""How a run is getting on: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from types import TracebackType

from rich import progress
from rich.console import Console

from harness.protocol.verdict import Status, Verdict
from harness.text import printable

_LOG_SECONDS = 15


class Display:
    def __init__(self) -> None:
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[news]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=None, news="")
        self._total: int | None = None
        self._rows = self._diverged = 0
        self._news, self._closed = "", threading.Event()
        self._started = self._logged = time.monotonic()

    def __enter__(self) -> "Display":
        self._bar.start()
        threading.Thread(target=self._keep_logging, daemon=True).start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._closed.set()
        if not self._bar.disable:
            self._bar.stop()

    def stage(self, text: str, total: int | None = None) -> None:
        self._total = total
        if total:  # it counts the rows of this stage alone
            self._rows = self._diverged = 0
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(text, total=total, news="")
        self._log(text)

    def row(self, verdict: Verdict) -> None:
        self._rows += 1
        self._diverged += verdict.status == Status.DIVERGED
        self._bar.advance(self._task)
        of = f" of {self._total}" if self._total else ""
        self.say(f"{self._rows}{of} rows, {self._diverged} diverged")

    def say(self, text: str) -> None:
        self._bar.update(self._task, news=text)
        self._news = text

    def _keep_logging(self) -> None:
        """Also when there is no news, since CI servers end a job that is silent."""
        while not self._closed.wait(self._logged + _LOG_SECONDS - time.monotonic()):
            if time.monotonic() >= self._logged + _LOG_SECONDS:
                self._log(self._news)

    def _log(self, text: str) -> None:
        self._logged, self._news = time.monotonic(), text
        if self._bar.disable:
            print(
                f"[{self._logged - self._started:4.0f} s] {printable(text)}",
                file=sys.stderr,
                flush=True,
            )
