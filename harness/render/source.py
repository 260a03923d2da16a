"""A case as a Python case file. Workers execute exactly this text."""

from harness.model.case import Call, Case, FileCase, GeneratedCase, Program
from harness.render.tensors import MARK_PADDING, storage_source, view_source


def case_source(case: Case) -> str:
    if isinstance(case, FileCase):
        return case.source
    return f'"""Generated case {case.id}."""\n\nimport torch\n\n\n' + "\n\n".join(definitions(case))


def definitions(case: GeneratedCase) -> list[str]:
    """The top-level statements of a generated case, each ending in a newline."""
    blocks = [function_source(case.program)]
    if any(storage.marked for call in case.calls for storage in call.storages):
        blocks.append(MARK_PADDING)
    names = case.program.inputs
    arguments = f"({', '.join(names)}{',' * (len(names) == 1)})"
    if len(case.calls) == 1:
        body = [*_call_lines(case.calls[0], names), f"return {arguments}"]
        blocks.append(_define("make_inputs()", body))
    else:
        body = ["calls = []"]
        for call in case.calls:
            body += [*_call_lines(call, names), f"calls.append({arguments})"]
        blocks.append(_define("make_calls()", [*body, "return calls"]))
    if case.gradient:
        blocks.append("BACKWARD = True\n")
    return blocks


def function_source(program: Program) -> str:
    body = [*program.lines, f"return {', '.join(program.outputs)}".rstrip()]
    return _define(f"fn({', '.join(program.inputs)})", body)


def _define(signature: str, body: list[str]) -> str:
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
            lines.append(f"{name} = {source}")
        if storage.marked:
            lines.append(f"mark_padding({', '.join((base, *views))})")
    for name, view in zip(names, call.views, strict=True):
        if view.requires_grad:
            lines.append(f"{name}.requires_grad_()")
    return lines
