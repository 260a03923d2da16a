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

READ_AT_STARTUP = (
    "LD_",
    "PYTHON",
    "TRITON",
    "TORCH_COMPILE",
)  # a fork is too late for variables that start so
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
    torch._inductor.config.fx_graph_cache = "TORCHINDUCTOR_FX_GRAPH_CACHE" not in environment
    torch._functorch.config.enable_autograd_cache = "TORCHINDUCTOR_AUTOGRAD_CACHE" not in environment
    torch._inductor.config.cpp.vec_isa_ok = "TORCHINDUCTOR_VEC_ISA_OK" in environment or None
    status = 0
    try:
        exec(code, {"__name__": "__main__"})
    except BaseException as error:
        traceback.print_exception(error.with_traceback(error.__traceback__.tb_next))
        status = 1
    sys.stdout.flush(), sys.stderr.flush(), os._exit(status)
"""
_COMMANDS = """
import json, sys
from tests.warm import WARM, run_command
with WARM.shared():
    for line in sys.argv[1:]:
        done = run_command(line.split()[1:], ".", {})
        print(json.dumps([line, done.returncode, done.stdout, done.stderr]))
"""


class Warm:
    def __init__(self):
        self.zygotes, self.servers = Zygotes(), {}
        self._forking, self._lock = None, threading.Lock()

    @contextlib.contextmanager
    def shared(self):
        """Inside, every pool of this process uses them."""
        self.begin_test()
        own, other = map(interpreter_environment, (sys.executable, ""))
        self.usual_environment = lambda python: own if python == sys.executable else other
        with (
            contextlib.closing(self),
            mock.patch("harness.runner.pool.ForkServers", SharedServers),
            mock.patch("harness.runner.pool.run_script", self.run_script),
        ):
            yield

    def begin_test(self, *, fresh_scripts=False):
        self.environment, self.path = dict(os.environ), [*sys.path]
        self._fresh_scripts = fresh_scripts

    def changes(self):
        """What the current test has set in the environment."""
        now = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
        return dict(now.items() - self.environment.items())

    def python(self, code, env=None, cwd="."):
        """As `python -c`, in a fork of a process that has imported torch and done nothing else."""
        usual = self.usual_environment(sys.executable)
        with (
            self._lock,
            tempfile.NamedTemporaryFile("r") as out,
            tempfile.NamedTemporaryFile("r") as err,
        ):
            self._forking = self._forking or subprocess.Popen(
                [sys.executable, "-c", _FORKING],
                env=usual,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            request = [code, env or usual, os.path.abspath(cwd), [out.name, err.name]]
            print(json.dumps(request), file=self._forking.stdin, flush=True)
            status = int(self._forking.stdout.readline())
            return subprocess.CompletedProcess(code, status, out.read(), err.read())

    def run_file(self, path, env=None, cwd="."):
        """As `python PATH` where stridediff is not installed."""
        run = f"runpy.run_path({str(path)!r}, run_name='__main__')"
        return self.python(f"import runpy, sys; sys.modules['harness'] = None; {run}", env, cwd)

    def run_script(self, source, python, environment, limits):
        """In place of the runner's, unless the test is about that."""
        if self._fresh_scripts or python != sys.executable:
            return scripts.run_script(source, python, environment, limits)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "repro.py")).write_text(source, errors="backslashreplace")
            done = self.run_file(path, environment)
        return done.returncode, done.stdout + done.stderr

    def close(self):
        for server in self.servers.values():
            server.close()
        self.zygotes.close()
        if self._forking:
            self._forking.communicate()


class SharedServers(ForkServers):
    """A test that changes how a process starts gets its own, as does one with files to load."""

    def __init__(self, interpreters, preload, start):
        super().__init__(interpreters, preload, start)
        self._is_usual = start is None

    def _open(self, python, backend):
        changes = WARM.changes()
        is_late = any(name.startswith(READ_AT_STARTUP) for name in changes) or sys.path != WARM.path
        if is_late or not self._is_usual:
            return super()._open(python, backend)
        is_ours = not BackendName.parse(backend).is_custom or backend.startswith("tests.")
        if changes or self._preload or not is_ours or python != sys.executable:
            return self._forked(python, backend, changes)
        if backend not in WARM.servers or not WARM.servers[backend].is_alive:
            WARM.servers[backend] = self._forked(python, backend, {})
            WARM.servers[backend].availability()
        return WARM.servers[backend]

    def _forked(self, python, backend, changes):
        preload = types.SimpleNamespace(environment=self._preload.environment | changes)
        with mock.patch("harness.runner.zygotes.interpreter_environment", WARM.usual_environment):
            return ForkServer(python, backend, functools.partial(WARM.zygotes.start, preload))

    def _release(self, server):
        if server not in WARM.servers.values():
            server.close()


def run_command(arguments, folder, environment):
    """The command line, in this process."""
    return _captured(
        lambda: exit_status(lambda: app(arguments, prog_name="stridediff")), folder, environment
    )


def run_commands_afresh(lines, folder):
    """Several command lines in one new interpreter, which imports what is in `folder` first."""
    command = [sys.executable, "-c", _COMMANDS, *lines]
    printed = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return [subprocess.CompletedProcess(*json.loads(line)) for line in printed]


def run_pytest(arguments, folder, environment):
    """Likewise pytest, with `-n auto` as `-n 0`."""
    environment = {"PYTEST_XDIST_AUTO_NUM_WORKERS": "0", **environment}
    before = set(sys.modules)
    try:
        options = ["--import-mode=importlib", "--capture=sys", "-p", "no:cacheprovider"]
        return _captured(lambda: pytest.main([*options, *arguments]), folder, environment)
    finally:
        for name in sys.modules.keys() - before:
            if str(vars(sys.modules[name]).get("__file__")).startswith(str(folder)):
                del sys.modules[name]


def _captured(main, folder, environment):
    out, err = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.chdir(folder)
        for name, value in environment.items():
            patch.setenv(name, value)
        status = main()
    return subprocess.CompletedProcess(main, status, out.getvalue(), err.getvalue())


WARM = Warm()
