"""The errors that reach a user as a message and an exit status, never as a traceback."""

DISK_FULL = "No space left on device"  # as the C library and every compiler word it
DAMAGED_CACHE = "a file in the kernel cache is damaged"


class StridediffError(Exception):
    """Something that the user can act on."""

    exit_status = 3


class InputError(StridediffError):
    """Bad usage or a bad file. The message names the file and the cause."""

    exit_status = 2


class UnavailableError(StridediffError):
    """A backend cannot run here. The message says what is missing and how to get it."""


class SkipError(Exception):
    """One case cannot be tested on one backend, for the reason given."""


class UnbatchableError(BaseException):
    """This case has to run alone. It is no Exception, so that it cannot pass for the case's own."""


class KilledError(Exception):
    """Something else on the machine has ended a worker. That says nothing about its case."""


class EmulationError(RuntimeError):
    """An emulation cannot follow this case. That says nothing about PyTorch."""


class OutOfBoundsError(RuntimeError):
    """An emulated kernel has reached outside a storage."""
