"""Errors that come from the machine. They say nothing about PyTorch, whichever side meets them."""

import errno
import re
import traceback

from harness.errors import DAMAGED_CACHE, DISK_FULL
from harness.worker.oracle.calls.loading import describe_error, innermost

_NO_DISK = (DISK_FULL, "Disk quota exceeded")
_NO_MEMORY = re.compile(
    r"(CUDA|XPU|HIP)( error:|\]:)? out of memory|_STATUS_(\w+_)?ALLOC(ATION)?_FAILED"
)
_SYSTEM = (errno.EFBIG, errno.EIO, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_OF_THE_SYSTEM = (DAMAGED_CACHE, *(f"[Errno {number}] " for number in _SYSTEM))
# What a compiler says when it lacks memory, room or a part of its toolchain, or is killed.
_OF_THE_COMPILER = re.compile(
    r"memory exhausted|out of memory|Cannot allocate memory|bad_alloc|failed to map segment"
    r"|Killed|Terminated|with signal|File size limit|File too large|Input/output error|Bus error"
    r"|precompiled header|\bPCH |cannot execute|(Python|omp)\.h'?(: No such file| file not found)"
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
        return f"out of device memory: {describe_error(error)}"
    if any(phrase in text for phrase in _OF_THE_SYSTEM):
        return f"this machine has failed: {describe_error(error)}"
    if said := _compilers_fault(innermost(error)):
        return f"the C++ compiler has failed on this machine: {said:.300}"
    is_building = any(frame.filename.endswith(_TRITON_BUILD) for frame in frames)
    if is_building or any(phrase in text for phrase in _NO_TOOL):
        return f"this machine cannot build for the GPU: {describe_error(error)}"
    return ""


def _compilers_fault(error: BaseException) -> str:
    """In its own words, unless those are about the code that it was given."""
    if type(error).__name__ == "InvalidCxxCompiler":
        return str(error)
    if type(error).__name__ != "CppCompileError":
        return ""
    lines = getattr(error, "output", "").strip().splitlines()
    if said := next(filter(_OF_THE_COMPILER.search, lines), ""):
        return str(said).strip()
    return "" if any("error" in line for line in lines) else " ".join(lines) or "it printed nothing"


def exceeds_the_device(error: BaseException) -> bool:
    """One allocation larger than the whole device. Where eager needs none, its size is wrong."""
    sizes = _SIZES.search(str(error))
    return "more than 1EB" in str(error) or bool(sizes and float(sizes[1]) > float(sizes[2]))
