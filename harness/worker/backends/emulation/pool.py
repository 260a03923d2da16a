"""Builds `pool.cpp` against the installed torch, and gives it a Python face."""

import contextlib
import ctypes
import hashlib
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from filelock import FileLock
from torch._inductor.runtime.runtime_utils import cache_dir

from harness.errors import UnavailableError
from harness.worker.backends.compiler.kernel_cache import is_intact, note_built, private_copy

_SOURCE = Path(__file__).with_suffix(".cpp")


class Pool:
    """The process's one emulated pool. Creating it replaces torch's CPU allocator for good."""

    def __init__(self, compiler: str) -> None:
        with private_copy(_build(compiler)) as copy:
            self._library = ctypes.PyDLL(copy)  # PyDLL keeps the GIL
        if not self.call("install"):
            raise UnavailableError("there is no address space for the emulated graph pool")

    def call(self, name: str, *arguments: int | str) -> int:
        """Call one of the C functions. Storages and tensors are passed as their `_cdata`."""
        function = getattr(self._library, name)
        function.restype = ctypes.c_int64
        return int(
            function(*(a.encode() if isinstance(a, str) else ctypes.c_int64(a) for a in arguments))
        )

    @contextlib.contextmanager
    def nested(self, levels: int) -> Iterator[None]:
        """Allocate from the pool (1), or for a moment not from it (-1)."""
        self.call("nest_pool", levels)
        try:
            yield
        finally:
            self.call("nest_pool", -levels)

    def blocks(self) -> dict[int, int]:
        """The size of each live block, by address."""
        found = (ctypes.c_uint64 * (2 * self.call("count_blocks")))()
        self.call("list_blocks", ctypes.addressof(found))
        return dict(zip(found[::2], found[1::2], strict=True))

    def restore(self, checkpoint: int, owners: Iterable[int]) -> None:
        self.call("restore_checkpoint", checkpoint)
        for storage in owners:
            self.call("adopt_block", storage)

    def disown(self, storage: int) -> None:
        if not self.call("disown_block", storage):
            raise RuntimeError("the storage does not own a block of the graph pool")


def _build(compiler: str) -> Path:
    root = Path(torch.__file__).parent
    key = hashlib.sha256(f"{torch.__version__} {root}".encode() + _SOURCE.read_bytes()).hexdigest()
    library = Path(cache_dir()) / f"graph_pool_{key[:16]}.so"
    with FileLock(f"{library}.lock"):
        if not is_intact(library):
            _compile(compiler, root, library)
    return library


def _compile(compiler: str, root: Path, library: Path) -> None:
    command = [
        *(compiler, "-std=c++20", "-O1", "-shared", "-fPIC", str(_SOURCE), "-o", str(library)),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{root}/include", f"-L{root}/lib", "-lc10", f"-Wl,-rpath,{root}/lib"),
    ]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        cause = next((line for line in built.stderr.splitlines() if "error" in line), built.stderr)
        raise UnavailableError(
            f"its CPU emulation does not build against torch {torch.__version__}: {cause:.300}"
        )
    note_built(library)
