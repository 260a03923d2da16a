"""Compiles a kernel for an H100, which needs no GPU.

It takes a process of its own, since the interpreter has replaced Triton's language in this one.
That process runs this very file, which therefore imports nothing of ours.
"""

import json
import os
import runpy
import subprocess
import sys
from typing import Any


class TritonCompilationError(RuntimeError):
    pass


class Compiler:
    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[str]] = {}  # by owner: a fork needs its own
        self._errors: dict[str, str] = {}

    def compile(self, kernel: Any, config: Any) -> None:
        """Raises what the compiler says, if it refuses."""
        request = json.dumps([kernel.filename, kernel.fn.__name__, config.kwargs, config.num_warps])
        if request not in self._errors:
            self._errors[request] = self._ask(request)
        if error := self._errors[request]:
            raise TritonCompilationError(error)

    def _ask(self, request: str) -> str:
        process = self._processes.get(os.getpid())
        if process is None or process.poll() is not None:
            command = [
                sys.executable,
                "-c",
                f"import runpy; runpy.run_path({__file__!r})['_serve']()",
            ]
            process = self._processes[os.getpid()] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            assert process.stdout is not None
            if not process.stdout.readline():
                raise ImportError("Triton's compiler does not start")
        assert process.stdin is not None and process.stdout is not None
        print(request, file=process.stdin, flush=True)
        answer = process.stdout.readline()
        return str(json.loads(answer)) if answer else f"it died with status {process.wait()}"


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the compiler prints
    os.environ.pop("TRITON_INTERPRET", None)
    import triton
    from torch._inductor.runtime import triton_helpers
    from triton.backends.compiler import GPUTarget

    triton_helpers.set_driver_to_cpu = lambda: None
    print("ready", file=answers)
    for path, name, blocks, warps in map(json.loads, sys.stdin):
        kernel, message = runpy.run_path(path)[name], ""
        meta = kernel.triton_meta
        constants = meta["constants"] | blocks
        source = triton.compiler.ASTSource(
            kernel.fn, meta["signature"], constants, meta["configs"][0]
        )
        options = {"num_warps": warps, "num_stages": 1, "debug": True, "sanitize_overflow": False}
        try:
            triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            message = (str(cause).strip() or repr(cause)).splitlines()[-1]
        print(json.dumps(message), file=answers)
