"""Runs inductor's kernels in the interpreter, in place of its autotuner and a GPU."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import triton
from torch import Tensor
from torch._inductor.codecache import PyCodeCache
from torch._inductor.runtime.hints import TRITON_MAX_BLOCK, HeuristicType
from triton.runtime.interpreter import TensorHandle

from harness.errors import EmulationError, OutOfBoundsError
from harness.worker.backends.interpreter import block_types, language, libdevice
from harness.worker.backends.interpreter.memory import Memory, MisalignedAddressError
from harness.worker.backends.interpreter.sm90 import Compiler
from harness.worker.patches import original, patch, wrap

_MOST_SECONDS = 30  # for all the kernels of a case
_MANY_STEPS = 32  # along one axis; beyond that, larger blocks save the interpreter's time
_TUNABLE = (HeuristicType.POINTWISE, HeuristicType.REDUCTION, HeuristicType.PERSISTENT_REDUCTION)
_CONSTRAINTS = ("RSPLIT_SIZE", "combo_grid_meta", "min_xblock", "min_rblock", "tma_min_block_sizes")
# The builder's methods through which every access goes, and where each has its mask.
_ACCESSES = {
    "create_masked_load": ("a load", 0, 1),
    "create_masked_store": ("a store", 0, 2),
    "create_atomic_rmw": ("an atomic update", 1, 3),
    "create_atomic_cas": ("an atomic update", 0, None),
}


class Launcher:
    """`tuning` chooses the block sizes: inductor's first choice, its last, or small ones."""

    def __init__(self) -> None:
        self.compiles = False  # each kernel is also compiled for a GPU
        self._compiler = Compiler()
        self._memory, self._deadline = Memory(()), math.inf
        self.reset()

    def reset(self) -> None:
        self.tuning = self.launches = 0
        self._seconds = 0.0

    def install(self) -> None:
        block_types.install()
        language.install()
        libdevice.install()
        for method, access in _ACCESSES.items():
            target = f"{language.BUILDER}.{method}"
            patch(target, self._checked(original(target), *access))
        patch("torch._inductor.async_compile:AsyncCompile.triton", _load)
        wrap(
            "torch._inductor.runtime.triton_heuristics:CachingAutotuner.run",
            lambda _, kernel, *args, **__: self._launch(kernel, args),
            must_run=True,
        )

    def _launch(self, kernel: Any, given: Sequence[Any]) -> None:
        config = _config(kernel, self.tuning)
        if self.compiles and not self.tuning:
            self._compiler.compile(kernel, config)
        started = time.process_time()
        self._deadline = started + _MOST_SECONDS - self._seconds
        try:
            self._interpret(kernel, config, given)
        except (OutOfBoundsError, MisalignedAddressError, language.DeviceAssertError) as fault:
            blocks = ", ".join(f"{name}={size}" for name, size in config.kwargs.items())
            place = kernel.fn.__name__ + (f" with {blocks}" if blocks else "")
            raise type(fault)(f"{fault}, in {place}") from None
        except EmulationError:
            raise
        except Exception as error:
            # It is inductor's fault if the real compiler refuses the kernel too, and else ours.
            self._compiler.compile(kernel, config)
            raise EmulationError(f"{type(error).__name__}: {error}") from error
        finally:
            self._seconds += time.process_time() - started
        self.launches += 1

    def _interpret(self, kernel: Any, config: Any, given: Sequence[Any]) -> None:
        given, grid = kernel._interpret_args_grid(given, config)
        names = [name for name in kernel.fn.arg_names if name not in config.kwargs]
        values = dict(zip(names, given, strict=False))
        _check_claims(kernel, values)
        self._memory = Memory([(n, v) for n, v in values.items() if isinstance(v, Tensor)])
        arguments = dict(config.kwargs)
        for name, value in values.items():
            declared = kernel.triton_meta["signature"][name]
            value = self._memory.pointer(name) if isinstance(value, Tensor) else value
            arguments[name] = value if declared == "constexpr" else language.scalar(value, declared)
        function = language.interpreted(kernel.fn.fn)
        language.builder.set_grid_dim(*grid)
        with np.errstate(all="ignore"):
            for index in _programs(grid, backwards=self.tuning == 2):
                language.builder.set_grid_idx(*index)
                function(**arguments)

    def _checked(
        self, method: Callable[..., Any], access: str, pointer_at: int, mask_at: int | None
    ) -> Callable[..., Any]:
        def checked(*given: Any, **keywords: Any) -> Any:
            if time.process_time() > self._deadline:
                raise EmulationError(f"its kernels take more than {_MOST_SECONDS} s to interpret")
            pointer, arguments = given[pointer_at], list(given)
            active = True if mask_at is None else given[mask_at].data
            mask = np.broadcast_to(active, pointer.data.shape).astype(bool)
            width = max(1, pointer.get_element_ty().primitive_bitwidth // 8)
            real = self._memory.addresses(access, pointer.data, mask, width)
            arguments[pointer_at] = TensorHandle(real, pointer.dtype)
            return method(*arguments, **keywords)

        return checked


def _load(_: Any, name: str, source: str, *__: Any, **___: Any) -> Any:
    return getattr(PyCodeCache.load(source), name)


def _programs(grid: Sequence[int], *, backwards: bool) -> Iterator[tuple[int, ...]]:
    """A GPU promises no order."""
    return itertools.product(*(range(count)[:: -1 if backwards else 1] for count in grid))


def _config(kernel: Any, tuning: int) -> Any:
    """Any block size here is one that inductor's coordinate descent could arrive at."""
    offered = kernel.configs[-1 if tuning else 0]
    is_constrained = any(map(kernel.inductor_meta.get, _CONSTRAINTS))
    if kernel.heuristic_type not in _TUNABLE or is_constrained:
        return offered
    blocks = dict(offered.kwargs)
    for axis, hint in kernel.size_hints.items():
        if (name := f"{axis.upper()}BLOCK") in blocks:
            wanted = max(1, hint // 2) if tuning == 2 else blocks[name]
            blocks[name] = min(max(wanted, hint // _MANY_STEPS), TRITON_MAX_BLOCK[axis.upper()])
    while math.prod(blocks.values()) > max(2**16, math.prod(offered.kwargs.values())):
        blocks[max(blocks, key=blocks.__getitem__)] //= 2
    return triton.Config(blocks, num_warps=offered.num_warps, num_stages=offered.num_stages)


def _check_claims(kernel: Any, values: dict[str, Any]) -> None:
    """Triton vectorises its accesses on the strength of these."""
    for (position,), claims in kernel.triton_meta["configs"][0].items():
        name = kernel.fn.arg_names[position]
        value = values[name].data_ptr() if isinstance(values[name], Tensor) else values[name]
        for claim, divisor in claims:
            if claim == "tt.divisibility" and value % divisor:
                cause = f"is declared a multiple of {divisor}, and is not"
                raise MisalignedAddressError(f"misaligned address: {name} {cause}")
