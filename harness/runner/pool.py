"""Has requests answered, a few at a time, by forks of their backend's fork server."""

import concurrent.futures as futures
import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, Literal, TypeVar, cast

import psutil

from harness.errors import InputError, KilledError, UnbatchableError
from harness.ir.case import Case
from harness.protocol.messages import Availability
from harness.protocol.names import BackendName
from harness.protocol.preload import Preload
from harness.protocol.requests import Compare, Load, Request, is_batched
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Kind, Severity, Status, Verdict
from harness.runner.fork_server import ForkServer, Start
from harness.runner.launch import Interpreters, script_environment
from harness.runner.scripts import run_script
from harness.runner.servers import ForkServers
from harness.runner.slots import Slots
from harness.runner.supervise import Limits, Supervisor

T = TypeVar("T")
R = TypeVar("R")
# A fork's first case costs several times what a later one does, because it copies the pages that
# it touches. "fresh": a process of its own. "clean": one that is dropped after a failure, which
# may have corrupted it. "any": one that is kept even then, for trials that get confirmed later.
# Code always gets a fresh one, but for "warm", which is as "clean".
Isolation = Literal["fresh", "clean", "any", "warm"]
_MOST_WAITING = 16
_MOST_ATTEMPTS = 4
_BYTES_FOR_A_WAITING_JOB = 2**29  # a few times what it takes, since we are not alone


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """Any thread may use it. Closing it ends every process that it started."""

    def __init__(
        self,
        jobs: int = 1,
        limits: Limits | None = None,
        python: Sequence[str] = (),
        start: Start | None = None,
        preload: Preload | None = None,
    ) -> None:
        self.jobs, self.limits = jobs, limits or Limits()
        spare = psutil.virtual_memory().available // _BYTES_FOR_A_WAITING_JOB
        # How many requests are best under way at once.
        self.width = jobs + min(_MOST_WAITING, spare)
        self.interpreters = Interpreters(python)
        self.preload = preload or Preload()
        self._servers = ForkServers(self.interpreters, self.preload, start)
        self._slots = Slots(jobs)
        self._started: set[str] = set()  # the backends that have been available

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._servers.close()

    def availability(self, backend: str) -> Availability:
        """Starts the backend if need be, and waits until it is warm."""
        found = self._servers.of(backend).availability()
        if found.misnamed:
            raise InputError(found.missing)
        if not found.missing:
            self._started.add(backend)
        return found

    def located(self, backend: str) -> str:
        """As `Availability.located`, but it starts no backend that cannot pick a device."""
        registration = BackendName.parse(backend).registration
        may_pick = registration.picks_device and registration.shares_device
        return self.availability(backend).located if may_pick else backend

    def ask(self, request: Request[R], isolation: Isolation = "clean") -> R:
        """The reply, whatever happens to the process. Raises InputError for a bad case file."""
        try:
            if is_batched(request):
                return self._controlled(_with(request, batched=self.batches(request)), isolation)
            return self._controlled(request, isolation)
        except UnbatchableError:
            alone = _with(request, batched=False) if is_batched(request) else request
            return self._controlled(alone, "fresh")

    def ask_after(self, earlier: Sequence[Compare], request: Compare) -> Verdict:
        """In a new worker that runs `earlier` first. It is skipped if that worker does not last."""
        emulated = self.availability(request.backend).emulated
        with (
            contextlib.suppress(OSError, ValueError, InputError, KilledError, UnbatchableError),
            self._slots.taken(),
            self._servers.of(request.backend).borrow(fresh=True) as fork,
        ):
            for each in earlier:
                Supervisor(each, self.limits, self._slots, emulated=emulated).run(fork)
                if not fork.is_reusable:
                    break
            else:
                verdict = Supervisor(request, self.limits, self._slots, emulated=emulated).run(fork)
                fork.is_reusable = False
                return verdict
        return request.verdict(Status.SKIPPED)

    def ask_again(self, request: Request[R], isolation: Isolation = "clean") -> R:
        """About a case that has loaded before. If it does not now, that costs one reply."""
        try:
            return self.ask(request, isolation)
        except InputError as error:
            return request.unanswered(request.verdict(Status.HARNESS_ERROR, str(error)))

    def verdicts(
        self, requests: Iterable[Compare], isolation: Isolation = "clean"
    ) -> Iterator[Verdict]:
        """As they come. More are under way than there are cores, since some wait for a build."""

        self._servers.drop_failed_forks()  # which triage has kept for its trials
        return self.each(lambda request: self.ask_again(request, isolation), requests, self.width)

    def _controlled(self, request: Request[R], isolation: Isolation) -> R:
        reply = self._attempt(request, isolation)
        if isinstance(reply, Verdict) and reply.status == Status.HARNESS_ERROR:
            reply = self._attempt(request, "fresh")  # what the machine lacked may be there now
        if isinstance(reply, Verdict) and _is_guard_page_fault(reply):
            control = self._attempt(_with(request, guard_pages=False), "fresh")
            if isinstance(control, Verdict) and any(d.kind == Kind.CRASH for d in control.diffs):
                reply = control  # the guard page was not what stopped it
        if isinstance(reply, Verdict) and type(reply) is not request.reply:
            return request.unanswered(reply)
        return cast("R", reply)

    def _attempt(self, request: Request[R], isolation: Isolation) -> R | Verdict:
        if request.leaves_traces or (request.case.has_user_code and isolation != "warm"):
            isolation = "fresh"
        for _ in range(_MOST_ATTEMPTS):
            found = self.availability(request.backend)
            if found.missing:
                has_stopped = request.backend in self._started
                return request.verdict(
                    Status.HARNESS_ERROR if has_stopped else Status.SKIPPED, found.missing
                )
            server = self._servers.of(request.backend)
            supervisor = Supervisor(request, self.limits, self._slots, emulated=found.emulated)
            try:
                with self._slots.taken():
                    return _run(supervisor, server, isolation)
            except KilledError as death:
                cause, isolation = f"its worker was {death}, as when memory is short", "fresh"
            except (OSError, ValueError) as error:  # the out-of-memory killer may end a fork server
                cause = str(error)
                self._servers.discard(request.backend, server)
        return request.verdict(Status.HARNESS_ERROR, f"in {_MOST_ATTEMPTS} attempts, {cause}")

    @property
    def busy(self) -> int:
        """The requests that are under way."""
        return self._slots.holders

    def batches(self, request: Request[Any]) -> bool:
        return is_batched(request) and self.availability(request.backend).batches

    def loaded(self, case: Case, backend: str) -> Case:
        """`case` with the layouts of its own tensors, which only a worker knows of a file."""
        return case.with_inputs(lambda: self.ask(Load(case.as_written, backend)).calls)

    def run_script(self, source: str, backend: str, cached: bool = False) -> tuple[int, str]:
        """Its exit status, negative for a signal, and its output.

        `cached` turns the graph caches on, at the cost of building its kernels afresh.
        """
        python = self.interpreters.of(backend)
        with tempfile.TemporaryDirectory() as empty:
            environment = script_environment(
                python, self.availability(backend), empty if cached else ""
            )
            return run_script(source, python, environment, self.limits)

    def keep_only(self, backends: Collection[str]) -> None:
        """Give back the memory of every other backend's processes. No request may be under way."""
        for backend in self._servers.backends - set(backends):
            self.stop(backend)

    def stop(self, backend: str) -> None:
        self._servers.discard(backend)

    def each(self, work: Callable[[T], R], items: Iterable[T], width: int = 0) -> Iterator[R]:
        """`work(item)` on threads, as the results come. It reads only a little ahead in `items`."""
        width = width or self.jobs
        threads = futures.ThreadPoolExecutor(width)
        running: set[futures.Future[R]] = set()
        try:
            for item in items:
                running.add(threads.submit(work, item))
                if len(running) >= width:
                    done, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            yield from (future.result() for future in futures.as_completed(running))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _run(supervisor: Supervisor[R], server: ForkServer, isolation: Isolation) -> R | Verdict:
    with server.borrow(fresh=isolation == "fresh") as fork:
        reply = supervisor.run(fork)
        fork.is_reusable &= isolation != "fresh"
        if isinstance(reply, Verdict):
            has_failed = reply.severity in (Severity.WRONG, Severity.BROKEN)
            fork.has_failed |= has_failed
            is_trusted = isolation == "any" or not has_failed
            fork.is_reusable &= is_trusted and reply.status != Status.HARNESS_ERROR
        return reply


def _is_guard_page_fault(verdict: Verdict) -> bool:
    return verdict.worst is not None and verdict.worst.actual in GUARD_PAGE_FAULTS.values()


def _with(request: Request[R], **changes: Any) -> Request[R]:
    return replace(request, **changes)
