"""Builds the C++ kernels of many cases in one call of the compiler.

Most of what g++ spends on a kernel goes into its headers. Each case is still traced, lowered and
scheduled in a process of its own, so its kernels are the very ones that it gets alone. Once built,
a kernel has a link in the kernel cache to its library, by which any process finds it.
"""

import contextlib
import ctypes
import functools
import os
import platform
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch._inductor import config
from torch._inductor.codecache import CppCodeCache, CppPythonBindingsCodeCache
from torch._inductor.cpp_builder import CppBuilder, CppTorchDeviceOptions
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.runtime.runtime_utils import cache_dir

from harness.codec import digest
from harness.errors import UnbatchableError
from harness.protocol.messages import Build, Kernel
from harness.worker.backends.compiler.kernel_cache import is_intact, private_copy
from harness.worker.patches import original, patched

_DECLARE = "torch._inductor.async_compile:AsyncCompile.cpp_pybinding"
_INCLUDE = re.compile(r"^\s*#include .*$", re.MULTILINE)
_ENTRY = re.compile(r'extern "C"\s+(void\s+kernel\()')
_ARGUMENT = "union Argument { int64_t integer; double real; };"
# In a namespace of its own, under a file name that the compiler's errors will quote.
_WRAPPED = """
#line 1 "{name}"
namespace of_{name} {{{body}}}
extern "C" int {name}(const Argument* given) {{
    try {{ of_{name}::kernel({arguments}); }} catch (...) {{ return 1; }}
    return 0;
}}
"""


class _Libraries(CppCodeCache):
    """With the flags and the precompiled header of inductor's kernels, and no Python bindings."""

    cache: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]
    cpp_compile_command_flags = CppPythonBindingsCodeCache.cpp_compile_command_flags

    @classmethod
    def _get_uncompiled_header(cls, device: str) -> str | None:
        return CppPythonBindingsCodeCache._get_uncompiled_header(device)

    @classmethod
    def _load_library(cls, path: str, key: str) -> Any:
        """Only its path: whoever needs a kernel loads it."""
        return path


class Kernels:
    """Made in the fork server, whose settings are those of every batch."""

    def __init__(self) -> None:
        self._names = [name for name in config.get_config_copy() if name.startswith("cpp")]
        self._usual = self._settings()
        flags = CppTorchDeviceOptions(
            vec_isa=pick_vec_isa(), device_type="cpu", **_Libraries.cpp_compile_command_flags
        )
        command = CppBuilder(name="o", sources="i", BuildOption=flags).get_command_line()
        machine = (platform.node(), str(torch.__version__), command)
        self._folder = Path(cache_dir(), f"kernels-{digest([*machine, self._usual])}")

    def _settings(self) -> str:
        values = (getattr(config, name) for name in self._names)
        return repr([os.environ.get("CXX"), str(pick_vec_isa()), *values])

    @contextlib.contextmanager
    def deferred(self, wait_for: Callable[[Build], None]) -> Iterator[None]:
        """Inductor goes on without its kernels, until one of them is called."""
        own_build = original(_DECLARE)
        pending: dict[Kernel, None] = {}
        functions: dict[Kernel, Any] = {}

        def load() -> None:
            if missing := [k for k in pending if not is_intact(self._folder / k.name)]:
                wait_for(Build(str(self._folder), tuple(missing)))
            try:
                for kernel in pending:
                    library = _loaded(os.path.realpath(self._folder / kernel.name))
                    functions[kernel] = library[kernel.name]
            except OSError:  # alone, the error comes at the time and in the words that users get
                raise UnbatchableError from None
            pending.clear()

        def declare(compiler: Any, types: list[str], source: str) -> Any:
            if self._settings() != self._usual:  # the case has flags of its own
                return own_build(compiler, types, source)
            pending[kernel := Kernel(tuple(types), source)] = None

            def call(*arguments: Any) -> None:
                if pending:
                    load()
                if functions[kernel](_packed(kernel, arguments)):
                    raise UnbatchableError

            return call

        with patched(_DECLARE, declare):
            yield
        load()  # one that is never called must compile too


@functools.cache
def _loaded(path: str) -> ctypes.CDLL:
    with private_copy(path) as copy:
        return ctypes.CDLL(copy)


def _packed(kernel: Kernel, arguments: Sequence[Any]) -> bytes:
    try:
        values = [v.data_ptr() if isinstance(v, torch.Tensor) else v for v in arguments]
        return struct.pack("".join("d" if _is_real(k) else "q" for k in kernel.types), *values)
    except (struct.error, RuntimeError):
        raise UnbatchableError from None


def _is_real(kind: str) -> bool:
    return kind.removeprefix("const ") in ("float", "double")


def _wrapped(kernel: Kernel) -> str:
    body = _ENTRY.sub(r"__attribute__((noinline)) \1", _INCLUDE.sub("", kernel.source))
    arguments = ", ".join(
        f"({kind})given[{at}].{'real' if _is_real(kind) else 'integer'}"
        for at, kind in enumerate(kernel.types)
    )
    return _WRAPPED.format(name=kernel.name, body=body, arguments=arguments)


def build(order: Build) -> None:
    """A kernel that does not compile is left without a link, and the others are tried again."""
    kernels = [k for k in order.kernels if not is_intact(Path(order.folder, k.name))]
    while kernels:
        _Libraries.cache.clear()  # which would vouch for a file that has been damaged since
        includes = dict.fromkeys(i.strip() for k in kernels for i in _INCLUDE.findall(k.source))
        try:
            library = _Libraries.load("\n".join([*includes, _ARGUMENT, *map(_wrapped, kernels)]))
        except Exception as error:
            blamed = re.findall(r"^(\w+):.*(?:error|required from)", str(error), re.MULTILINE)
            others = [kernel for kernel in kernels if kernel.name not in blamed]
            kernels = others if len(others) < len(kernels) else []
        else:
            for kernel in kernels:
                _link(Path(order.folder, kernel.name), library)
            return


def _link(path: Path, library: str) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.symlink_to(library)
        partial.replace(path)
