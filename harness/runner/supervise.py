"""Watches a fork at work, and turns its death into a verdict."""

import contextlib
import json
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.codec import decode
from harness.errors import DISK_FULL, InputError, UnbatchableError
from harness.protocol.messages import Build, Job, Phase, Progress, to_line
from harness.protocol.names import BackendName
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Diff, Kind, Status, Verdict
from harness.runner.family import Family
from harness.runner.fork_server import Fork, last_line, signal_group
from harness.runner.slots import Request, Slots, order_for

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = 120.0
    gigabytes: float = 8.0


class _Watch:
    """Hears what a fork says about one request, and ends the fork if it exceeds a limit."""

    def __init__(self, fork: Fork, limits: Limits) -> None:
        self._fork, self._limits = fork, limits
        self._pid = 0
        self.started = time.monotonic()
        self.stopped: tuple[Kind, str, float] | None = None  # why we killed it, and when

    def news(self, request: Job) -> Iterator[Progress]:
        channel, log, pending = self._fork.channel, self._fork.log.fileno(), b""
        os.ftruncate(log, 0)  # its last words must be about this request
        os.lseek(log, 0, os.SEEK_SET)
        self._fork.is_reusable = False
        channel.sendall(to_line(request))
        while True:
            if select.select([channel], [], [], _POLL_SECONDS)[0]:
                *lines, pending = (pending + self._receive(channel)).split(b"\n")
                for news in filter(None, map(_parse, lines)):
                    if news.job != self._fork.jobs_done and news.exit_code is None:
                        continue  # a second answer to an earlier one
                    if news.pid:
                        self._pid, self._family = news.pid, Family(news.pid)
                        self.started = time.monotonic()  # it may have waited for a GPU
                    self._fork.is_reusable = news.reusable and not self.stopped
                    self._fork.has_context |= news.has_context
                    yield news
            elif self._pid:
                self._enforce_limits()

    def _receive(self, channel: socket.socket) -> bytes:
        with contextlib.suppress(ConnectionError):
            if chunk := channel.recv(1 << 20):
                return chunk
        if self._pid:  # the fork server has died, and cannot clean up after its fork
            signal_group(self._pid, signal.SIGKILL)
        raise ConnectionError("the worker's fork server has died")

    def _enforce_limits(self) -> None:
        now, limits = time.monotonic(), self._limits
        if self.stopped:
            if now > self.stopped[2] + _GRACE_SECONDS:
                signal_group(self._pid, signal.SIGKILL)
            return
        if now > self.started + limits.seconds:
            self.stopped = (Kind.TIMEOUT, f"no answer in {limits.seconds:g} s", now)
        elif self._family.resident_bytes() > limits.gigabytes * 2**30:
            self.stopped = (Kind.CRASH, f"used more than {limits.gigabytes:g} GB of memory", now)
        else:
            return
        signal_group(self._pid, signal.SIGTERM)  # lets a compiler remove its half-written output


def _parse(line: bytes) -> Progress | None:
    try:
        return decode(Progress, json.loads(line))
    except ValueError:  # cut short by the death that the next line reports
        return None


