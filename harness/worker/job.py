"""The life of one fork: read a job, examine it, answer, and wait for another."""

import faulthandler
import json
import os
import socket
import traceback
from collections.abc import Callable
from dataclasses import replace

import torch

from harness.backends.base import Backend
from harness.backends.devices import has_context
from harness.codec import decode
from harness.errors import DISK_FULL, InputError, SkipError
from harness.ops.samples import CustomSample
from harness.oracle.loading import describe_error
from harness.oracle.preloaded import OP_FILES
from harness.protocol.messages import Batch, Job, Progress, to_line
from harness.protocol.verdict import Status, Verdict
from harness.worker.batch import execute_together
from harness.worker.executor import Executor
from harness.worker.graphs import captured_cases
from harness.worker.op_samples import samples_in
from harness.worker.op_variations import variations
from harness.worker.startup import poison_fresh_memory

_OLDEST, _NEWEST = (2, 9), (2, 16)


def serve(backend: Backend, channel: socket.socket) -> None:
    def announce(progress: Progress) -> None:
        channel.sendall(to_line(progress))

    faulthandler.enable()
    poison_fresh_memory()
    with channel.makefile("rb") as lines:
        for line in lines:
            announce(Progress(pid=os.getpid()))
            request = json.loads(line)
            if "jobs" in request:
                execute_together(decode(Batch, request).jobs, backend, announce)
                announce(Progress(phase="done", reusable=True))
                continue
            job = decode(Job, request)
            if job.asks_for:
                announce(_describe(job, announce))
                continue
            executor = Executor(job, backend, announce)
            ending = answer(executor)
            reusable = backend.is_reusable(executor.error) and not backend.device_error()
            announce(replace(ending, reusable=reusable, has_context=has_context()))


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
        return Progress(verdict=executor.run_with_guard_pages())
    except InputError as error:
        return Progress(bad_input=str(error))
    except BaseException as error:  # our own fault: never a finding, and never hidden
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{describe_error(error)} ({os.path.basename(place.filename)}:{place.lineno})"
        traceback.print_exc()
        status = Status.HARNESS_ERROR
        if DISK_FULL in str(error):
            reason = DISK_FULL
        elif isinstance(error, AttributeError | ImportError | TypeError) and not _is_tested():
            status, reason = Status.SKIPPED, f"torch {torch.__version__} lacks an API: {reason}"
        return Progress(verdict=replace(executor.verdict, status=status, diffs=(), reason=reason))


def _is_tested() -> bool:
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    return _OLDEST <= release <= _NEWEST and ".dev" not in torch.__version__
