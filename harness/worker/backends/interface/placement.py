"""Where each side's tensors are, and how they get there."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch

from harness.errors import SkipError
from harness.ir.case import Case
from harness.worker.backends.interface.devices import error_on
from harness.worker.oracle.calls.frames import Frame, move, move_module


@dataclass(frozen=True)
class Placement:
    device: str
    reference_device: str  # where eager runs; on `device`, only the path differs
    script_device: str
    # How the arguments reach the backend, which a script has to do likewise. "replaced": its route
    # passes others, and keeps them as `args`. "moved": they are made on a device, and eager's are
    # not. "uploaded": flat storages go there, and the views are made there. "storages": the route
    # gets a function of flat storages, which makes the views.
    inputs: Literal["given", "replaced", "moved", "uploaded", "storages"] = "given"

    @classmethod
    def on(cls, device: str) -> "Placement":
        return cls(device, device, device)

    @property
    def of_reference(self) -> "Placement":
        return Placement.on(self.reference_device)

    @property
    def moves_inputs(self) -> bool:
        """Whether they go to a device that has real strides."""
        return self.device != "cpu" and self.inputs != "uploaded"

    @property
    def is_in_cpu_memory(self) -> bool:
        """Whether the inputs' own bytes are passed, so that a guard page would stop an access."""
        return self.device == "cpu" and self.inputs != "uploaded"

    def function(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, with its parameters and buffers on the device."""
        if self.device != "cpu" and isinstance(fn, torch.nn.Module):
            move_module(fn, self.device, self.frames)
        return fn

    def frames(self, frames: list[Frame]) -> list[Frame]:
        """The inputs of every call, on the device."""
        if self.device != "cpu":
            return move(frames, self.device)
        if any(tensor.device.type not in ("cpu", "meta") for f in frames for tensor in f.tensors):
            raise SkipError("the case puts its own inputs on a device; make them on the CPU")
        return frames

    def default_device(self, case: Case) -> contextlib.AbstractContextManager[Any]:
        """Makes `torch.zeros(3)` land beside the inputs. Dynamo traces this mode, so it is off if it can be."""
        is_needed = self.device != "cpu" and case.makes_tensors
        return torch.device(self.device) if is_needed else contextlib.nullcontext()

    def lasting_error(self) -> Exception | None:
        """What has left the device unusable for this process, if anything has."""
        return error_on(self.device) if self.moves_inputs else None
