"""A new interpreter in the place of a fork, which could not use a GPU that its parent has opened."""

import os
import sys
from typing import NoReturn

from harness.protocol.command import PATH, worker_command


def start_afresh(module: str, backend: str, descriptor: int) -> NoReturn:
    """This process becomes `module`, and keeps its id, its output and that socket."""
    os.set_inheritable(descriptor, True)
    command = worker_command(sys.executable, module, backend, str(descriptor))
    os.execve(sys.executable, command, os.environ | {PATH: os.pathsep.join(sys.path)})
