"""CUDA's maths library, which the interpreter lacks, in terms of eager's ops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton.language import core
from triton.language.extra.cuda import libdevice as declarations
from triton.runtime import interpreter

from harness.errors import EmulationError
from harness.worker.backends.interpreter.language import BUILDER
from harness.worker.patches import add, patch


def _ilogb(x: Tensor) -> Tensor:
    limits = torch.iinfo(torch.int32)
    exponent = torch.where(x.isinf(), limits.max, torch.frexp(x).exponent - 1)
    return torch.where((x == 0) | x.isnan(), limits.min, exponent)


def _fma(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return torch.from_numpy(
        np.asarray(x.numpy().astype(np.longdouble) * y.numpy() + z.numpy(), "d")
    )


_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 "
    "floor fmod hypot isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt signbit sin sinh "
    "sqrt tan tanh trunc"
)
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    **dict.fromkeys(("nearbyint", "rint", "llrint"), torch.round),  # all round halves to even
    **dict.fromkeys(("finite", "isfinite"), torch.isfinite),
    **dict.fromkeys(("fmul_rn", "dmul_rn"), torch.mul),
    **dict.fromkeys(("fdiv_rn", "ddiv_rn"), torch.div),
    **dict.fromkeys(("frcp_rn", "drcp_rn"), torch.reciprocal),
    **{name: getattr(torch.special, f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")},
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
    "erfcx": torch.special.erfcx,
    "fma": _fma,
    "ilogb": _ilogb,
    "ldexp": lambda x, exponent: torch.from_numpy(np.ldexp(x.numpy(), exponent.numpy())),
    "powi": torch.pow,
}


def install() -> None:
    """Calls go through CUDA's declarations, so a type that those refuse is refused here too."""
    for name, declared in vars(declarations).items():
        if core.is_builtin(declared):
            bound = functools.partial(declared, _semantic=interpreter.interpreter_semantic)
            add(f"triton.language.extra.libdevice:{name}", bound)
    patch(f"{BUILDER}.create_extern_elementwise", _call)


def _call(
    library: str, path: str, symbol: str, handles: Sequence[Any], result: Any, is_pure: bool
) -> Any:
    name = symbol.removeprefix("__nv_")
    function = _FUNCTIONS.get(name) or (name[-1] in "fd" and _FUNCTIONS.get(name[:-1]))
    if not function:
        raise EmulationError(f"libdevice's {name}")
    values = function(*(torch.from_numpy(np.array(handle.data)) for handle in handles))
    data = values.numpy().astype(interpreter._get_np_dtype(result.scalar))
    return interpreter.TensorHandle(data, result.scalar)