class Supervisor:
    def __init__(self, job: Job, limits: Limits, slots: Slots, *, emulated: bool) -> None:
        self._job, self._limits, self._slots = job, limits, slots
        case = job.case
        self._blank = Verdict(
            case.id,
            case.name,
            job.backend,
            Status.HARNESS_ERROR,
            emulated=emulated,
            traits=case.traits,
        )
        self._phase: Phase = ""
        self._guarding: Progress | None = None
        self._extra_call: int | None = None

    def run(self, fork: Fork) -> Verdict:
        """Raises UnbatchableError if a batched job has to run alone."""
        watch, building = _Watch(fork, self._limits), 0.0
        stream = watch.news(self._job)
        for news in stream:
            if news.waits_for:
                building += self._build(news.waits_for, fork, watch, stream)
            if news.turn is not None and self._job.asks_for:
                watch.started = time.monotonic()  # each of an op file's samples has the whole limit
            self._phase = news.phase or self._phase
            self._guarding = news if news.so_far else self._guarding
            self._blank = replace(self._blank, traits=news.traits or self._blank.traits)
            if news.unbatchable:
                raise UnbatchableError
            if news.verdict or news.bad_input or news.exit_code is not None:
                break
            self._extra_call = news.turn
        if news.bad_input and not self._job.case.is_data:
            raise InputError(news.bad_input)
        if self._job.batched and fork.jobs_done and not (news.verdict or watch.stopped):
            if self._phase != "backend" and not self._guarding:  # then nothing would confirm it
                raise UnbatchableError  # an earlier case may have corrupted the process
        fork.jobs_done += 1
        verdict = news.verdict or self._explain(news, watch.stopped, last_line(fork.log))
        seconds = round(time.monotonic() - watch.started + building, 3)
        return replace(verdict, seconds=seconds, batched=self._job.batched)

    def _build(self, wanted: Build, fork: Fork, watch: _Watch, stream: Iterator[Progress]) -> float:
        """The job's share of the time, none of which counts towards its limit."""
        request, used = Request(wanted), time.monotonic() - watch.started
        batch = self._slots.wait(request)
        watch.started = time.monotonic()
        try:
            fork.channel.sendall(to_line(order_for(batch)))
            if batch and (next(stream).phase != "built" or watch.stopped):
                raise UnbatchableError
        except BrokenPipeError:  # it was killed while it waited, which its neighbours survive
            raise UnbatchableError from None
        finally:
            self._slots.built(batch, time.monotonic() - watch.started)
        watch.started = time.monotonic() - used
        return request.seconds

    def _explain(
        self, ending: Progress, stopped: tuple[Kind, str, float] | None, last_words: str
    ) -> Verdict:
        if ending.bad_input:
            return replace(self._blank, reason=ending.bad_input)
        kind, cause = stopped[:2] if stopped else (Kind.CRASH, _death(ending.exit_code))
        told = f"{cause} ({last_words})" if last_words and not stopped else cause
        case = self._job.case
        if DISK_FULL in last_words:
            return replace(self._blank, reason=DISK_FULL)
        if self._guarding and self._guarding.so_far:
            side, so_far = self._guarding.guarding, self._guarding.so_far
            if not side:  # as a case of its own, that call shows whose fault this is
                failed = () if self._extra_call is None else (self._extra_call,)
                notes = (*so_far.notes, f"the extra calls ended early: {cause}")
                return replace(so_far, failed_calls=failed, notes=notes)
            if ending.exit_code != -signal.SIGSEGV or stopped:
                return replace(so_far, notes=(*so_far.notes, f"not tried at guard pages: {cause}"))
            kind, fault = Kind.OUT_OF_BOUNDS, GUARD_PAGE_FAULTS[side]
            if not self._job.guard_pages:
                kind, fault = Kind.CRASH, f"{cause} when the calls are repeated"
            diffs = (Diff(kind, "the call", "a result", fault, note=fault), *so_far.diffs)
            return replace(so_far, status=Status.DIVERGED, diffs=diffs, reason="")
        if self._phase == "load" and not case.is_data:
            raise InputError(f"{case.path or case.name}: does not load: {told}")
        # A user's op that dies on dense inputs is a finding, of the backend for eager's own bugs.
        is_own_bug = case.custom_ops and BackendName.parse(self._job.backend).path == "contiguous"
        if self._phase == "reference" and not is_own_bug:
            return replace(
                self._blank, status=Status.SKIPPED, reason=f"eager itself failed: {told}"
            )
        # A backend that corrupts the heap may only die afterwards, while its results are compared.
        if self._phase in ("reference", "backend") or (self._phase == "compare" and not stopped):
            diff = Diff(kind, "the call", "a result", cause, note=told)
            return replace(self._blank, status=Status.DIVERGED, diffs=(diff,))
        return replace(self._blank, reason=f"the worker failed outside the backend: {told}")


def _death(code: int | None) -> str:
    if code is not None and -code in set(signal.Signals):
        return f"killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"
