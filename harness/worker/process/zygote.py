"""Imports torch once for each interpreter, and forks every backend's fork server.

It runs nothing, since what a backend sets up or patches must stay in that backend's processes.
"""

import contextlib
import importlib
import json
import os
import signal
import socket
import traceback
import warnings
from typing import NoReturn

from harness.worker.process.afresh import start_afresh

_SHARED = ("torch._dynamo", "torch._inductor.compile_fx", "harness.worker.process.fork_server")


def main(channel: str) -> None:
    requests = socket.socket(fileno=int(channel))
    requests.set_inheritable(False)
    warnings.simplefilter("ignore")
    has_opened_gpu = False
    with contextlib.suppress(Exception):  # each fork server meets it again, and says what it is
        from harness.worker.backends.interface.devices import is_gpu_open
        from harness.worker.process import fingerprints

        fingerprints.key_kernel_cache()
        fingerprints.compiler_fingerprint()
        for module in _SHARED:
            importlib.import_module(module)
        has_opened_gpu = is_gpu_open()
    signal.signal(signal.SIGCHLD, _reap)
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 1 << 17, 3)
        if not descriptors:
            os._exit(0)
        if not os.fork():
            requests.close()
            _become_fork_server(has_opened_gpu, *json.loads(request), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_fork_server(
    afresh: bool,
    backend: str,
    environment: dict[str, str],
    folder: str,
    control: int,
    log: int,
    reply: int,
) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.write(reply, str(os.getpid()).encode())
        os.close(reply)
        os.environ.update(environment)
        os.chdir(folder)  # the coordinator's, where a user's modules may be
        os.dup2(log, 1)
        os.dup2(log, 2)
        if afresh:
            start_afresh("fork_server", backend, control)
        importlib.import_module(_SHARED[-1]).main(backend, str(control))
    except BaseException:
        traceback.print_exc()
    os._exit(1)
