"""Runs a repro script in an interpreter of its own, within the run's limits."""

import contextlib
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness.runner.family import Family
from harness.runner.fork_server import signal_group
from harness.runner.supervise import Limits

_STARTUP_SECONDS = 60
# The script cannot import `harness`, and dies when we do, because that closes its stdin.
_GUARD = """
import atexit, gc, os, runpy, signal, sys, threading
gc.set_threshold(50_000)  # as in a worker
atexit.register(gc.freeze)  # the last collection would walk all of torch
def watch():
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
threading.Thread(target=watch, daemon=True).start()
sys.modules["harness"] = None
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""
_GUARD_FRAMES = re.compile(
    r'^  File "<(string|frozen runpy)>", line \d+,? in (<module>|_?run\w+)\n', re.M
)
# The C++ compiler's first error, which pages of warnings would push out of any quotation.
# Its output has no blank line, so what follows one is not the compiler's.
_CPP_OUTPUT = re.compile(
    r"(C\+\+ compile error\n)(?:.*\n)*?(.*: error: .*\n(?:.+\n){0,2})(?:.+\n)*"
)


def exceptions_in(output: str) -> list[str]:
    return re.findall(r"^[\w.]*[A-Z]\w+(?::.*)?$", output, re.MULTILINE)


def run_script(
    source: str, python: str, environment: dict[str, str], limits: Limits
) -> tuple[int, str]:
    """Its exit status, negative for a signal, and its output."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        path = Path(folder) / "repro.py"
        path.write_text(source, encoding="utf-8", errors="backslashreplace")
        with subprocess.Popen(
            [python, "-c", _GUARD, str(path)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process:
            deadline = time.monotonic() + limits.seconds + _STARTUP_SECONDS
            family = Family(process.pid)
            while process.poll() is None:
                too_big = family.resident_bytes() > limits.gigabytes * 2**30
                if too_big or time.monotonic() > deadline:
                    signal_group(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
            family.kill_descendants()
        log.seek(0)
        output = log.read(1 << 20).decode(errors="replace")
    output = re.sub(r'File "[^"]*/site-packages/', 'File "', output.replace(str(path), path.name))
    output = _CPP_OUTPUT.sub(r"\1\2", output)
    return process.returncode, _GUARD_FRAMES.sub("", output).strip()
