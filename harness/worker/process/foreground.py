"""Answers one `Inspect` in this very process, under the debugger."""

import pdb  # noqa: T100
import sys
from pathlib import Path

from harness.codec import encode
from harness.errors import InputError
from harness.protocol.messages import Answered, BadInput, LastWord, from_line, to_line
from harness.worker.executor import Executor
from harness.worker.process.startup import open_backend
from harness.worker.replies import inspection


def main(request: str, reply: str) -> None:
    _, asked = from_line(Path(request).read_bytes())
    backend, availability = open_backend(asked.backend)
    if backend is None:
        sys.exit(f"{asked.backend} is unavailable: {availability.missing}")

    def pause() -> None:
        print(f"About to call {asked.backend}: set breakpoints, then `continue`.")
        pdb.set_trace()  # noqa: T100

    executor = Executor(asked.case, backend, lambda _: None, before_backend=pause)
    last: LastWord
    try:
        last = Answered(encode(inspection(asked, executor, has_guard_pages=False)))
    except InputError as error:
        last = BadInput(str(error))
    Path(reply).write_bytes(to_line(last))
    if executor.error:
        pdb.post_mortem(executor.error.__traceback__)
