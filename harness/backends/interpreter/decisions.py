"""Has inductor decide as it does for an H100, although the tensors are on the CPU."""

import functools
import sys
from types import ModuleType
from typing import Any

import torch
import torch.utils._triton
from torch._inductor import compile_fx, config, ir, lowering, scheduler, utils
from torch._inductor.fx_passes import post_grad
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import hints, triton_helpers

from harness.errors import UnavailableError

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
_CALLERS: dict[ModuleType, dict[str, str]] = {
    ir: {"create": "unrolling", "simplify_and_reorder": "loop order", "get_read_writes": ""},
    scheduler: {"is_gpu": "fusion", "_compute_attrs": "loop merging"},
    compile_fx: {
        "get_input_idxs_to_check": "copying misaligned inputs",
        "maybe_disable_comprehensive_padding": "padding",
    },
    utils: {"should_assume_input_aligned": "alignment", "use_scatter_fallback": ""},
    lowering: {"index_put_impl_": ""},
    post_grad: dict.fromkeys(("should_prefer_unfused_addmm", "should_prefer_unfused_baddbmm"), ""),
}
_taken: set[str] = set()


def decide_as_for_a_gpu() -> None:
    for module, callers in _CALLERS.items():
        vars(module)["is_gpu"] = functools.partial(_is_gpu, callers)
    fields: Any = {k: v for k, v in _H100.items() if k in hints.DeviceProperties._fields}
    replaced: list[tuple[Any, str, Any]] = [
        (hints.DeviceProperties, "create", lambda _: hints.DeviceProperties(**fields)),
        (GraphLowering, "is_unspec_arg", lambda *_: False),  # a GPU's 0-dim tensor is a pointer
        (torch.utils._triton, "triton_hash_with_backend", lambda: "interpreter"),
        (triton_helpers, "set_driver_to_cpu", lambda: None),
    ]
    for owner, name, replacement in replaced:
        getattr(owner, name)
        setattr(owner, name, replacement)
    config.cpu_backend = "triton"
    config.autotune_local_cache = False


def require_every_decision() -> None:
    """After a compilation that has a reduction, each named decision must have come to us."""
    named = {what for callers in _CALLERS.values() for what in callers.values() if what}
    if not config.loop_ordering_after_fusion:  # without it, no device merges its loops late
        named.remove("loop merging")
    if missed := sorted(named - _taken):
        raise UnavailableError(
            f"on torch {torch.__version__} it cannot take a GPU's decisions on {', '.join(missed)}"
        )


def _is_gpu(callers: dict[str, str], _: str | None) -> bool:
    caller = sys._getframe(1).f_code.co_name
    if caller == "<genexpr>":
        caller = sys._getframe(2).f_code.co_name
    if caller in callers:
        _taken.add(callers[caller])
    return caller in callers
