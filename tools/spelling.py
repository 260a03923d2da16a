"""An OpInfo sample as the text of a step."""

import json

import torch

from harness.ops.samples import LETTERS
from harness.worker.oracle.tensors import dtype_name


class UnspellableError(Exception):
    pass


def spell(value, tensors):
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or dtype_name(value.dtype) not in LETTERS:
            raise UnspellableError
        tensors.append(value.detach().requires_grad_(value.requires_grad))
        return f"{{{len(tensors) - 1}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(spell(item, tensors) for item in value)
        return (
            f"[{items}]"
            if isinstance(value, list)
            else f"({items}{',' if len(value) == 1 else ''})"
        )
    if type(value) is float:
        return (
            repr(round(value, 6) or value).replace("inf", "torch.inf").replace("nan", "torch.nan")
        )
    if type(value) is str:
        return json.dumps(value)
    if isinstance(value, torch.dtype) and dtype_name(value) not in LETTERS:
        raise UnspellableError
    if value is None or type(value) in (bool, int, torch.dtype, torch.memory_format):
        return repr(value)
    raise UnspellableError


def spellings(name, sample):
    """The ways to write the call, its in-place form, and its tensors."""
    tensors = []
    first, *rest = (spell(value, tensors) for value in (sample.input, *sample.args))
    for key, value in sample.kwargs.items():
        if key not in ("device", "requires_grad", "layout", "inplace"):
            rest.append(f"{key}={spell(value, tensors)}")
    arguments = ", ".join(rest)
    calls = [f"torch.{name}({', '.join([first, *rest])})"]
    if first.startswith("["):
        calls.append(f"torch.{name}({', '.join([*rest, first])})")
        calls.append(f"torch.{name}({', '.join([first[1:-1], *rest])})")
    calls.append(f"torch.{name}({', '.join([*rest[:1], first, *rest[1:]])})")
    in_place = f"{calls[0][:-1]}, inplace=True)"
    if "." not in name:
        calls += [f"{first}.{name}({arguments})", f"{first}.{name}"]
        in_place = f"{first}.{name}_({arguments})"
    return calls, in_place, tensors
