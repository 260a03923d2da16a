"""Inductor with cudagraph trees: on real CUDA graphs, or on emulated ones where there is no GPU."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch._inductor.cudagraph_trees as trees
import torch._inductor.output_code
from torch import Tensor

from harness.errors import EmulationError
from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind
from harness.worker.backends.emulation.install import install
from harness.worker.backends.inductor import Inductor, require_cxx
from harness.worker.backends.interface.backend import Setup
from harness.worker.backends.interface.placement import Placement
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded, describe_error
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import layout_of, tensors_in
from harness.worker.patches import wrap


def graphed(fn: Callable[..., Any], mutated: list[int], **options: Any) -> Callable[..., Any]:
    compiled = torch.compile(fn, **options)

    def call(*args: Any) -> Any:
        for at, x in enumerate(tensors_in(args)):
            if at in mutated:  # a graph may only write to inputs that never move
                torch._dynamo.mark_static_address(x, guard=False)
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(*args)

    return call


def _mutated(expected: list[Observation]) -> list[int]:
    """Positions among the tensor arguments."""
    return sorted({at for seen in expected for at in seen.written})


class CudagraphTrees(Inductor):
    # The first call warms up and the second records, so four calls give two replays.
    contract = Contract(layout="order", keeps_outputs=False, repeats=4)

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        if not name.device and torch.cuda.is_available():
            self.placement = Placement.on("cuda")
        self.emulated = torch.device(self.device).type == "cpu"
        if self.emulated:
            self.placement = replace(self.placement, script_device="cuda")
        self._replays = 0
        self._skips = _SkipLog()
        self._mutated: list[int] = []
        self._first: Frame | None = None  # of the calls in a row with one layout

    def prepare(self) -> None:
        if self.emulated:
            install(require_cxx(), has_warm_up=self.device == "cpu")
            self.properties.append(
                "PyTorch's tree manager runs on emulated CUDA primitives, not on a GPU"
            )
        super().prepare()
        # `path_state` and the `cudagraph_skips` counter both mislead; only this call is a replay.
        wrap("torch._inductor.cudagraph_trees:CUDAGraphTreeManager.execute_node", self._replay)
        self._skips.listen()

    def is_reusable(self, error: BaseException | None) -> bool:
        return False  # the tree manager and its memory pool last as long as the process

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(graphed, {"mutated": _mutated(expected), **self.compile_options(loaded)})

    def compile_options(self, loaded: Loaded) -> dict[str, Any]:
        options = super().compile_options(loaded)
        if options.get("mode", "default") == "default" and not options.get("options"):
            return options | {"mode": "reduce-overhead"}
        chosen = torch._inductor.list_mode_options(options.pop("mode", "default"))
        options["options"] = {**chosen, **options.get("options", {}), "triton.cudagraphs": True}
        return options

    def start(self, setup: Setup) -> None:
        self._mutated, self._feeds_back = _mutated(setup.expected), bool(setup.loaded.feed_back)
        super().start(setup)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        is_fed = turn.call and self._feeds_back  # a new tensor each time, which cannot stay put
        if not turn.repeat:
            self._first = frame
        elif not is_fed:
            frame = self._refilled(frame)
        return super().__call__(turn, frame)

    def _refilled(self, fresh: Frame) -> Frame:
        """`fresh`, but with its mutated inputs copied into the tensors of the first call."""
        first = self._first
        assert first is not None
        static = {placed.storage for at, placed in enumerate(fresh.placed) if at in self._mutated}
        tensors: list[Tensor] = []
        for old, new, placed in zip(first.tensors, fresh.tensors, fresh.placed, strict=True):
            if placed.storage in static and (layout_of(old) != placed.layout or old.grad_fn):
                return fresh  # the call has changed more than its values
            tensors.append(old if placed.storage in static else new)
        storages = [
            first.storages[number].copy_(flat) if number in static else flat
            for number, flat in enumerate(fresh.storages)
        ]
        return fresh.with_tensors(tensors, storages)

    def not_executed(self, *, raised: bool) -> str:
        if self._replays:
            return ""
        if raised:
            return "the case raises before a graph is replayed"
        reason = super().not_executed(raised=raised)
        return reason or f"no graph was replayed: {self._skips.reason or self._silent_skip()}"

    def _silent_skip(self) -> str:
        manager = trees.get_manager(torch.device(self.device).index or 0, False)
        if manager is None or not manager.ids_to_funcs:
            # Up to 2.11 this refusal is neither logged nor counted.
            tensors = self._first.tensors if self._first else []
            overlaps = getattr(torch._inductor.output_code, "complex_memory_overlap", None)
            if overlaps and any(map(overlaps, tensors)):
                return "this release captures no input that may overlap itself"
            return "inductor found no kernel that a graph could hold"
        return "the tree manager never got past warming up and recording"

    def refusal(self, error: BaseException) -> str:
        if isinstance(error, EmulationError):
            return f"beyond the emulation: {describe_error(error)}"
        return super().refusal(error)

    def kind_of(self, error: BaseException) -> Kind:
        is_stale = "output of CUDAGraphs that has been overwritten" in str(error)
        return Kind.STALE_OUTPUT if is_stale else Kind.ERROR

    def _replay(self, execute: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._replays += 1
        return execute(*args, **kwargs)


class _SkipLog(logging.Handler):
    """Keeps PyTorch's own reason for not using a graph."""

    reason = ""

    def listen(self) -> None:
        module = torch._inductor.cudagraph_utils
        for name in ("perf_hint_log", "cudagraphs_log"):  # the first until 2.9, then the second
            if logger := getattr(module, name, None):
                logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if not self.reason and "skipping cudagraph" in text:
            self.reason = text.splitlines()[0].split(" Found from")[0].rstrip(". ")
