"""The life of one fork: read a job, examine it, answer, and wait for another."""

import contextlib
import faulthandler
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace

import torch

from harness.backends.base import Backend
from harness.backends.devices import is_gpu_open
from harness.codec import decode
from harness.errors import InputError, SkipError, UnbatchableError
from harness.ops.samples import CustomSample
from harness.oracle.loading import describe_error
from harness.oracle.operators import ShadowRunError
from harness.oracle.preloaded import OP_FILES
from harness.protocol.messages import Build, Job, Progress, to_line
from harness.protocol.verdict import Status, Verdict
from harness.worker.device_memory import holds_too_much, reserve
from harness.worker.executor import Executor
from harness.worker.graphs import captured_cases
from harness.worker.leftovers import has_leftovers
from harness.worker.machine_faults import machine_fault
from harness.worker.op_samples import samples_in
from harness.worker.op_variations import variations
from harness.worker.startup import open_backend, poison_fresh_memory

_OLDEST, _NEWEST = (2, 9), (2, 16)


class _Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._pid = connection, os.getpid()
        self.job = -1
        self.lines = map(json.loads, connection.makefile("rb"))

    def announce(self, progress: Progress) -> None:
        if os.getpid() != self._pid:  # a case or a backend has forked, and both sides returned
            os._exit(0)
        self._connection.sendall(to_line(replace(progress, job=self.job)))

    def wait_for(self, wanted: Build) -> None:
        self.announce(Progress(waits_for=wanted))
        if (order := decode(Build, next(self.lines))).kernels:
            from harness.backends.kernels import build  # not every release can import it

            build(order)
            self.announce(Progress(phase="built"))


def main(name: str, descriptor: str) -> None:
    """A worker that starts afresh."""
    backend, availability = open_backend(name)
    if backend is None:
        sys.exit(availability.missing)
    serve(backend, socket.socket(fileno=int(descriptor)))
    os._exit(0)


def serve(backend: Backend, connection: socket.socket) -> None:
    connection.set_inheritable(False)
    faulthandler.enable()
    poison_fresh_memory()
    channel = _Channel(connection)
    for request in channel.lines:
        channel.job += 1
        if backend.moves_inputs:
            reserve(backend.device)
        channel.announce(Progress(pid=os.getpid()))
        job = decode(Job, request)
        if job.asks_for:
            channel.announce(_describe(job, channel.announce))
            continue
        executor = Executor(job, backend, channel.announce)
        try:
            with backend.batch(channel.wait_for) if job.batched else contextlib.nullcontext():
                ending = answer(executor)
        except UnbatchableError:
            channel.announce(Progress(unbatchable=True))
            return
        reusable = _is_reusable(backend, executor.error)
        channel.announce(replace(ending, reusable=reusable, has_context=is_gpu_open()))


def _is_reusable(backend: Backend, error: BaseException | None) -> bool:
    if not backend.is_reusable(error) or has_leftovers() or backend.device_error():
        return False
    return not (backend.moves_inputs and holds_too_much(backend.device))


def _describe(job: Job, announce: Callable[[Progress], None]) -> Progress:
    verdict = Verdict(job.case.id, job.case.name, job.backend, Status.SKIPPED)
    announce(Progress(phase="load" if job.asks_for == "samples" else "reference"))
    try:
        if job.asks_for == "graphs":
            return Progress(verdict=replace(verdict, graphs=captured_cases(job.case)))
        module = next(name for name, file in OP_FILES.items() if file.path == job.case.path)
        samples: list[CustomSample] = []
        for number, given in enumerate(samples_in(module)):
            announce(Progress(turn=number))
            samples += variations(given)
    except InputError as error:
        return Progress(bad_input=str(error))
    except SkipError as reason:
        return Progress(verdict=replace(verdict, reason=str(reason)))
    return Progress(verdict=replace(verdict, samples=tuple(samples)))


def answer(executor: Executor) -> Progress:
    try:
        return Progress(verdict=executor.run_with_extra_calls())
    except InputError as error:
        return Progress(bad_input=str(error))
    except UnbatchableError:
        raise
    except (Exception, ShadowRunError) as error:  # never a finding, and never hidden
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{describe_error(error)} ({os.path.basename(place.filename)}:{place.lineno})"
        traceback.print_exc()
        status = Status.HARNESS_ERROR
        if fault := machine_fault(error):
            reason = fault
        elif isinstance(error, AttributeError | ImportError | TypeError) and not _is_tested():
            status, reason = Status.SKIPPED, f"torch {torch.__version__} lacks an API: {reason}"
        return Progress(verdict=replace(executor.verdict, status=status, diffs=(), reason=reason))
    except BaseException as error:  # a case or a backend ends the process, as it would a script
        code = error.code if isinstance(error, SystemExit) else describe_error(error)
        if not isinstance(code, int | None):
            print(code, file=sys.stderr, flush=True)
        os._exit(code or 0 if isinstance(code, int | None) else 1)


def _is_tested() -> bool:
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    return _OLDEST <= release <= _NEWEST and ".dev" not in torch.__version__
