"""Watches a fork at work, and turns its death into a verdict."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from harness.codec import decode
from harness.errors import DISK_FULL, InputError, KilledError, UnbatchableError
from harness.protocol.messages import (
    Answered,
    BadInput,
    Build,
    Built,
    Entered,
    Exited,
    Failed,
    LastWord,
    News,
    Phase,
    Repeating,
    Started,
    Trying,
    Unbatchable,
    from_line,
    to_line,
)
from harness.protocol.names import BackendName
from harness.protocol.requests import Comparison, ReadSamples, Request, is_batched
from harness.protocol.verdict import EAGER_FAILED, GUARD_PAGE_FAULTS, Diff, Kind, Status, Verdict
from harness.runner.family import Family
from harness.runner.fork_server import Fork, last_line, signal_group
from harness.runner.slots import Slots, Waiting, order_for

R = TypeVar("R")
Stop = tuple[Kind, str, float]  # why we killed a fork, and when
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_MOST_EARLIER = 50
# No bug sends these. The first is the kernel's when memory is short.
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ)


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
        self.stopped: Stop | None = None

    def news(self, request: Request[Any]) -> Iterator[News]:
        channel, log, pending = self._fork.channel, self._fork.log.fileno(), b""
        os.ftruncate(log, 0)  # its last words must be about this request
        os.lseek(log, 0, os.SEEK_SET)
        self._fork.is_reusable = False
        channel.sendall(to_line(request))
        while True:
            if select.select([channel], [], [], _POLL_SECONDS)[0]:
                *lines, pending = (pending + self._receive(channel)).split(b"\n")
                for number, news in filter(None, map(_parse, lines)):
                    # Anything else is a second answer to an earlier request.
                    if number == self._fork.answered or isinstance(news, Exited):
                        self._note(news)
                        yield news
            elif self._pid:
                self._enforce_limits()

    def _note(self, news: News) -> None:
        if isinstance(news, Started):
            self._pid, self._family = news.pid, Family(news.pid)
            self.started = time.monotonic()  # it may have waited for a GPU
        if isinstance(news, Answered | Failed):
            self._fork.is_reusable = news.is_reusable and not self.stopped
            self._fork.has_context |= news.has_context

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


def _parse(line: bytes) -> tuple[int, News] | None:
    try:
        return from_line(line)
    except ValueError:  # cut short by the death that the next line reports
        return None


class Supervisor(Generic[R]):
    def __init__(
        self, request: Request[R], limits: Limits, slots: Slots, *, emulated: bool
    ) -> None:
        self._request, self._limits, self._slots = request, limits, slots
        blank = request.verdict(Status.HARNESS_ERROR)
        self._blank = replace(blank, emulated=emulated, traits=request.case.traits)
        self._phase: Phase = ""
        self._repeating: Repeating | None = None
        self._extra_call: int | None = None
        self._building = 0.0  # seconds

    def run(self, fork: Fork) -> R | Verdict:
        """The reply, or a verdict on why there is none.

        Raises UnbatchableError if the case has to run alone, and KilledError.
        """
        watch, batched = _Watch(fork, self._limits), is_batched(self._request)
        last = self._follow(fork, watch)
        if isinstance(last, Unbatchable):
            raise UnbatchableError
        if isinstance(last, BadInput) and self._request.case.has_user_code:
            raise InputError(last.message)
        has_died = isinstance(last, BadInput | Exited) and not watch.stopped
        if has_died and isinstance(last, Exited) and -last.code in FROM_OUTSIDE:
            raise KilledError(_death(last.code))
        if has_died and fork.answered and self._phase not in ("backend", "compare"):
            raise UnbatchableError  # an earlier case may have corrupted the process
        fork.answered += 1
        reply: R | Verdict
        match last:
            case Answered():
                reply = cast("R", decode(self._request.reply, last.reply))
            case Failed():
                reply = last.verdict
            case BadInput():
                reply = replace(self._blank, reason=last.message)
            case Exited():
                reply = self._explain(last.code, watch.stopped, last_line(fork.log))
        if not isinstance(reply, Verdict):
            return reply
        seconds = round(time.monotonic() - watch.started + self._building, 3)
        reply = replace(reply, earlier=tuple(fork.cases[-_MOST_EARLIER:]) if reply.diffs else ())
        fork.cases.append(reply.case_id)
        return replace(reply, backend=self._request.backend, seconds=seconds, batched=batched)

    def _follow(self, fork: Fork, watch: _Watch) -> LastWord:
        stream = watch.news(self._request)
        while not isinstance(news := next(stream), LastWord):
            self._extra_call = None
            match news:
                case Build():
                    self._building += self._build(news, fork, watch, stream)
                case Entered(phase, traits):
                    self._phase = phase
                    self._blank = replace(self._blank, traits=traits or self._blank.traits)
                case Repeating():
                    self._repeating = news
                case Trying() if isinstance(self._request, ReadSamples):
                    watch.started = time.monotonic()  # each sample has the whole limit
                case Trying(number):
                    self._extra_call = number
        return news

    def _build(self, wanted: Build, fork: Fork, watch: _Watch, stream: Iterator[News]) -> float:
        """The case's share of the time, none of which counts towards its limit."""
        waiting, used = Waiting(wanted), time.monotonic() - watch.started
        batch = self._slots.wait(waiting)
        watch.started = time.monotonic()
        try:
            fork.channel.sendall(to_line(order_for(batch)))
            if batch and (not isinstance(next(stream), Built) or watch.stopped):
                raise UnbatchableError
        except BrokenPipeError:  # it was killed while it waited, which its neighbours survive
            raise UnbatchableError from None
        finally:
            self._slots.built(batch, time.monotonic() - watch.started)
        watch.started = time.monotonic() - used
        return waiting.seconds

    def _explain(self, code: int, stopped: Stop | None, last_words: str) -> Verdict:
        kind, cause = stopped[:2] if stopped else (Kind.CRASH, _death(code))
        told = f"{cause} ({last_words})" if last_words and not stopped else cause
        case = self._request.case
        if DISK_FULL in last_words:
            return replace(self._blank, reason=DISK_FULL)
        if self._repeating:
            return self._explain_repeat(self._repeating, cause, 0 if stopped else code)
        if self._phase == "load" and case.has_user_code:
            raise InputError(f"{case.path or case.name}: does not load: {told}")
        # A user's op that dies on dense inputs is a finding, of the backend for eager's own bugs.
        path = BackendName.parse(self._request.backend).path
        if self._phase == "reference" and not (case.custom_ops and path == "contiguous"):
            return replace(self._blank, status=Status.SKIPPED, reason=f"{EAGER_FAILED}{told}")
        # A backend that corrupts the heap may only die afterwards, while its results are compared.
        if self._phase in ("reference", "backend") or (self._phase == "compare" and not stopped):
            diff = Diff(kind, "the call", "a result", cause, note=told)
            return replace(self._blank, status=Status.DIVERGED, diffs=(diff,))
        return replace(self._blank, reason=f"the worker failed outside the backend: {told}")

    def _explain_repeat(self, repeating: Repeating, cause: str, code: int) -> Verdict:
        side, so_far = repeating.guarded_side, repeating.so_far
        if not side:  # as a case of its own, that call shows whose fault this is
            failed = () if self._extra_call is None else (self._extra_call,)
            notes = (*so_far.notes, f"the extra calls ended early: {cause}")
            crash = Diff(Kind.CRASH, "the call", "a result", cause, note=cause)
            diffs: tuple[Diff, ...] = (crash,) if failed and code else ()
            return replace(so_far, failed_calls=failed, failed_diffs=diffs, notes=notes)
        if code >= 0:
            return replace(so_far, notes=(*so_far.notes, f"not tried at guard pages: {cause}"))
        kind, fault = Kind.OUT_OF_BOUNDS, GUARD_PAGE_FAULTS[side]
        is_control = isinstance(self._request, Comparison) and not self._request.guard_pages
        if is_control or code != -signal.SIGSEGV:
            kind, fault = Kind.CRASH, f"{cause} when the calls are repeated"
        diffs = (Diff(kind, "the call", "a result", fault, note=fault), *so_far.diffs)
        return replace(so_far, status=Status.DIVERGED, diffs=diffs, reason="")


def _death(code: int) -> str:
    if -code in set(signal.Signals):
        return f"killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"
