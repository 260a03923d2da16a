"""Fake tensors: the metadata that every compiler plans with, against what eager really returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor
from torch.utils import _pytree as pytree

from harness.errors import SkipError
from harness.protocol.names import BackendName
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.refusals import declared, lacks_kernel
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.objects import tensors_of
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import (
    layout_of,
    on_storage,
    storage_key,
    tensors_in,
    with_flags_of,
)

_DECLARED = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedFakeTensorException,
    fake_tensor.UnsupportedOperatorException,
)
_NEEDS_DATA = (
    "data is not allocated",
    "Cannot access data pointer",
    "not supported for tensor subclasses",
    "on meta tensors",
)


class OnFakes:
    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn

    def __call__(self, *args: Any) -> Any:
        self.mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True)
        self.mode.cache_enabled = False  # it is global, so one case could decide another's verdict
        self.args = pytree.tree_map_only(Tensor, self.mode.from_tensor, args)
        with enable_python_dispatcher(), self.mode:  # as under torch.compile
            return self.fn(*self.args)


class Fake(Backend):
    # torch.compile, too, leaves inference mode while it works on fake tensors.
    contract = Contract(values=False, side_effects=False, gradients=False, inference_mode=False)
    checks_ops = True
    modes: tuple[Route, ...] = (
        Route(Imported("torch._subclasses:FakeTensorMode"), {"allow_non_fake_inputs": True}),
        Route(Imported("torch._dispatch.python:enable_python_dispatcher")),
    )
    _faked = False
    _function: OnFakes

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        self.placement = replace(self.placement, inputs="replaced")

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(OnFakes)

    def prepare(self) -> None:
        super().prepare()
        with fake_tensor.FakeTensorMode():  # its first use imports the decompositions
            torch.ones(2, 3).t().add(1).sum(0)

    def start(self, setup: Setup) -> None:
        for frame in setup.frames:
            frame.require_plain()
        if setup.expected[-1].error:
            raise SkipError("eager raises, perhaps because of values, which fake tensors lack")
        self._faked, self.contract = False, Fake.contract
        super().start(setup)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        result, frame = super().__call__(turn, frame)
        mode = self._function.mode
        fakes = map(mode.from_tensor, frame.tensors)  # it remembers those that it has made
        storages: dict[int, torch.UntypedStorage] = {}
        alive = []  # or the next one could be given the address of a storage that has gone

        def real(fake: Tensor) -> Tensor:
            """Zeros with the metadata and the aliases of `fake`."""
            self._faked |= isinstance(fake, fake_tensor.FakeTensor)
            if fake.layout != torch.strided:
                return fake
            if not isinstance(fake, fake_tensor.FakeTensor):  # a parameter, returned as it is
                alive.append(fake := mode.from_tensor(fake))
            size = max(
                fake.untyped_storage().nbytes(), layout_of(fake).extent * fake.element_size()
            )
            storage = storages.setdefault(
                storage_key(fake), torch.zeros(size, dtype=torch.uint8).untyped_storage()
            )
            return with_flags_of(fake, on_storage(storage, fake.dtype, layout_of(fake)))

        if len(tensors_of(result)) > len(tensors_in(result)):  # those inside an object stay fake
            self.contract = replace(self.contract, aliasing=False)
        after = frame.with_tensors([*map(real, fakes)], frame.storages)
        return pytree.tree_map_only(Tensor, real, result), after

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._faked or raised else "the case holds no tensor to fake"

    def refusal(self, error: BaseException) -> str:
        if "'NoneType' object has no attribute 'ignore_fresh_unbacked_symbols'" in str(error):
            return "`while_loop` needs symbolic shapes, which plain fake tensors lack"
        needs_data = any(phrase in str(error) for phrase in _NEEDS_DATA)
        is_declared = needs_data or isinstance(error, _DECLARED) or lacks_kernel(error)
        return declared(error) if is_declared else ""
