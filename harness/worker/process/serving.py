"""The life of one fork: read a request, answer it, and wait for another."""

import contextlib
import faulthandler
import os
import socket
import sys
import traceback
from dataclasses import replace
from typing import Any

import torch

from harness.codec import encode
from harness.errors import InputError, UnbatchableError
from harness.protocol.messages import (
    Answered,
    BadInput,
    Build,
    Built,
    Failed,
    LastWord,
    News,
    Started,
    Unbatchable,
    from_line,
    to_line,
)
from harness.protocol.requests import Request, is_batched
from harness.protocol.verdict import Status
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Batching, KeepsState
from harness.worker.backends.interface.devices import is_gpu_open
from harness.worker.executor import Executor
from harness.worker.machine_faults import machine_fault
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.shadow.operators import ShadowRunError
from harness.worker.patches import release
from harness.worker.process.device_memory import holds_too_much, reserve
from harness.worker.process.leftovers import has_leftovers
from harness.worker.process.startup import open_backend, poison_fresh_memory
from harness.worker.replies import reply_to

_OLDEST, _NEWEST = (2, 9), (2, 16)


class _Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._pid = connection, os.getpid()
        self.number = -1  # of the request
        self.messages = (from_line(line)[1] for line in connection.makefile("rb"))

    def announce(self, news: News) -> None:
        if os.getpid() != self._pid:  # a case or a backend has forked, and both sides returned
            os._exit(0)
        self._connection.sendall(to_line(news, self.number))

    def wait_for(self, wanted: Build) -> None:
        self.announce(wanted)
        if (order := next(self.messages)).kernels:
            # Not every release can import it.
            from harness.worker.backends.compiler.kernels import build

            build(order)
            self.announce(Built())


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
    for request in channel.messages:
        channel.number += 1
        if backend.placement.moves_inputs:
            reserve(backend.device)
        channel.announce(Started(os.getpid()))
        executor = Executor(request.case, backend, channel.announce)
        try:
            with contextlib.ExitStack() as stack:
                if is_batched(request) and isinstance(backend, Batching):
                    stack.enter_context(backend.batch(channel.wait_for))
                last = _last_word(request, executor)
        except UnbatchableError:
            channel.announce(Unbatchable())
            return
        if isinstance(last, Answered | Failed):
            is_reusable = _is_reusable(backend, executor.error)
            last = replace(last, is_reusable=is_reusable, has_context=is_gpu_open())
        channel.announce(last)


def _is_reusable(backend: Backend, error: BaseException | None) -> bool:
    if isinstance(backend, KeepsState) and not backend.is_reusable(error):
        return False
    if has_leftovers() or backend.placement.lasting_error():
        return False
    return not (backend.placement.moves_inputs and holds_too_much(backend.device))


def _last_word(request: Request[Any], executor: Executor) -> LastWord:
    try:
        return Answered(encode(reply_to(request, executor)))
    except InputError as error:
        return BadInput(str(error))
    except UnbatchableError:
        raise
    except (Exception, ShadowRunError) as error:  # never a finding, and never hidden
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{describe_error(error)} ({os.path.basename(place.filename)}:{place.lineno})"
        with contextlib.suppress(OSError):  # the log may be on the disk that has failed
            traceback.print_exc()
        if fault := machine_fault(error):
            reason = fault
        elif isinstance(error, AttributeError | ImportError | TypeError) and not _is_tested():
            reason += f"; torch {torch.__version__} is untested, and may lack an API"
        return Failed(
            replace(executor.verdict, status=Status.HARNESS_ERROR, diffs=(), reason=reason)
        )
    except BaseException as error:  # a case or a backend ends the process, as it would a script
        code = error.code if isinstance(error, SystemExit) else describe_error(error)
        if not isinstance(code, int | None):
            print(code, file=sys.stderr, flush=True)
        os._exit(code or 0 if isinstance(code, int | None) else 1)


def _is_tested() -> bool:
    return _OLDEST <= release() <= _NEWEST and ".dev" not in torch.__version__
