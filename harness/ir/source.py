"""A case as a Python case file. Workers execute exactly this text."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.ir.constructs import CONSTRUCTS, indented, tuple_source
from harness.ir.inputs import Call, View
from harness.ir.layout import Layout, Shape
from harness.ir.printer import expression, lines_of
from harness.ir.program import Program
from harness.ir.tensor_source import (
    MARK_PADDING,
    lazy_source,
    storage_source,
    values_source,
    view_source,
)

if TYPE_CHECKING:
    from harness.ir.case import FileCase, GeneratedCase

# For a call, one of its storages and a shape: all its values written out, or nothing.
Literals = Callable[[Call, int, Shape], str]
_GRADIENTS = {
    "permuted": "x.transpose(0, -1).contiguous().transpose(0, -1)",
    "stepped": "torch.stack([-x, x], -1)[..., 1]",
    "expanded": "x[:1].expand(x.shape) if x.dim() else x",
}
_LAID_OUT = """\
def laid_out(arguments, position, size, stride, offset):
    import torch
    from torch.utils import _pytree

    leaves, tree = _pytree.tree_flatten(arguments)
    at = [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf)][position]
    old = leaves[at]
    storage = (101 + torch.arange(size) % 23).to(old.dtype)
    storage[torch.arange(size).as_strided(old.shape, stride, offset)] = old.detach()
    leaves[at] = storage.as_strided(old.shape, stride, offset).requires_grad_(old.requires_grad)
    return _pytree.tree_unflatten(leaves, tree)
"""
_RENUMBERED = """\
if callable(original_hook := globals().get("before_call")):
    before_call = lambda index: original_hook({}[index])
"""


def _formulas(call: Call, storage: int, shape: Shape) -> str:
    return ""


def generated_source(case: "GeneratedCase") -> str:
    imports = "".join(f"import {module}\n" for module in imports_of(case.program))
    options = ['COMPILE = {"dynamic": True}\n'] * case.dynamic
    options += ["BACKWARD = True\n"] * bool(case.gradient)
    options += ["RECOMPILE = True\n"] * case.recompile
    head = f'"""Generated case {case.id}."""\n\n{imports}'
    return "\n\n".join([head, *definitions(case), *options])


def imports_of(program: Program) -> list[str]:
    needed = (name for node in program.constructs for name in CONSTRUCTS[node.spelling].imports)
    return list(dict.fromkeys(("torch", *needed)))


def file_source(case: "FileCase") -> str:
    return "\n\n".join([case.source, *_variation(case)])


def _variation(case: "FileCase") -> list[str]:
    """Definitions that replace a file's own calls."""
    if not case.relayouts and not case.kept_calls:
        return []
    body = ["calls = list(original_calls())"]
    for change in case.relayouts:
        layout = change.layout
        place = f"{change.position}, {change.size}, {layout.stride}, {layout.offset}"
        body.append(f"calls[{change.call}] = laid_out(calls[{change.call}], {place})")
    kept = ", ".join(f"calls[{at}]" for at in case.kept_calls)
    renumbered = [_RENUMBERED.format(case.kept_calls)] * (
        "before_call" in case.source and bool(kept)
    )
    return [
        *([_LAID_OUT] if case.relayouts else []),
        *renumbered,
        'original_calls = globals().get("make_calls") or (lambda: [make_inputs()])\n',
        define("make_calls()", [*body, f"return [{kept}]" if kept else "return calls"]),
    ]


def definitions(case: "GeneratedCase", literals: Literals = _formulas) -> list[str]:
    """What a generated case needs in order to be called, as statements that end in a newline."""
    first = dict(zip(case.program.inputs, case.calls[0].views, strict=True))
    names = [name for name, view in first.items() if view.role == "argument"]
    members = {name: view for name, view in first.items() if name not in names}
    padding = padding_marker(case, literals)
    if members:
        blocks = [*padding, _module_source(case, names, members, literals), "fn = Model()\n"]
    else:
        blocks = [function_source(case.program), *padding]
    arguments = tuple_source(names)
    if len(case.calls) == 1:
        body = [*call_lines(case.calls[0], case.program, names, literals), f"return {arguments}"]
        blocks.append(define("make_inputs()", body))
    else:
        body = ["calls = []"]
        for call in case.calls:
            body += [*call_lines(call, case.program, names, literals), f"calls.append({arguments})"]
        blocks.append(define("make_calls()", [*body, "return calls"]))
    return blocks + call_settings(case)


