"""A catalogued op's entries in the registry: its qualified name, spellings, parameters and effects."""

import functools
import inspect
import re

import torch

from harness.ops.op import ROLES

RENAMED = {"T": "numpy_T", "H": "matrix_H"}
STATISTICS = ("running_mean", "running_var")


def qualified(label):
    module, _, name = label.rpartition(".")
    if label.startswith("torch.ops."):
        return "::".join(label.split(".")[2:4])
    name = RENAMED.get(label) or label.replace(".", "_")
    if module in ("", "linalg", "fft", "special") and hasattr(torch.ops.aten, name):
        return f"aten::{name}"
    return f"torch::{label}"


def signatures(label):
    """The names of the positional parameters of each overload."""
    namespace, _, name = qualified(label).partition("::")
    if namespace == "aten":
        schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        found = [[a for a in schema.arguments if not a.kwarg_only] for schema in schemas]
        # A tensor is no dim and no size, whatever it is called.
        return [
            ["src" if a.name in ROLES and "Tensor" in str(a.type) else a.name for a in arguments]
            for arguments in found
            if arguments and "Tensor" in str(arguments[0].type)
        ]
    try:
        function = functools.reduce(getattr, label.split("."), torch)
        function = torch.overrides.get_testing_overrides().get(function, function)
        return [list(inspect.signature(function).parameters)]
    except (AttributeError, TypeError, ValueError):
        return []


def parameters(label):
    """Where overloads disagree about a position, a dim goes before a size, and that before the rest."""
    found = signatures(label)
    ranks = {"dim": 0, "size": 1, None: 2}
    return [
        min((s[at] for s in found if at < len(s)), key=lambda name: ranks[ROLES.get(name)])
        for at in range(max(map(len, found), default=0))
    ]


def spellings(label, texts):
    function = "." in label or any(text.startswith("torch.") for text in texts)
    member = getattr(torch.Tensor, label, None)
    method = [] if member is None else [f".{label}" if callable(member) else f"{{}}.{label}"]
    return [f"torch.{label}"] * function + method


def entries(label, samples):
    """As lines of `opinfo.jsonl`: the op, and its in-place method if it has one."""
    names = parameters(label) or ["self"]
    writes = [name for name in names if name in STATISTICS]
    writes = names[:1] if re.search(r"[^_]_$", label) else writes
    aliases = any(sample.view for sample in samples)
    yield qualified(label), spellings(label, [s.call for s in samples]), names, writes, aliases
    if hasattr(torch.Tensor, f"{label}_"):
        yield f"{qualified(label)}_", [f".{label}_"], ["self", *names[1:]], ["self"], False
