"""The functionalization pass that torch_xla uses, with no torch_xla.

By design it forgets which tensors alias on the way in and out. So it is given the flat storages,
the views are made inside, and it is not held to aliasing or layout.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from harness.backends.base import Backend
from harness.backends.refusals import declared, tracing_limit
from harness.backends.route import Imported, Route
from harness.errors import SkipError
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded
from harness.oracle.observe import Observation
from harness.oracle.schedule import Turn
from harness.oracle.tensors import carve, layout_of, with_flags_of

# It takes no `autograd.Function`.
_LIMITS = ("NYI: Functionalize rule", "it must override the setup_context staticmethod")


class Functionalize(Backend):
    contract = Contract(
        layout="none", aliasing=False, input_metadata=False, side_effects=False, gradients=False
    )
    inputs = "storages"
    _functional = False
    _needs_autograd = False

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(Imported("torch.func:functionalize"), {"remove": "mutations_and_views"})

    def connect(self) -> None:
        self._functional = self._needs_autograd = False

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        frame = turn.frame

        def on_storages(*storages: Tensor) -> Any:
            self._functional = any(map(torch._is_functional_tensor, storages))
            pairs = zip(frame.tensors, frame.placed, strict=True)
            views = [_view(storages[placed.storage], tensor) for tensor, placed in pairs]
            return self._function(*frame.with_tensors(views))

        with self.around():
            return self._route(on_storages)(*frame.storages), frame

    def place(self, frames: list[Frame]) -> list[Frame]:
        for frame in frames:
            frame.require_plain()
            frame.require_one_type_per_storage()
            self._needs_autograd |= any(tensor.requires_grad for tensor in frame.tensors)
        return super().place(frames)

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        if expected[-1].error and self._needs_autograd:
            raise SkipError("eager may be raising because of autograd, which takes no part here")
        self._function, self._route = fn, self.route(loaded, expected)

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._functional else "the case has no tensor input to functionalize"

    def refusal(self, error: BaseException) -> str:
        if "mutating a non-functional tensor with a functional tensor" in str(error):
            return "the case writes to a tensor that is not among its inputs"
        is_missing = isinstance(error, NotImplementedError) or any(p in str(error) for p in _LIMITS)
        return declared(error) if is_missing else tracing_limit(error)


def _view(flat: Tensor, original: Tensor) -> Tensor:
    return with_flags_of(original, carve(flat, layout_of(original)))
