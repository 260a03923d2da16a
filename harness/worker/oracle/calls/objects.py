"""Finds every tensor and plain value that can be reached from an object. Scripts quote these functions."""

import collections
import contextlib
import copyreg
import enum
import functools
import inspect
import re
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

Scope = dict[str, Any]  # the definitions of a case file


def contents(roots: dict[str, Any], scope: Scope | None = None) -> dict[str, Any]:
    """By name. With a `scope`, also gradients, classes and globals.

    What holds others is there as "the structure of" it, and what is closed to us as "the type of" it.
    """
    found: dict[str, Any] = {}
    seen: dict[int, tuple[str, Any]] = {}  # it keeps each one alive, so that no other gets its id
    pending = list(roots.items())[::-1]
    while pending:
        name, value = pending.pop()
        first = seen.get(id(value), ("",))[0]
        if not (kind := kind_of(value)):
            found[name] = value
            if scope and isinstance(value, Tensor) and value.is_leaf and value.grad is not None:
                found[f"{name}.grad"] = value.grad
        elif first == name:
            continue
        elif first and (kind != "container" or name.startswith((f"{first}[", f"{first}."))):
            found[f"the structure of {name}"] = f"the same as {first}"
        elif len(found) < 100_000 and (parts := parts_of(name, value, scope)) is not None:
            seen[id(value)] = name, value
            labels = [f"{key.removeprefix(name)} {kind_of(x)}".strip() for key, x in parts.items()]
            in_order = labels if kind == "container" else sorted(labels)
            is_code = not scope and is_function(value)  # two may name their variables differently
            structure = "code" if is_code else f"{kind}({', '.join(in_order)})"
            found[f"the structure of {name}"] = structure
            pending += list(parts.items())[::-1]
        elif (callable(value) and not is_function(value)) or inspect.ismodule(value):
            found[f"the structure of {name}"] = "code"
        else:
            found[f"the type of {name}"] = type(value).__name__
    return found


def kind_of(value: Any) -> str:
    """Empty for a tensor or a plain value. A compiler may rebuild a container, as another type too."""
    if isinstance(value, Tensor) or is_plain(value):
        return ""
    return "container" if isinstance(value, list | tuple | dict) else type(value).__name__


def tensors_of(result: Any) -> list[Tensor]:
    return [x for x in contents({"output": result}).values() if isinstance(x, Tensor)]


def state_of(fn: Any, args: Any, scope: Scope, hook: Any = None) -> dict[str, Any]:
    """By name, all that a call can change. `hook` is the case's `state`."""
    roots = {"state()": hook()} if hook else {}
    return contents(roots | {"fn": fn} | {f"args[{at}]": x for at, x in enumerate(args)}, scope)


def is_function(value: Any) -> bool:
    return inspect.isfunction(value) or isinstance(value, functools.partial)


def is_plain(value: Any) -> bool:
    """A long list of plain values is one too, since a name for each would be slow."""
    kinds: Any = int | float | complex | str | bytes | bytearray | range | slice | enum.Enum | None
    kinds |= np.generic | torch.dtype | torch.device | torch.layout
    kinds |= torch.memory_format | torch.qscheme | torch.Generator
    if isinstance(value, set | frozenset) or (type(value) in (list, tuple) and len(value) > 1000):
        return all(isinstance(item, kinds) for item in value)
    return isinstance(value, kinds) or (isinstance(value, np.ndarray) and value.dtype != object)


