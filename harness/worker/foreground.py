"""Runs one job in this very process, under the debugger."""

import json
import pdb  # noqa: T100
import sys
from pathlib import Path

from harness.codec import decode
from harness.errors import InputError
from harness.protocol.messages import Job, Progress, to_line
from harness.worker.executor import Executor
from harness.worker.startup import open_backend


def main(request: str, reply: str) -> None:
    job = decode(Job, json.loads(Path(request).read_text()))
    backend, availability = open_backend(job.backend)
    if backend is None:
        sys.exit(f"{job.backend} is unavailable: {availability.missing}")
    executor = Executor(job, backend, lambda _: None)

    def pause() -> None:
        print(f"About to call {job.backend}: set breakpoints, then `continue`.")
        pdb.set_trace()  # noqa: T100

    try:
        progress = Progress(verdict=executor.run(before_backend=pause))
    except InputError as error:
        progress = Progress(bad_input=str(error))
    Path(reply).write_bytes(to_line(progress))
    if executor.error:
        pdb.post_mortem(executor.error.__traceback__)
