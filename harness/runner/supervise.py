"""Watches one job's process, and turns its death into that job's verdict."""

import contextlib
import json
import os
import select
import signal
import socket
import time
from dataclasses import dataclass, replace

import psutil

from harness.model.case import FileCase, GeneratedCase
from harness.model.codec import decode
from harness.model.errors import InputError
from harness.model.messages import Job, Phase, Progress, to_line
from harness.model.verdict import Diff, Kind, Status, Verdict
from harness.runner.template import Fork, last_line, signal_group

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = 120.0
    gigabytes: float = 8.0


class Supervisor:
    def __init__(self, job: Job, limits: Limits, *, emulated: bool) -> None:
        self._job, self._limits = job, limits
        case = job.case
        traits = case.traits if isinstance(case, GeneratedCase) else ()
        self._blank = Verdict(
            case.id, case.name, job.backend, Status.HARNESS_ERROR, emulated=emulated, traits=traits
        )
        self._phase: Phase = ""
        self._pid = 0
        self._stopped: tuple[Kind, str, float] | None = None  # why we killed it, and when

    def run(self, fork: Fork) -> Verdict:
        self._started = time.monotonic()
        os.ftruncate(fork.log.fileno(), 0)  # its last words must be about this job
        os.lseek(fork.log.fileno(), 0, os.SEEK_SET)
        fork.is_reusable = False
        fork.channel.sendall(to_line(self._job))
        ending = self._listen(fork.channel)
        if ending.bad_input and isinstance(self._job.case, FileCase):
            raise InputError(ending.bad_input)
        fork.jobs_done += 1
        fork.is_reusable = ending.reusable and not self._stopped
        verdict = ending.verdict or self._explain(ending, last_line(fork.log))
        return replace(verdict, seconds=round(time.monotonic() - self._started, 3))

    def _listen(self, channel: socket.socket) -> Progress:
        pending = b""
        while True:
            if select.select([channel], [], [], _POLL_SECONDS)[0]:
                chunk = b""
                with contextlib.suppress(ConnectionError):
                    chunk = channel.recv(1 << 20)
                if not chunk:  # the template has died, and cannot clean up after its fork
                    if self._pid:
                        signal_group(self._pid, signal.SIGKILL)
                    raise ConnectionError("the worker's template process has died")
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if ending := self._hear(line):
                        return ending
            elif self._pid:
                self._enforce_limits()

    def _hear(self, line: bytes) -> Progress | None:
        """Takes note of one message, and returns it if it is the last."""
        try:
            news = decode(Progress, json.loads(line))
        except ValueError:  # cut short by the death that the next line reports
            return None
        self._pid, self._phase = news.pid or self._pid, news.phase or self._phase
        self._blank = replace(self._blank, traits=news.traits or self._blank.traits)
        return news if news.verdict or news.bad_input or news.exit_code is not None else None

    def _enforce_limits(self) -> None:
        now, limits = time.monotonic(), self._limits
        if self._stopped:
            if now > self._stopped[2] + _GRACE_SECONDS:
                signal_group(self._pid, signal.SIGKILL)
            return
        if now > self._started + limits.seconds:
            self._stopped = (Kind.TIMEOUT, f"no answer in {limits.seconds:g} s", now)
        elif resident_bytes(self._pid) > limits.gigabytes * 2**30:
            self._stopped = (Kind.CRASH, f"used more than {limits.gigabytes:g} GB of memory", now)
        else:
            return
        signal_group(self._pid, signal.SIGTERM)  # lets a compiler remove its half-written output

    def _explain(self, ending: Progress, last_words: str) -> Verdict:
        if ending.bad_input:
            return replace(self._blank, reason=ending.bad_input)
        kind, cause = self._stopped[:2] if self._stopped else (Kind.CRASH, _death(ending.exit_code))
        told = f"{cause} ({last_words})" if last_words and not self._stopped else cause
        case = self._job.case
        if self._phase == "load" and isinstance(case, FileCase):
            raise InputError(f"{case.path or case.name}: does not load: {told}")
        if self._phase == "reference":
            return replace(
                self._blank, status=Status.SKIPPED, reason=f"eager itself failed: {told}"
            )
        # A backend that corrupts the heap may only die afterwards, while its results are compared.
        if self._phase == "backend" or (self._phase == "compare" and not self._stopped):
            diff = Diff(kind, "the call", "a result", cause, note=told)
            return replace(self._blank, status=Status.DIVERGED, diffs=(diff,))
        return replace(self._blank, reason=f"the worker failed outside the backend: {told}")


def _death(code: int | None) -> str:
    if code is not None and -code in set(signal.Signals):
        return f"killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"


def resident_bytes(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0
