"""Has inductor decide as it does for an H100, although the tensors are on the CPU."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from torch._inductor import config
from torch._inductor.runtime import hints

from harness.worker.patches import expect, patch

_H100 = {
    "type": "cuda",
    "index": 0,
    "multi_processor_count": 132,
    "cc": 90,
    "major": 9,
    "regs_per_multiprocessor": 65536,
    "max_threads_per_multi_processor": 2048,
    "max_threads_per_block": 1024,
    "warp_size": 32,
}
# Other callers of `is_gpu` go on to streams and device guards, so the answer depends on who asks.
# Each has the name of its decision, if the warm-up has to meet that.
_CALLERS = {
    "ir": {"create": "unrolling", "simplify_and_reorder": "loop order", "get_read_writes": ""},
    "scheduler": {"is_gpu": "fusion", "_compute_attrs": "loop merging"},
    "compile_fx": {
        "get_input_idxs_to_check": "copying misaligned inputs",
        "maybe_disable_comprehensive_padding": "padding",
    },
    "utils": {"should_assume_input_aligned": "alignment", "use_scatter_fallback": ""},
    "lowering": {"index_put_impl_": ""},
    "fx_passes.post_grad": {"should_prefer_unfused_addmm": "", "should_prefer_unfused_baddbmm": ""},
}


def decide_as_for_a_gpu() -> None:
    """The warm-up has to compile a reduction."""
    for module in _CALLERS:
        importlib.import_module(f"torch._inductor.{module}")  # or it would import our answer
    for module, callers in _CALLERS.items():
        asked = {caller: _expected(module, decision) for caller, decision in callers.items()}
        patch(f"torch._inductor.{module}:is_gpu", functools.partial(_is_gpu, asked))
    fields: Any = {k: v for k, v in _H100.items() if k in hints.DeviceProperties._fields}
    h100 = hints.DeviceProperties(**fields)
    patch("torch._inductor.runtime.hints:DeviceProperties.create", lambda _: h100)
    # A GPU's 0-dim tensor is a pointer.
    patch("torch._inductor.graph:GraphLowering.is_unspec_arg", lambda *_: False)
    patch("torch.utils._triton:triton_hash_with_backend", lambda: "interpreter")
    patch("torch._inductor.runtime.triton_helpers:set_driver_to_cpu", lambda: None)
    patch("torch._inductor.config:cpu_backend", "triton")
    patch("torch._inductor.config:autotune_local_cache", False)


def _expected(module: str, decision: str) -> Callable[[], None]:
    # Without that setting, no device merges its loops late.
    if not decision or (decision == "loop merging" and not config.loop_ordering_after_fusion):
        return lambda: None
    return expect(f"asks torch._inductor.{module}.is_gpu about {decision}")


def _is_gpu(asked: dict[str, Callable[[], None]], _: str | None) -> bool:
    caller = sys._getframe(1).f_code.co_name
    if caller == "<genexpr>":
        caller = sys._getframe(2).f_code.co_name
    if caller in asked:
        asked[caller]()
    return caller in asked
