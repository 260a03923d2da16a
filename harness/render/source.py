"""A case as a Python case file. Workers execute exactly this text."""

from collections.abc import Sequence

from harness.model.case import Call, Case, FileCase, GeneratedCase, Program
from harness.render.tensors import MARK_PADDING, storage_source, view_source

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


def case_source(case: Case) -> str:
    if isinstance(case, FileCase):
        return "\n\n".join([case.source, *_variation(case)])
    return f'"""Generated case {case.id}."""\n\nimport torch\n\n\n' + "\n\n".join(definitions(case))


def _variation(case: FileCase) -> list[str]:
    """Definitions that replace a file's own calls."""
    if not case.relayouts and not case.kept_calls:
        return []
    body = ["calls = list(original_calls())"]
    for change in case.relayouts:
        layout = change.layout
        place = f"{change.position}, {change.size}, {layout.stride}, {layout.offset}"
        body.append(f"calls[{change.call}] = laid_out(calls[{change.call}], {place})")
    kept = ", ".join(f"calls[{at}]" for at in case.kept_calls)
    return [
        *([_LAID_OUT] if case.relayouts else []),
        'original_calls = globals().get("make_calls") or (lambda: [make_inputs()])\n',
        define("make_calls()", [*body, f"return [{kept}]" if kept else "return calls"]),
    ]


def definitions(case: GeneratedCase) -> list[str]:
    """The top-level statements of a generated case, each ending in a newline."""
    blocks = [function_source(case.program)]
    if any(storage.marked for call in case.calls for storage in call.storages):
        blocks.append(MARK_PADDING)
    names = case.program.inputs
    arguments = tuple_source(names)
    if len(case.calls) == 1:
        body = [*_call_lines(case.calls[0], names), f"return {arguments}"]
        blocks.append(define("make_inputs()", body))
    else:
        body = ["calls = []"]
        for call in case.calls:
            body += [*_call_lines(call, names), f"calls.append({arguments})"]
        blocks.append(define("make_calls()", [*body, "return calls"]))
    if case.gradient:
        blocks.append("BACKWARD = True\n")
    return blocks


def function_source(program: Program) -> str:
    body = program.body
    return define(f"fn({', '.join(program.inputs)})", body or ["pass"])


def tuple_source(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def define(signature: str, body: Sequence[str]) -> str:
    return f"def {signature}:\n" + "".join(f"    {line}\n" for line in body)


def _call_lines(call: Call, names: tuple[str, ...]) -> list[str]:
    lines = []
    for number, storage in enumerate(call.storages):
        base = f"s{number}"
        views = {n: v for n, v in zip(names, call.views, strict=True) if v.storage == number}
        if len(views) == 1 and not storage.marked:
            base = storage_source(storage)
        else:
            lines.append(f"{base} = {storage_source(storage)}")
        for name, view in views.items():
            source = view_source(base, storage.size, view.layout)
            if source == base and len(views) > 1:  # each argument is an object of its own
                source += "[:]"
            lines.append(f"{name} = {source}{view.flags}")
        if storage.marked:
            lines.append(f"mark_padding({', '.join((base, *views))})")
    for name, view in zip(names, call.views, strict=True):
        if view.requires_grad:
            lines.append(f"{name}.requires_grad_()")
    return lines
