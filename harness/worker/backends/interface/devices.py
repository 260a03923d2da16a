"""What it takes to run on an accelerator, from a process that forks."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import Any

import torch

from harness.errors import UnavailableError
from harness.worker.patches import patched

# By default CUDA rounds inside these, far beyond what the type of the operands suggests.
FULL_PRECISION = {
    "torch.backends.cudnn.allow_tf32": False,
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction": False,
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction": False,
}
_POISON = 0x5A  # as glibc fills fresh memory on the CPU
_DEFAULT_POOL = (0, 0)


def torch_module_for(device: str) -> Any:
    """As `torch.cuda` is for "cuda:1"."""
    return getattr(torch, device.partition(":")[0], None)


def require_device(device: str) -> None:
    kind, _, index = device.partition(":")
    if kind == "cpu":
        return
    module = torch_module_for(device)
    if not hasattr(module, "is_available"):
        raise UnavailableError(f"torch {torch.__version__} knows no device {kind!r}")
    if not module.is_available() or int(index or 0) >= module.device_count():
        raise UnavailableError(
            f"torch {torch.__version__} sees no {device} device here; "
            "it needs the hardware, its driver, and a torch built for it"
        )


def is_gpu_open() -> bool:
    """Whether this process has opened a GPU, after which no fork of it can use one."""
    return any(module.is_initialized() for module in (torch.cuda, torch.xpu)) or _is_driver_open()


def _is_driver_open() -> bool:
    """Counting CUDA's devices opens its driver, and torch keeps no record of that."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))  # an error before cuInit


@contextlib.contextmanager
def hidden_accelerators() -> Iterator[None]:
    """For a warm-up on the CPU. Dynamo would open the GPU, only to save its random state."""
    import torch._dynamo.trace_rules as rules
    import torch.utils._triton as triton_support

    visible = [module for module in (torch.cuda, torch.xpu) if module.is_available()]
    with contextlib.ExitStack() as stack:
        for module in visible:
            stack.enter_context(patched(f"{module.__name__}:is_available", lambda: False))
        if visible:  # with no GPU in sight, a fake tensor mode has this ask the driver for one
            guard = "torch._C:_ensureCUDADeviceGuardSet"
            stack.enter_context(patched(guard, lambda: None, since=(2, 10)))
        yield
    if visible:  # forget what was concluded from their absence
        for function in vars(triton_support).values():
            getattr(function, "cache_clear", lambda: None)()
        rules.clear_lru_cache()
        rules.get_torch_obj_rule_map()


def error_on(device: str) -> Exception | None:
    """After an illegal access or a failed assertion, CUDA answers every request with that error."""
    try:
        torch.ones(1, device="cpu").to(device).cpu()
    except Exception as error:
        return error
    return None


def poison_cached_blocks(device: str) -> None:
    """Or the caching allocator may hand out the block in which eager has left the right answer."""
    place, module = torch.device(device), torch_module_for(device)
    if not hasattr(module, "memory_snapshot"):
        return
    module.synchronize(place)
    for segment in module.memory_snapshot():
        # A graph's private pool holds live outputs in blocks that count as free.
        if tuple(segment["segment_pool_id"]) == _DEFAULT_POOL:
            owner = torch.device(place.type, segment["device"])
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    wrap: Any = torch._C._construct_storage_from_data_pointer
                    wrap(block["address"], owner, block["size"]).fill_(_POISON)
    module.synchronize(place)
