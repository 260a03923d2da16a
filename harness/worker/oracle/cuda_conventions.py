"""Where PyTorch's CUDA kernels differ from its CPU ones by design, the CPU can do as they do."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def batch_norm_as_on_cuda(
    func: Callable[..., Any],
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """In eval mode the CPU saves empty statistics. CUDA's are at least float32."""
    out, mean, invstd = func(input, weight, bias, *args, **kwargs)
    names = ["running_mean", "running_var", "training", "momentum", "eps"]
    given = dict(zip(names[-(len(args) + len(kwargs)) :], args, strict=False)) | kwargs
    wide = torch.promote_types(input.dtype, torch.float32)
    if not given["training"]:
        mean = given["running_mean"].detach().clone()
        invstd = (given["running_var"].detach().to(wide) + given["eps"]).rsqrt()
    return out, mean.to(wide), invstd.to(wide)


def layer_norm_as_on_cuda(
    func: Callable[..., Any], input: Tensor, normalized_shape: Any, *args: Any, **kwargs: Any
) -> Any:
    """CUDA saves the statistics of a half-precision input as float32."""
    out = func(input, normalized_shape, *args, **kwargs)[0]
    wide = input.detach().to(torch.promote_types(input.dtype, torch.float32))
    eps = kwargs["eps"] if "eps" in kwargs else args[-1]
    return out, *func(wide, normalized_shape, None, None, eps)[1:]


class AsOnCuda(TorchFunctionMode):
    has_intervened = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.linalg.lstsq:  # CUDA has one driver, which is not the CPU's default
            result = func(*args, **kwargs | {"driver": kwargs.get("driver") or "gels"})
        elif func in (torch.native_batch_norm, torch._native_batch_norm_legit):
            result = batch_norm_as_on_cuda(func, *args, **kwargs)
        elif func is torch.native_layer_norm:
            result = layer_norm_as_on_cuda(func, *args, **kwargs)
        else:
            return func(*args, **kwargs)
        AsOnCuda.has_intervened = True
        return result


def as_on_cuda(fn: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        with AsOnCuda():
            return fn(*args)

    return call
