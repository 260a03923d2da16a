"""Processes that the tests of one pytest worker share, since importing torch takes seconds."""

import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path
from unittest import mock

import pytest

from harness.cli.app import app
from harness.cli.ending import exit_status
from harness.protocol.names import BackendName
from harness.runner import scripts
from harness.runner.fork_server import ForkServer
from harness.runner.launch import interpreter_environment
from harness.runner.servers import ForkServers
from harness.runner.zygotes import Zygotes

# A fork is too late for the variables that start like this.
READ_AT_STARTUP = (
    "CC",
    "CUDA",
    "CXX",
    "LD_",
    "OPEN_AT",
    "PATH",
    "PYTHON",
    "STRIDEDIFF",
    "TORCH",
    "TRITON",
)
_LATE = ("CUDA_VISIBLE_DEVICES", "STRIDEDIFF_PATH", "TORCHINDUCTOR_CACHE_DIR")  # but not for these
_FORKING = """
import gc, json, os, sys, traceback, torch._dynamo, torch._inductor.compile_fx
gc.freeze()
for code, environment, folder, outputs in map(json.loads, sys.stdin):
    if pid := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        continue
    os.environ.clear(), os.environ.update(environment), os.chdir(folder)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    status = 0
    try:
        exec(code, {"__name__": "__main__"})
    except BaseException as error:
        traceback.print_exception(error.with_traceback(error.__traceback__.tb_next))
        status = 1
    sys.stdout.flush(), sys.stderr.flush(), os._exit(status)
"""


class Warm:
    def __init__(self):
        self.zygotes, self.servers = Zygotes(), {}
        self._forking, self._lock = {}, threading.Lock()
        self.begin_test()

    def begin_test(self, *, fresh_scripts=False):
        self.environment, self.path = dict(os.environ), [*sys.path]
        self._fresh_scripts = fresh_scripts

    def changes(self):
        """What the current test has set in the environment."""
        now = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
        return dict(now.items() - self.environment.items())

    def python(self, code, env=None, cwd="."):
        """As `python -c`, in a fork of a process that has imported torch and done nothing else."""
        env = env or interpreter_environment(sys.executable)
        early = frozenset(
            (k, v) for k, v in env.items() if k.startswith(READ_AT_STARTUP) and k not in _LATE
        )
        with (
            self._lock,
            tempfile.NamedTemporaryFile("r") as out,
            tempfile.NamedTemporaryFile("r") as err,
        ):
            if early not in self._forking:
                self._forking[early] = subprocess.Popen(
                    [sys.executable, "-c", _FORKING],
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            process, request = (
                self._forking[early],
                [code, env, os.path.abspath(cwd), [out.name, err.name]],
            )
            print(json.dumps(request), file=process.stdin, flush=True)
            return subprocess.CompletedProcess(
                code, int(process.stdout.readline()), out.read(), err.read()
            )

    def run_script(self, source, python, environment, limits):
        """In place of the runner's, unless the test is about that."""
        if self._fresh_scripts or python != sys.executable:
            return scripts.run_script(source, python, environment, limits)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "repro.py").write_text(source, errors="backslashreplace")
            run = f"runpy.run_path('{folder}/repro.py', run_name='__main__')"
            done = self.python(
                f"import runpy, sys; sys.modules['harness'] = None; {run}", environment
            )
        return done.returncode, done.stdout + done.stderr

    def close(self):
        for server in self.servers.values():
            server.close()
        self.zygotes.close()
        for process in self._forking.values():
            process.communicate()


class SharedServers(ForkServers):
    """A test that changes how a process starts gets its own, as does one with files to load."""

    def __init__(self, interpreters, preload, start):
        super().__init__(interpreters, preload, start)
        self._is_usual = start is None

    def _open(self, python, backend):
        changes = WARM.changes()
        is_late = any(name.startswith(READ_AT_STARTUP) for name in changes) or sys.path != WARM.path
        if is_late or python != sys.executable or not self._is_usual:
            return super()._open(python, backend)
        is_ours = not BackendName.parse(backend).is_custom or backend.startswith("tests.")
        if changes or self._preload or not is_ours:
            return self._forked(backend, changes)
        if backend not in WARM.servers or not WARM.servers[backend].is_alive:
            WARM.servers[backend] = self._forked(backend, {})
            WARM.servers[backend].availability()
        return WARM.servers[backend]

    def _forked(self, backend, changes):
        preload = types.SimpleNamespace(environment=self._preload.environment | changes)
        usual = interpreter_environment(sys.executable).items() - changes.items()
        with mock.patch("harness.runner.zygotes.interpreter_environment", lambda _: dict(usual)):
            return ForkServer(
                sys.executable, backend, functools.partial(WARM.zygotes.start, preload)
            )

    def _release(self, server):
        if server not in WARM.servers.values():
            server.close()


def run_command(arguments, folder, environment):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.chdir(folder)
        for name, value in environment.items():
            patch.setenv(name, value)
        status = exit_status(lambda: app(arguments, prog_name="stridediff"))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


WARM = Warm()
