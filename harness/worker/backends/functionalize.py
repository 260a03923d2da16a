"""The functionalization pass that torch_xla uses, with no torch_xla.

By design it forgets which tensors alias on the way in and out. So it is given the flat storages,
the views are made inside, and it is not held to aliasing or layout.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from harness.errors import SkipError
from harness.protocol.names import BackendName
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.refusals import declared, lacks_kernel, tracing_limit
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import carve, layout_of, with_flags_of

# It takes no `autograd.Function`.
_LIMITS = (
    "NYI: Functionalize rule",
    "it must override the setup_context staticmethod",
    "backward() called inside a functorch transform",
)


class Functionalize(Backend):
    contract = Contract(
        layout="none", aliasing=False, input_metadata=False, side_effects=False, gradients=False
    )
    _functional = False

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        self.placement = replace(self.placement, inputs="storages")

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(Imported("torch.func:functionalize"), {"remove": "mutations_and_views"})

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        def on_storages(*storages: Tensor) -> Any:
            self._functional = any(map(torch._is_functional_tensor, storages))
            pairs = zip(frame.tensors, frame.placed, strict=True)
            views = [_view(storages[placed.storage], tensor) for tensor, placed in pairs]
            return self._function(*frame.with_tensors(views, frame.storages).arguments)

        with self.around():
            return self._route(on_storages)(*frame.storages), frame

    def start(self, setup: Setup) -> None:
        if any(seen.returns_objects for seen in setup.expected):
            raise SkipError("it returns an object, whose tensors functionalize leaves wrapped")
        for frame in setup.frames:
            frame.require_plain()
            frame.require_one_type_per_storage()
        needs_autograd = any(x.requires_grad for frame in setup.frames for x in frame.tensors)
        if setup.expected[-1].error and needs_autograd:
            raise SkipError("eager may be raising because of autograd, which takes no part here")
        self._functional = False
        self._function, self._route = setup.fn, self.route(setup.loaded, setup.expected)

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._functional else "the case has no tensor input to functionalize"

    def refusal(self, error: BaseException) -> str:
        if "mutating a non-functional tensor with a functional tensor" in str(error):
            return "the case writes to a tensor that is not among its inputs"
        is_missing = lacks_kernel(error) or any(p in str(error) for p in _LIMITS)
        return declared(error) if is_missing else tracing_limit(error)


def _view(flat: Tensor, original: Tensor) -> Tensor:
    return with_flags_of(original, carve(flat, layout_of(original)))
