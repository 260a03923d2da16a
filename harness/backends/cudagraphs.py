"""Inductor with cudagraph trees: on real CUDA graphs, or on emulated ones where there is no GPU."""

import logging
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.cudagraph_trees as trees
import torch._inductor.output_code
from torch import Tensor

from harness.backends.emulation.install import install
from harness.backends.inductor import Inductor, require_cxx
from harness.backends.route import Route
from harness.errors import EmulationError
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded, describe_error
from harness.oracle.observe import Observation
from harness.oracle.schedule import Turn
from harness.oracle.tensors import layout_of, tensors_in
from harness.protocol.names import BackendName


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
            self.device = "cuda"
        self.emulated = torch.device(self.device).type == "cpu"
        self._replays = 0
        self._skips = _SkipLog()
        self._mutated: list[int] = []
        self._first: Frame | None = None  # of the calls in a row with one layout

    def prepare(self) -> None:
        if self.emulated:
            install(require_cxx())
            self.properties.append(
                "PyTorch's tree manager runs on emulated CUDA primitives, not on a GPU"
            )
        super().prepare()
        self._count_replays()
        self._skips.listen()

    def is_reusable(self, error: BaseException | None) -> bool:
        return False  # the tree manager and its memory pool last as long as the process

    @property
    def script_device(self) -> str:
        return "cuda" if self.emulated else self.device

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(graphed, {"mutated": _mutated(expected), **self.compile_options(loaded)})

    def compile_options(self, loaded: Loaded) -> dict[str, Any]:
        options = super().compile_options(loaded)
        if options.get("mode", "default") == "default" and not options.get("options"):
            return options | {"mode": "reduce-overhead"}
        chosen = torch._inductor.list_mode_options(options.pop("mode", "default"))
        options["options"] = {**chosen, **options.get("options", {}), "triton.cudagraphs": True}
        return options

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        self._mutated, self._feeds_back = _mutated(expected), bool(loaded.feed_back)
        super().start(fn, loaded, expected)

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        is_fed = bool(
            turn.call and self._feeds_back
        )  # a new tensor each time, which cannot stay put
        frame = self._refilled(turn.frame) if turn.repeat and not is_fed else turn.frame
        if not turn.repeat:
            self._first = frame
        return super().__call__(Turn(frame, turn.call))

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
        return Frame(fresh.with_tensors(tensors), storages, fresh.placed)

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

    def is_stale_output(self, error: BaseException) -> bool:
        return "output of CUDAGraphs that has been overwritten" in str(error)

    def _count_replays(self) -> None:
        # `path_state` and the `cudagraph_skips` counter both mislead; only this call is a replay.
        original = trees.CUDAGraphTreeManager.execute_node

        def execute_node(*args: Any, **kwargs: Any) -> Any:
            self._replays += 1
            return original(*args, **kwargs)

        trees.CUDAGraphTreeManager.execute_node = execute_node  # type: ignore[method-assign]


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
