"""Errors that come from the machine. They say nothing about PyTorch, whichever side meets them."""

import re
import traceback

from harness.errors import DISK_FULL, OUT_OF_DEVICE_MEMORY
from harness.worker.oracle.calls.loading import describe_error, innermost

_NO_DISK = (DISK_FULL, "Disk quota exceeded")
_NO_MEMORY = re.compile(
    r"(CUDA|XPU|HIP)( error:|\]:)? out of memory|_STATUS_(\w+_)?ALLOC(ATION)?_FAILED"
)
_NO_TOOL = ("CUDA_HOME environment variable is not set", "libcuda.so cannot found")
_TRITON_BUILD = "triton/runtime/build.py"  # it compiles Triton's own C code, and no kernel
_SIZES = re.compile(r"allocate ([\d.]+) GiB\. GPU \d+ has a total capacity of ([\d.]+) GiB")


def machine_fault(error: BaseException) -> str:
    """What the machine lacks, if that is why `error` was raised."""
    text, frames = str(error), traceback.extract_tb(innermost(error).__traceback__)
    if any(phrase in text for phrase in _NO_DISK):
        return DISK_FULL
    if _NO_MEMORY.search(text):
        return f"{OUT_OF_DEVICE_MEMORY}: {describe_error(error)}"
    is_building = any(frame.filename.endswith(_TRITON_BUILD) for frame in frames)
    if is_building or any(phrase in text for phrase in _NO_TOOL):
        return f"this machine cannot build for the GPU: {describe_error(error)}"
    return ""


def exceeds_the_device(error: BaseException) -> bool:
    """One allocation larger than the whole device. Where eager needs none, its size is wrong."""
    sizes = _SIZES.search(str(error))
    return "more than 1EB" in str(error) or bool(sizes and float(sizes[1]) > float(sizes[2]))
