"""Runs jobs, a few at a time, in forks of their backend's fork server."""

import concurrent.futures as futures
import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Literal, TypeVar

import psutil

from harness.errors import OUT_OF_DEVICE_MEMORY, InputError, UnavailableError, UnbatchableError
from harness.ir.case import FileCase
from harness.protocol.messages import Availability, Job, Preload
from harness.protocol.names import BackendName
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Kind, Status, Verdict
from harness.runner.cache import tidy_cache
from harness.runner.fork_server import ForkServer, Start
from harness.runner.launch import Interpreters, script_environment
from harness.runner.scripts import run_script
from harness.runner.slots import Slots
from harness.runner.supervise import Limits, Supervisor
from harness.runner.zygotes import Zygotes

T = TypeVar("T")
R = TypeVar("R")
# A fork's first case costs several times what a later one does, because it copies the pages that
# it touches. "fresh": a process of its own. "clean": one that is dropped after a divergence, which
# may have corrupted it. "any": one that is kept even then, for trials that get confirmed later.
# Code always gets a fresh one, but for "warm", which is as "clean".
Isolation = Literal["fresh", "clean", "any", "warm"]
_MOST_WAITING = 16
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
        self.width = jobs + min(_MOST_WAITING, spare)  # how many jobs are best under way at once
        self.interpreters = Interpreters(python)
        self.preload = preload or Preload()
        self._zygotes = Zygotes(self.preload)
        self._start = start or self._zygotes.start
        self._slots = Slots(jobs)
        self._lock = threading.Lock()
        self._servers: dict[str, ForkServer] = {}
        self._closed = False

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            servers, self._servers = list(self._servers.values()), {}
        for server in servers:
            server.close()
        self._zygotes.close()

    def availability(self, backend: str) -> Availability:
        """Starts the backend if need be, and waits until it is warm."""
        found = self._server(backend).availability()
        if found.misnamed:
            raise InputError(found.missing)
        return found

    def located(self, backend: str) -> str:
        """As `Availability.located`, but it starts no backend that cannot pick a device."""
        registration = BackendName.parse(backend).registration
        may_pick = registration.picks_device and registration.shares_device
        return self.availability(backend).located if may_pick else backend

    def execute(self, job: Job, isolation: Isolation = "clean") -> Verdict:
        """The verdict, whatever happens to the process. Raises InputError for a bad case file."""
        try:
            return self._controlled(replace(job, batched=self.batches(job)), isolation)
        except UnbatchableError:
            return self._controlled(replace(job, batched=False), "fresh")

    def _controlled(self, job: Job, isolation: Isolation) -> Verdict:
        verdict = self._execute(job, isolation)
        if verdict.reason.startswith(OUT_OF_DEVICE_MEMORY):  # another process may have had it
            verdict = self._execute(job, "fresh")
        if verdict.worst and verdict.worst.actual in GUARD_PAGE_FAULTS.values():
            control = self._execute(replace(job, guard_pages=False, extra_calls=False), "fresh")
            if any(diff.kind == Kind.CRASH for diff in control.diffs):
                return control  # the guard page was not what stopped it
        return verdict

    def _execute(self, job: Job, isolation: Isolation) -> Verdict:
        blank = Verdict(job.case.id, job.case.name, job.backend, Status.SKIPPED)
        if not (job.case.is_data or isolation == "warm") or job.switch or job.artifacts:
            isolation = "fresh"  # these leave their traces in the process
        for _ in range(
            2
        ):  # a fork server can be killed from outside, as by the out-of-memory killer
            found = self.availability(job.backend)
            if found.missing:
                return replace(blank, reason=found.missing)
            server = self._server(job.backend)
            try:
                with self._slots.taken():
                    supervisor = Supervisor(job, self.limits, self._slots, emulated=found.emulated)
                    return _run(supervisor, server, isolation)
            except (OSError, ValueError):
                self._discard(job.backend, server)
        reason = "the worker's fork server died twice on this case"
        return replace(blank, status=Status.HARNESS_ERROR, reason=reason)

    def verdict(self, job: Job, isolation: Isolation = "clean") -> Verdict:
        """As `execute`, for a case that has loaded before. If it does not now, that costs one row."""
        try:
            return self.execute(job, isolation)
        except InputError as error:
            return Verdict(
                job.case.id, job.case.name, job.backend, Status.HARNESS_ERROR, reason=str(error)
            )

    def verdicts(self, jobs: Iterable[Job]) -> Iterator[Verdict]:
        """As they come. More are under way than there are cores, since some wait for a build."""

        def verdict(job: Job) -> Verdict:
            return self.verdict(job, "any" if self.batches(job) else "clean")

        return self.each(verdict, jobs, self.width)

    @property
    def busy(self) -> int:
        """The jobs that are under way."""
        return self._slots.holders

    def batches(self, job: Job) -> bool:
        return job.batched and self.availability(job.backend).batches

    def loaded(self, case: FileCase, backend: str) -> FileCase:
        """`case` with the layouts of its own tensors."""
        job = Job(case.as_written, backend, details=True, stop_after="load")
        return replace(case, inputs=self.execute(job).inputs)

    def run_script(self, source: str, backend: str, cached: bool = False) -> tuple[int, str]:
        """Its exit status, negative for a signal, and its output.

        `cached` turns the graph caches on, at the cost of building its kernels afresh.
        """
        python = self.interpreters.of(backend)
        with tempfile.TemporaryDirectory() as empty:
            environment = script_environment(python, self.availability(backend), empty * cached)
            return run_script(source, python, environment, self.limits)

    def keep_only(self, backends: Collection[str]) -> None:
        """Give back the memory of every other backend's processes. No job may be running."""
        for backend in self._servers.keys() - set(backends):
            self.stop(backend)

    def stop(self, backend: str) -> None:
        if server := self._servers.get(backend):
            self._discard(backend, server)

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

    def _server(self, backend: str) -> ForkServer:
        tidy_cache()
        with self._lock:
            if self._closed:
                raise UnavailableError("the workers have been stopped")
            if backend not in self._servers:
                self._servers[backend] = ForkServer(
                    self.interpreters.of(backend), backend, self._start
                )
            return self._servers[backend]

    def _discard(self, backend: str, server: ForkServer) -> None:
        with self._lock:
            if self._servers.get(backend) is not server:
                return
            del self._servers[backend]
        with contextlib.suppress(OSError):
            server.close()


def _run(supervisor: Supervisor, server: ForkServer, isolation: Isolation) -> Verdict:
    with server.borrow(fresh=isolation == "fresh") as fork:
        verdict = supervisor.run(fork)
        trusted = {"fresh": False, "any": True}.get(isolation, not verdict.diffs)
        fork.is_reusable &= trusted and verdict.status != Status.HARNESS_ERROR
        return verdict
