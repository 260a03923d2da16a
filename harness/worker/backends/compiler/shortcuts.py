"""Work that torch.compile repeats in every process or compilation, and that decides nothing."""

import contextlib
import functools
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import sympy
import torch
from torch._inductor import codecache, cpu_vec_isa
from torch._inductor.runtime.runtime_utils import cache_dir

from harness.codec import digest
from harness.worker.patches import patch, patched, wrap

_ISA = "torch._inductor.cpu_vec_isa:VecISA"
_simplify = sympy.simplify
_remembered = functools.lru_cache(20_000, typed=True)(_simplify)


def skip_guard_timing() -> None:
    """After each compilation dynamo flushes the CPU's caches to time its guards, for a log line."""
    patch("torch._dynamo.guards:profile_guard_manager", lambda *_: 0.0, since=(2, 6))


def hash_sources() -> None:
    """The graph caches' keys hold hashes of torch and of Triton, at half a second each."""
    codecache.torch_key()
    with contextlib.suppress(ImportError, RuntimeError):  # there is no Triton
        from torch._inductor.runtime.triton_compat import triton_key

        triton_key()


@contextlib.contextmanager
def batch_shortcuts() -> Iterator[None]:
    """Only for a batch, so that a divergence is confirmed without them."""
    with (
        patched("sympy:simplify", simplify),
        patched("torch._inductor.codecache:FxGraphCachePickler.debug_lines", lambda *_: []),
        patched("torch._dynamo.config:run_gc_after_compile", False, since=(2, 7)),
    ):
        yield


def simplify(expression: Any, *args: Any, **kwargs: Any) -> Any:
    """The code generator asks it about every index, and most are plain sums already."""
    if args or kwargs or not isinstance(expression, sympy.Expr):
        return _simplify(expression, *args, **kwargs)
    terms = (term.as_coeff_Mul() for term in sympy.Add.make_args(expression))
    is_linear = all(n.is_Integer and (x.is_Symbol or x == 1) for n, x in terms)
    return expression if is_linear else _remembered(expression)


def remember_instruction_sets() -> bool:
    """Whether the compiler can build for each instruction set that the CPU has.

    Inductor starts an interpreter for each one to find out. Its successes are kept in the cache.
    """
    answers: list[bool] = []
    machine = [torch.__file__, str(torch.__version__), platform.node(), os.environ.get("CXX", "")]

    def check_quickly(check: Callable[..., bool], isa: Any, code: str) -> bool:
        """Older releases import torch in that interpreter, where loading its library will do."""
        library = str(Path(torch.__file__).with_name("lib") / "libtorch.so")
        load = f"from ctypes import CDLL; CDLL({library!r}); CDLL('__lib_path__')"
        if not getattr(isa, "_avx_py_load", "").lstrip().startswith("import torch"):
            return False
        with patched(f"{_ISA}._avx_py_load", load):
            return check(isa, code)

    def check_afresh(check: Callable[..., bool], isa: Any, code: str) -> bool:
        """A damaged file or a killed compiler must not leave the vector code untested."""
        with (
            tempfile.TemporaryDirectory(dir=cache_dir()) as empty,
            patched("torch._inductor.codecache:cache_dir", lambda: empty),
        ):
            return check(isa, code)

    def check_build(check: Callable[..., bool], isa: Any, code: str) -> bool:
        marker = Path(cache_dir(), f"isa-{digest([*machine, isa.build_arch_flags(), code])}")
        is_known = marker.exists() or check_quickly(check, isa, code) or check(isa, code)
        answers.append(is_known or check_afresh(check, isa, code))
        if answers[-1]:
            with contextlib.suppress(OSError):
                marker.touch()
        return answers[-1]

    wrap(f"{_ISA}.check_build", check_build)
    cpu_vec_isa.valid_vec_isa_list()
    return all(answers)
