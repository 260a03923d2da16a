"""A fork server's first compilation, which loads what every later one needs.

If it fails, that is a bug for the cases to show, unless the machine or stridediff is at fault.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from harness.errors import EmulationError, StridediffError, UnavailableError
from harness.ir.case import GeneratedCase
from harness.worker.machine_faults import machine_fault
from harness.worker.oracle.calls.loading import describe_error, innermost, load


@dataclass(slots=True)
class WarmUp:
    is_skipped: bool = False
    error: str = ""

    def run(self, program: Callable[[], object]) -> None:
        """Twice if need be, since a compiler may have been killed."""
        for is_last in () if self.is_skipped else (False, True):
            try:
                program()
            except Exception as error:
                if isinstance(cause := innermost(error), StridediffError | EmulationError):
                    raise cause from None
                if is_last and (fault := machine_fault(error)):
                    raise UnavailableError(fault) from None
                self.error = describe_error(error) if is_last else self.error
                torch.compiler.reset()
            else:
                return

    @property
    def is_complete(self) -> bool:
        return not (self.is_skipped or self.error)


WARM_UP = WarmUp()  # of this process


def compile_once(case: GeneratedCase, compiler: str, device: str = "cpu") -> Any:
    # No backward pass: where it starts autograd's threads, no fork could run another.
    loaded = load(case.code, "warm_up.py")
    [[x]] = loaded.make_calls()
    return torch.compile(loaded.fn, backend=compiler)(x.to(device))
