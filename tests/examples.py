"""Small cases, written as briefly as a test can."""

import functools
import textwrap

from harness.generate.cases import generate_case
from harness.ir.case import FileCase, GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout

drawn = functools.cache(functools.partial(generate_case, 0))  # by its index, once for all tests


def call_of(*layouts, dtype="float32"):
    """Each is a shape or a `Layout`, and gets a storage of its own."""
    layouts = [x if isinstance(x, Layout) else Layout.dense(x) for x in layouts]
    storages = (Storage(dtype, layout.extent, seed=at) for at, layout in enumerate(layouts))
    return Call(tuple(storages), tuple(View(at, layout) for at, layout in enumerate(layouts)))


def case_of(*steps, outputs=("v0",), **inputs):
    """A step is a line of Python, or a node as data."""
    program = Program.from_data({"inputs": [*inputs], "nodes": [*steps], "outputs": [*outputs]})
    return GeneratedCase(program, (call_of(*inputs.values()),))


def around(construct, *blocks, args=(), results=()):
    return {"call": construct, "args": [*args], "results": [*results], "blocks": [*blocks]}


def file_of(body, inputs="torch.arange(6.0),", extra=""):
    source = f"import torch\ndef fn(x, y=None):\n{textwrap.indent(body, '    ')}\n"
    source += f"def make_inputs():\n    s = torch.arange(12.0)\n    return {inputs}\n{extra}\n"
    return FileCase("case", source)


NESTED = case_of(
    "v0 = a.flip(0)",
    around(
        "loop",
        ["v0.add_(b)", around("no-grad-block", ["v1 = v0 * 2"], results=["v1"])],
        args=[3],
        results=["v1"],
    ),
    around("checkpoint", ["v2 = v1.sin()", "v3 = v2.view(a.shape[0], -1)"], results=["v3"]),
    "v4 = b.sum() > 0",
    around("cond", ["v5 = v3 + 1"], ["v5 = v3.roll(1, 0)"], args=["v4"], results=["v5"]),
    outputs=["v5"],
    a=Layout((4, 3), (3, 1), 2),
    b=(3,),
)
