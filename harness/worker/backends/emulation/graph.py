"""Capture and replay. A replay runs the captured code again on the captured addresses."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from harness.errors import EmulationError
from harness.ir.tensors.layout import Layout
from harness.worker.backends.emulation.pool import Pool
from harness.worker.oracle.tensors import layout_of, on_storage, with_flags_of

Model = Callable[[list[Any]], Any]


class Graph:
    """Stands in for `torch.cuda.CUDAGraph`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._model: Model | None = None
        self._arguments: list[Any] = []
        self._tape = 0
        self._output_addresses: list[int] = []
        self._rng_after_capture: Tensor | None = None

    def register_generator_state(self, generator: object) -> None:
        """CPU generators need no registering."""

    def record(self, model: Model, inputs: list[Any]) -> Any:
        self._model, self._arguments = model, [_by_address(value) for value in inputs]
        self._tape = self._pool.call("begin_recording")
        try:
            outputs = model(inputs)
        finally:
            self._pool.call("end_recording")
        with self._pool.nested(-1):
            self._rng_after_capture = torch.get_rng_state()
        self._output_addresses = _addresses(outputs)
        return outputs

    def replay(self) -> None:
        if self._rng_after_capture is not None:
            # CUDA runs nothing while it captures, so PyTorch replays at once. Here it has run.
            torch.set_rng_state(self._rng_after_capture)
            self._rng_after_capture = None
        elif self._model is not None:
            arguments = [_by_address(value) for value in self._arguments]
            self._pool.call("begin_replay", self._tape)
            try:
                addresses = _addresses(self._model(arguments))
            finally:
                faithful = self._pool.call("end_replay")
            if not faithful or addresses != self._output_addresses:
                raise EmulationError("a replay allocated differently from its capture")


class Recorder:
    """Knows which graph is being captured, if any."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._capturing: Graph | None = None

    @contextlib.contextmanager
    def capture(self, graph: Graph, **_: Any) -> Iterator[None]:
        """Stands in for `torch.cuda.graph`."""
        self._capturing = graph
        try:
            with self._pool.nested(1):
                yield
        finally:
            self._capturing = None

    def watch(self, model: Model) -> Model:
        """CUDA sees the kernels that a capture launches. We have to be shown the callable."""
        return lambda xs: self._capturing.record(model, xs) if self._capturing else model(xs)


def from_metadata(metadata: dict[str, Any], storage: torch.UntypedStorage) -> Tensor:
    layout = Layout(tuple(metadata["size"]), tuple(metadata["stride"]), metadata["storage_offset"])
    return on_storage(storage, metadata["dtype"], layout)


def _by_address(value: Any) -> Any:
    """What a kernel argument is to a graph: an address that keeps nothing alive."""
    if not isinstance(value, Tensor):
        return value
    owner = value.untyped_storage()
    borrow = torch._C._construct_storage_from_data_pointer
    borrowed: Any = borrow(owner.data_ptr(), value.device, owner.nbytes())
    return with_flags_of(value, on_storage(borrowed, value.dtype, layout_of(value)))


def _addresses(outputs: Any) -> list[int]:
    return [value.untyped_storage().data_ptr() for value in outputs if isinstance(value, Tensor)]
