"""Builds the C++ kernels of many cases in one call of the compiler.

Most of what g++ spends on a kernel goes into its headers. Each case is still traced, lowered and
scheduled on its own, so its kernels are the very ones that it gets alone.
"""

import contextlib
import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache

_INCLUDE = re.compile(r"^\s*#include .*$", re.MULTILINE)
_ENTRY = re.compile(r'extern "C"\s+(void\s+kernel\()')
_DISPATCH = """
#line 1 "dispatch"
union Argument {{ int64_t integer; double real; }};
extern "C" void kernel(int64_t number, int64_t address) {{
    const Argument* given = reinterpret_cast<const Argument*>(address);
    switch (number) {{ {cases} }}
}}
"""


class UnbatchableError(BaseException):
    """This case has to run alone. It is no Exception, so that it cannot pass for the case's own."""


@dataclass(slots=True)
class _Kernel:
    types: Sequence[str]
    source: str
    is_pending: bool = True
    library: Callable[[int, int], None] | None = None
    number: int = 0

    def wrapped(self) -> str:
        """In a namespace of its own, under a file name that the compiler's errors will quote."""
        body = _ENTRY.sub(r"__attribute__((noinline)) \1", _INCLUDE.sub("", self.source))
        return f'#line 1 "kernel_{self.number}"\nnamespace k{self.number} {{{body}}}\n'

    def call_source(self) -> str:
        arguments = ", ".join(
            f"({kind})given[{at}].{'real' if _is_real(kind) else 'integer'}"
            for at, kind in enumerate(self.types)
        )
        return f"case {self.number}: return k{self.number}::kernel({arguments});"

    def run(self, arguments: Sequence[Any]) -> None:
        tensors = [value for value in arguments if isinstance(value, torch.Tensor)]
        if self.library is None or any(t.numel() and not t.data_ptr() for t in tensors):
            raise UnbatchableError  # a null pointer would take the whole batch down
        values = [v.data_ptr() if isinstance(v, torch.Tensor) else v for v in arguments]
        packed = struct.pack("".join("d" if _is_real(k) else "q" for k in self.types), *values)
        buffer = ctypes.create_string_buffer(packed)
        self.library(self.number, ctypes.addressof(buffer))


def _is_real(kind: str) -> bool:
    return kind.removeprefix("const ") in ("float", "double")


@contextlib.contextmanager
def deferred_kernels(wait: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Gives the function that builds what is pending. A kernel that is called too soon `wait`s."""
    kernels: dict[str, _Kernel] = {}

    def build() -> None:
        _build([kernel for kernel in kernels.values() if kernel.is_pending])

    def declare(_: Any, types: Sequence[str], source: str) -> Callable[..., None]:
        kernel = kernels.setdefault(source, _Kernel(types, source))

        def call(*arguments: Any) -> None:
            # During a compilation this thread holds dynamo's lock, which the others need.
            if kernel.is_pending and torch._guards.TracingContext.try_get() is None:
                wait()
            if kernel.is_pending:
                build()
            kernel.run(arguments)

        return call

    with mock.patch.object(AsyncCompile, "cpp_pybinding", declare):
        yield build


def _build(kernels: list[_Kernel]) -> None:
    """A kernel that does not compile is left without a library, and the others are tried again."""
    for number, kernel in enumerate(kernels):
        kernel.number, kernel.is_pending = number, False
    while kernels:
        includes = dict.fromkeys(i.strip() for k in kernels for i in _INCLUDE.findall(k.source))
        dispatch = _DISPATCH.format(cases="\n".join(kernel.call_source() for kernel in kernels))
        source = "\n".join([*includes, *(kernel.wrapped() for kernel in kernels), dispatch])
        try:
            library = CppPythonBindingsCodeCache.load_pybinding(["int64_t", "int64_t"], source)
        except Exception as error:
            blamed = re.findall(
                r"^kernel_(\d+):.*(?:error|required from)", str(error), re.MULTILINE
            )
            others = [kernel for kernel in kernels if str(kernel.number) not in blamed]
            kernels = others if len(others) < len(kernels) else []
        else:
            for kernel in kernels:
                kernel.library = library
            return
