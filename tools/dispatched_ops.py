"""Writes `harness/ops/dispatched.json`: the ATen ops that each catalogued op reaches in eager.
It also writes `aten_names.txt` there.

python -m tools.dispatched_ops
"""

import contextlib
import json
import re
import textwrap
import warnings

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.ops import registry
from harness.ops.op import base_label
from harness.ops.samples import LETTERS
from harness.worker.custom_ops.variations import tensor_for

OF_OPERATORS = {
    "getitem": ([], ["index", "select", "slice"]),
    "setitem": ([], ["copy", "index_put"]),
}
MOVES = {
    "view",
    "_unsafe_view",
    "t",
    "transpose",
    "permute",
    "expand",
    "squeeze",
    "unsqueeze",
    "clone",
    "_to_copy",
}
BOOKKEEPING = {"detach", "alias", "lift_fresh", "_local_scalar_dense", "empty", "promote_types"}


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.add(base_label(op._schema.name.partition("::")[2]))
        return op(*args, **kwargs or {})


def reached(label):
    """What every sample needs, views and copies aside, and what any sample does."""
    each = []
    for sample in registry.samples_of(label):
        letters, watch = sample.dtypes + sample.promoted, Watch()
        dtype = next(name for name in ("float32", *LETTERS) if LETTERS[name] in letters)
        operands = {
            f"x{at}": tensor_for(operand, dtype) for at, operand in enumerate(sample.operands)
        }
        with contextlib.suppress(Exception), watch:
            exec(sample.call.format(*operands), {"torch": torch, **operands})
        each += [watch.names - BOOKKEEPING] if watch.names - BOOKKEEPING else []
    always = set.intersection(*each) if each else set()
    return sorted(always - MOVES or always), sorted(set().union(*each))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = {label: reached(label) for label in registry.catalogue()} | OF_OPERATORS
    lines = (
        f"{json.dumps(label)}: {json.dumps(names)}" for label, names in table.items() if names[1]
    )
    registry.DISPATCHED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    every = (
        re.match(r"(?:aten|prims)::(\w+)", name) for name in torch._C._dispatch_get_all_op_names()
    )
    names = " ".join(sorted({found[1] for found in every if found}))
    registry.ATEN_NAMES.write_text(textwrap.fill(names, 120) + "\n")
