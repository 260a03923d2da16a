"""A generated case as a Python case file. Workers execute exactly this text."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.ir.case_data import CaseData
from harness.ir.constructs.construct import indented, tuple_source
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.programs.printer import Printer, expression
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Layout, Shape
from harness.ir.tensors.source import (
    MARK_PADDING,
    lazy_source,
    storage_source,
    values_source,
    view_source,
)

# For a call, one of its storages and a shape: all its values written out, or nothing.
Literals = Callable[[Call, int, Shape], str]
_GRADIENTS = {
    "permuted": "x.transpose(0, -1).contiguous().transpose(0, -1)",
    "stepped": "torch.stack([-x, x], -1)[..., 1]",
    "expanded": "x[:1].expand(x.shape) if x.dim() else x",
}
MODES = {
    "": "torch.enable_grad()",
    "no_grad": "torch.no_grad()",
    "inference_mode": "torch.inference_mode()",
    "autocast_bfloat16": 'torch.autocast("cpu", torch.bfloat16)',
    "autocast_float16": 'torch.autocast("cpu", torch.float16)',
}


def _formulas(call: Call, storage: int, shape: Shape) -> str:
    return ""


def generated_source(case: CaseData) -> str:
    imports = "".join(f"import {module}\n" for module in imports_of(case.program))
    options = ['COMPILE = {"dynamic": True}\n'] if case.dynamic else []
    if case.gradient:
        options.append("BACKWARD = True\n")
    if case.recompile:
        options.append("RECOMPILE = True\n")
    if case.threads > 1:
        options.append(f"INTRA_OP_THREADS = {case.threads}\n")
    if case.feed_back:
        argument, output = case.feed_back
        pair = f"{case.arguments.index(argument)}: {case.program.outputs.index(output)}"
        options.append(f"FEED_BACK = {{{pair}}}\n")
    options += export_options(case)
    head = f'"""Generated case {case.id}."""\n\n{imports}'
    return "\n\n".join([head, *definitions(case), *options])


def imports_of(program: Program) -> list[str]:
    needed = (name for node in program.constructs for name in CONSTRUCTS[node.spelling].imports)
    modules = (node.external.module for node in program.externals if node.external)
    return list(dict.fromkeys(("torch", *needed, *modules)))


def definitions(case: CaseData, literals: Literals = _formulas, *, modes: bool = True) -> list[str]:
    """What a generated case needs in order to be called, as statements that end in a newline."""
    padding = padding_marker(case, literals)
    if case.is_module:
        blocks = [*padding, *_module_source(case, literals)]
    else:
        blocks = [*function_source(case.program), *padding]

    def prepared(call: Call) -> list[str]:
        return call_lines(call, case.program, case.arguments, literals)

    arguments = tuple_source(case.arguments)
    if len(case.calls) == 1:
        blocks.append(define("make_inputs()", [*prepared(case.calls[0]), f"return {arguments}"]))
    else:
        body = ["calls = []"]
        for call in case.calls:
            body += [*prepared(call), f"calls.append({arguments})"]
        blocks.append(define("make_calls()", [*body, "return calls"]))
    return [*blocks, *_attributes(case), *(_modes(case) if modes else []), *call_settings(case)]


def _attributes(case: CaseData) -> list[str]:
    lines = []
    for at, name in enumerate(case.program.numbers):
        value = f"{[call.numbers[at].literal for call in case.calls]}[index]"
        forms = {"attribute": [f"fn.{name} = {value}"], "training": [f"fn.train({value})"]}
        lines += forms.get(case.calls[0].numbers[at].role, [])
    return [define("before_call(index)", lines)] if lines else []


def _modes(case: CaseData) -> list[str]:
    if not any(call.mode for call in case.calls):
        return []
    contexts = ", ".join(MODES[call.mode] for call in case.calls)
    return [define("CONTEXT(index)", [f"return [{contexts}][index]"])]


def export_options(case: CaseData) -> list[str]:
    """Only if every call marks the same dims, since a program serves them all."""
    marks = {(*(v.dynamic_dims for v in c.views if v.role == "argument"),) for c in case.calls}
    if len(marks) > 1 or not any(dims := marks.pop()):
        return []
    dims += ((),) * (len(case.arguments) - len(dims))
    listed = (", ".join(f"{dim}: torch.export.Dim.AUTO" for dim in some) for some in dims)
    shapes = tuple_source([f"{{{text}}}" if text else "None" for text in listed])
    return [f'EXPORT = {{"dynamic_shapes": {shapes}}}\n']


def padding_marker(case: CaseData, literals: Literals) -> list[str]:
    marked = ((c, at, s) for c in case.calls for at, s in enumerate(c.storages) if s.marked)
    return (
        [MARK_PADDING] if any(not literals(call, at, (s.size,)) for call, at, s in marked) else []
    )


def call_settings(case: CaseData) -> list[str]:
    blocks = [f"CONTEXT = torch.{case.context}\n"] if case.context else []
    if case.gradient in _GRADIENTS:
        blocks.append(define("lay_out_gradient(x)", [f"return {_GRADIENTS[case.gradient]}"]))
    return blocks


def function_source(program: Program, *, short: bool = False) -> list[str]:
    """After what its constructs need. If `short`, it returns its last step without naming it."""
    printer, last = Printer(), program.nodes[-1] if program.nodes else None
    short &= bool(last and last.spelling and last.results and not (last.blocks or last.writes))
    if short and last and last.results == program.outputs:
        body = [*printer.lines(program.nodes[:-1]), f"return {expression(last)}"]
    else:
        body = _body(printer, program)
    parameters = ", ".join((*program.inputs, *program.numbers))
    return [*_outside(printer), define(f"fn({parameters})", body)]


def _body(printer: Printer, program: Program) -> list[str]:
    result = [f"return {', '.join(program.outputs)}"] if program.outputs else []
    return [*printer.lines(program.nodes), *result] or ["pass"]


def _outside(printer: Printer) -> list[str]:
    state = [define("state()", [f"return {', '.join(printer.state)}"])] if printer.state else []
    return [*("\n".join([*lines, ""]) for lines in printer.definitions), *state]


def _module_source(case: CaseData, literals: Literals) -> list[str]:
    program, first = case.program, case.calls[0]
    views = zip(program.inputs, first.views, strict=True)
    members = {name: view for name, view in views if view.role != "argument"}
    printer = Printer(members)
    body = _body(printer, program)
    start = [
        "super().__init__()",
        *(f"self.{parts.name} = {parts.class_name}()" for parts in printer.submodules),
        *call_lines(first, program, list(members), literals),
    ]
    for name, view in members.items():
        owner = printer.owner(name)
        if view.role == "buffer":
            start.append(f'{owner}.register_buffer("{name}", {name})')
        else:
            start.append(f"{owner}.{name} = torch.nn.Parameter({name}, {view.requires_grad})")
    forward = [f"{name} = {printer.owner(name)}.{name}" for name in members]
    for name, number in zip(program.numbers, first.numbers, strict=True):
        if number.role != "argument":
            forward.append(f"{name} = self.{'training' if number.role == 'training' else name}")
    methods = [
        *([define("__init__(self)", start)] if len(start) > 1 else []),
        define(f"forward({', '.join(['self', *case.arguments])})", [*forward, *body]),
    ]
    model = "class Model(torch.nn.Module):\n" + textwrap.indent("\n".join(methods), "    ")
    return [*_outside(printer), model, "fn = Model()\n"]


def define(signature: str, body: Sequence[str]) -> str:
    return f"def {signature}:\n" + "".join(f"{line}\n" for line in indented(body))


def call_lines(
    call: Call, program: Program, names: Sequence[str], literals: Literals = _formulas
) -> list[str]:
    """Statements that make the inputs and numbers called `names`."""
    repeats = {program.inputs[at]: program.inputs[of] for at, of in call.repeats.items()}
    lines = _tensor_lines(call, program, [n for n in names if n not in repeats], literals)
    lines += [f"{name} = {repeats[name]}" for name in names if name in repeats]
    for name, view in zip(program.inputs, call.views, strict=True):
        dims = view.dynamic_dims if name in names else ()
        lines += [f"torch._dynamo.mark_dynamic({name}, {dim})" for dim in dims]
    numbers = zip(program.numbers, call.numbers, strict=True)
    return lines + [f"{name} = {number.literal}" for name, number in numbers if name in names]


def _tensor_lines(
    call: Call, program: Program, names: Sequence[str], literals: Literals
) -> list[str]:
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


def with_autocast_of(device: str, text: str) -> str:
    """A program is printed with the CPU's, since its id hashes that text."""
    return text.replace('torch.autocast("cpu"', f'torch.autocast("{device.partition(":")[0]}"')
