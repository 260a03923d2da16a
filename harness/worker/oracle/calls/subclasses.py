"""What a tensor carries besides a dense array of elements. Scripts quote these functions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def type_of(x: Any) -> str:
    """Its dtype, and then whatever else tells it from a plain tensor."""
    if not isinstance(x, Tensor):
        return type(x).__name__
    x = x.trigger_wait() if hasattr(x, "trigger_wait") else x  # a collective's result
    is_usual = type(x).__name__ in ("Tensor", "Parameter", "FakeTensor")
    words = [x.dtype, not is_usual and type(x).__name__, x.layout != torch.strided and x.layout]
    words += [x.is_nested and "nested", *getattr(x, "placements", ())]
    return " ".join(str(word).removeprefix("torch.") for word in words if word)


def is_unusual(x: Tensor) -> bool:
    return " " in type_of(x)


def tensor_parts(x: Any) -> dict[str, Any]:
    """By a suffix for its name: its tangent, its rows' shapes, its inner tensors and its attributes."""
    parts: dict[str, Any] = {}
    if not isinstance(x, Tensor):
        return parts
    if x.is_nested:
        parts[" row shapes"] = str([tuple(row.shape) for row in x.detach().unbind()])
    elif x.layout == torch.strided and (tangent := forward_ad.unpack_dual(x).tangent) is not None:
        parts[" tangent"] = tangent
    if x.layout == torch.jagged:  # its other inner tensors are caches
        parts |= {".offsets()": x.offsets(), ".values()": x._values}  # type: ignore[attr-defined]
    elif hasattr(x, "__tensor_flatten__") and not hasattr(x, "trigger_wait"):
        inner = {name: getattr(x, name) for name in x.__tensor_flatten__()[0]}
        parts |= {f".{name}": item for name, item in inner.items() if isinstance(item, Tensor)}
    elif type(x).__name__ not in ("Tensor", "Parameter", "FakeTensor"):
        parts |= {f".{name}": item for name, item in vars(x).items() if isinstance(item, Tensor)}
    for name, part in list(parts.items()):
        parts |= {name + suffix: item for suffix, item in tensor_parts(part).items()}
    return parts | attributes_on(x)


def attributes_on(x: Tensor) -> dict[str, Any]:
    """Those that its user has set, such as a scale."""
    public = {name: item for name, item in vars(x).items() if name[0] != "_"}
    return {
        f".{k}": item for k, item in public.items() if isinstance(item, Tensor | int | float | str)
    }