def parts_of(name: str, value: Any, scope: Scope | None) -> dict[str, Any] | None:
    """None if it cannot be looked into."""
    if not scope and is_function(value):
        is_closed = getattr(value, "__closure__", None) and is_library(value.__module__)
        return None if is_closed else captured_by(name, value, {})
    if isinstance(value, type | functools.partial) or inspect.isroutine(value):
        return captured_by(name, value, scope) if scope else None
    attributes, items = attributes_of(value), {}
    if isinstance(value, dict):
        for at, (key, item) in enumerate(value.items()):
            is_literal = all(map(is_plain, key if isinstance(key, tuple) else [key]))
            items[f"[{key!r}]" if is_literal else f"[key {at}]"] = item
        attributes = {key: x for key, x in (attributes or {}).items() if key not in value}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        attributes = value._asdict()
    elif isinstance(value, list | tuple | collections.deque):
        items = {f"[{at}]": item for at, item in enumerate(value)}
    elif attributes is None:
        return None
    items |= {f".{key}": item for key, item in (attributes or {}).items()}
    is_own = scope and captured_by("", type(value), scope)
    parts = {name + label: item for label, item in items.items()}
    return parts | ({type(value).__name__: type(value)} if is_own else {})


def attributes_of(value: Any) -> dict[str, Any] | None:
    """None if it has none that we can see, or if they are a library's own business."""
    is_module = isinstance(value, torch.nn.Module)
    has_any = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    if not has_any or (is_library(type(value).__module__) and not is_module):
        return None
    slots = (slot for slot in copyreg._slotnames(type(value)) if hasattr(value, slot))  # type: ignore[attr-defined]
    found = {slot: getattr(value, slot) for slot in slots} | getattr(value, "__dict__", {})
    if isinstance(value, torch.optim.Optimizer):  # the rest says how it was called
        found = {key: item for key, item in found.items() if key[0] != "_"}
        found["param_groups"] = [group | {"capturable": None} for group in value.param_groups]
    if is_module:
        usual = vars(torch.nn.Module()).keys() - {"training"}
        found = {key: item for key, item in found.items() if key not in usual}
        found |= {**value._parameters, **value._buffers, **value._modules}
    return {
        key: item for key, item in found.items() if not re.search("^__|dynamo|torch_compile", key)
    }


def is_library(module: str | None) -> bool:
    """Whether the objects of that module hold caches and handles, and no data of their user."""
    package = f"{module}".partition(".")[0]
    holders = r"types|argparse|collections|torch\.(nn|optim|amp|distributions|ao)\b"
    is_known = package in sys.stdlib_module_names or package in ("torch", "triton", "numpy")
    return is_known and not re.match(holders, f"{module}")


def captured_by(name: str, code: Any, scope: Scope) -> dict[str, Any] | None:
    """Globals and class attributes count only in the case's own code, since no other starts afresh."""

    def is_own(fn: Any) -> bool:
        is_sent = inspect.isfunction(fn) and "stridediff_" in fn.__globals__.get("__name__", "")
        return is_sent or getattr(fn, "__globals__", None) is scope

    if isinstance(code, type):
        members = {key: item for key, item in vars(code).items() if "dynamo" not in key}
        if code.__module__ != scope["__name__"] and not any(map(is_own, members.values())):
            return None
        members = {key: x for key, x in members.items() if key[0] != "_" or is_own(x)}
        return {f"{name}.{key}": x for key, x in members.items() if not inspect.isdatadescriptor(x)}
    if isinstance(code, functools.partial):
        found = {"func": code.func, "args": code.args, "keywords": code.keywords}
    elif hasattr(code, "__func__"):
        found = {"self": getattr(code, "__self__", None), "function": code.__func__}
    elif inspect.isfunction(code):
        found = {"defaults": code.__defaults__}
        for key, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has not been assigned yet
                found[key] = cell.cell_contents
        if f"{code.__globals__.get('__name__')}".startswith("torch."):  # a decorator's wrapper
            found = {key: item for key, item in found.items() if callable(item)}
    else:
        return None
    found = {f"{name}'s {key}": item for key, item in found.items()}
    codes = [code.__code__] if scope and inspect.isfunction(code) and is_own(code) else []
    for inner in codes:
        codes += filter(inspect.iscode, inner.co_consts)
        found |= {key: code.__globals__[key] for key in inner.co_names if key in code.__globals__}
    # A parameter has its better name in its module.
    return dict(sorted(found.items(), key=lambda item: isinstance(item[1], torch.optim.Optimizer)))