def padding_marker(case: "GeneratedCase", literals: Literals) -> list[str]:
    marked = ((c, at, s) for c in case.calls for at, s in enumerate(c.storages) if s.marked)
    return [MARK_PADDING] * any(not literals(call, at, (s.size,)) for call, at, s in marked)


def call_settings(case: "GeneratedCase") -> list[str]:
    blocks = [f"CONTEXT = torch.{case.context}\n"] * bool(case.context)
    if case.gradient in _GRADIENTS:
        blocks.append(define("lay_out_gradient(x)", [f"return {_GRADIENTS[case.gradient]}"]))
    return blocks


def short_function_source(program: Program) -> str:
    """It returns its last step without naming it."""
    last = program.nodes[-1] if program.nodes else None
    if not last or last.blocks or not last.spelling or last.writes or not last.results:
        return function_source(program)
    if last.results != program.outputs:
        return function_source(program)
    body = [*lines_of(program.nodes[:-1]), f"return {expression(last)}"]
    return define(f"fn({', '.join(program.inputs)})", body)


def function_source(program: Program) -> str:
    return define(f"fn({', '.join(program.inputs)})", program.body or ["pass"])


def _module_source(
    case: "GeneratedCase", arguments: list[str], members: dict[str, View], literals: Literals
) -> str:
    start = [
        "super().__init__()",
        *call_lines(case.calls[0], case.program, list(members), literals),
    ]
    for name, view in members.items():
        if view.role == "buffer":
            start.append(f'self.register_buffer("{name}", {name})')
        else:
            start.append(f"self.{name} = torch.nn.Parameter({name}, {view.requires_grad})")
    forward = [*(f"{name} = self.{name}" for name in members), *case.program.body]
    methods = (
        define("__init__(self)", start),
        define(f"forward({', '.join(['self', *arguments])})", forward),
    )
    return "class Model(torch.nn.Module):\n" + textwrap.indent("\n".join(methods), "    ")


def define(signature: str, body: Sequence[str]) -> str:
    return f"def {signature}:\n" + "".join(f"{line}\n" for line in indented(body))


def call_lines(
    call: Call, program: Program, names: Sequence[str], literals: Literals = _formulas
) -> list[str]:
    """Statements that make the inputs called `names`."""
    wanted = {n: view for n, view in zip(program.inputs, call.views, strict=True) if n in names}
    lines = []
    for number, storage in enumerate(call.storages):
        base = f"s{number}"
        views = {name: view for name, view in wanted.items() if view.storage == number}
        if not views:
            continue
        name, first = next(iter(views.items()))
        is_whole = (
            first.layout == Layout.dense(first.layout.shape) and first.layout.numel == storage.size
        )
        if is_whole and len(views) == 1 and (text := literals(call, number, first.layout.shape)):
            if first.requires_grad and first.role == "argument" and not first.lazy:
                text, wanted[name] = f"{text}.requires_grad_()", replace(first, requires_grad=False)
            lines.append(f"{name} = {text}")
            continue
        if text := literals(call, number, (storage.size,)):
            storage = replace(storage, marked=False)
            views = {name: replace(view, values=()) for name, view in views.items()}
        if len(views) == 1 and not storage.marked:
            base = text or storage_source(storage)
        else:
            lines.append(f"{base} = {text or storage_source(storage)}")
        for name, view in views.items():
            source = view_source(base, storage.size, view.layout)
            if source == base and len(views) > 1:  # each argument is an object of its own
                source += "[:]"
            if view.values and len(views) == 1 and not storage.marked and is_whole:
                source = f"{values_source(view)}.to(torch.{storage.dtype})"
            elif view.values:
                source += f".copy_({values_source(view)})"
            lines.append(f"{name} = {source}")
        if storage.marked:
            lines.append(f"mark_padding({', '.join((base, *views))})")
    for name, view in wanted.items():
        if view.lazy:
            lines.append(f"{name} = {lazy_source(name, view)}")
        if view.requires_grad and view.role == "argument":
            lines.append(f"{name}.requires_grad_()")
    return lines
