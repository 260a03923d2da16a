"""A finding as a script to file: it needs only torch, and exits 1 while the bug is there."""

import ast
import inspect
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch

from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.ir.constructs.construct import indented
from harness.ops.op import base_label
from harness.ops.registry import dispatched
from harness.protocol.requests import PrintScript
from harness.protocol.verdict import Kind
from harness.worker.backends.compiler.compiled import NUMPY_DRAWS
from harness.worker.backends.interface.capabilities import ShortRoutes
from harness.worker.backends.interface.devices import FULL_PRECISION
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.guard_pages import guarded, on_guarded_inputs
from harness.worker.oracle.calls.preloaded import IMPORTED, folder_of, load_source, renamed_path
from harness.worker.scripts.calls import Calls
from harness.worker.scripts.checks import comparison
from harness.worker.scripts.devices import module_lines
from harness.worker.scripts.form import Form
from harness.worker.scripts.literals import literal
from harness.worker.scripts.quoting import Preamble
from harness.worker.scripts.single_call import single_call_lines

_PRODUCT = re.compile("conv|mm|mv|dot|matmul|linear|linalg|attention")


def script_source(form: Form, route: Route, request: PrintScript) -> str:
    """`route` is the one by which the worker enters the backend."""
    backend, case, preamble = form.backend, form.case, form.preamble
    own = [node.external.module for node in case.externals if node.external]
    loading = _loading([*IMPORTED, *own], preamble)
    preamble.need(*backend.imports)
    driver = _driver(form, route, request)
    setup = [f"{name} = {value!r}" for name, value in _settings(form).items()]
    if not backend.contract.grad_mode:
        setup.append("torch.set_grad_enabled(False)")
    if threads := form.loaded.namespace.get("INTRA_OP_THREADS"):
        setup.append(f"torch.set_num_threads({threads})")
    if case.data:
        future, blocks = "", _definitions(form, case.data)
    else:
        future, rest = _split_future(case.code)
        setup, blocks = [*setup, "torch.manual_seed(0)"], [rest.strip() + "\n"]
    title = (f"# {line}" for line in request.title.split("\n") if line.isprintable())
    head = future + _block([*title, *preamble.imports])
    parts = [head, *loading, _block(setup), *blocks, *preamble.definitions, *driver]
    return case.on_device("\n".join(filter(None, parts)), backend.placement.script_device)


def _definitions(form: Form, case: GeneratedCase) -> list[str]:
    """Without its contexts, which stand around each call."""
    own = {node.external.module for node in case.externals if node.external}
    form.preamble.need(*(name for name in source.imports_of(case.program) if name not in own))
    bare = replace(case, context="")
    if form.spelled_out or form.inlined:
        blocks = source.function_source(case.program, short=True)
        blocks += source.padding_marker(case, literal)
        blocks += source.call_settings(bare) if form.has_backward else []
    else:
        blocks = source.definitions(bare, literal, modes=False)
    return blocks + source.export_options(case) if "EXPORT" in form.backend.options else blocks


def _settings(form: Form) -> dict[str, object]:
    """Those for a GPU's precision mean nothing to a program without a product of matrices."""
    settings, case = form.backend.settings, form.case
    if "numpy.random" not in form.other_generators:
        settings = {name: value for name, value in settings.items() if name not in NUMPY_DRAWS}
    if not (case.has_user_code or case.externals):
        reached = (name for op in case.ops for name in dispatched().get(base_label(op), [op]))
        if not any(map(_PRODUCT.search, reached)):
            return {name: value for name, value in settings.items() if name not in FULL_PRECISION}
    return settings


def _loading(modules: list[str], preamble: Preamble) -> list[str]:
    """The user's modules. A script takes them from where they are, and so passes once they are mended."""
    modules = list(dict.fromkeys(modules))
    folders = dict.fromkeys(filter(None, map(folder_of, modules)))
    if not folders:
        preamble.need(*modules)
        return []
    preamble.need("sys")
    blocks, lines = [], [f"sys.path.append({folder!r})" for folder in folders]
    for name in modules:
        if path := renamed_path(name):
            own = Preamble()
            lines.append(f"{name} = {own.name(load_source)}({name!r}, {path!r})")
            blocks = [_block(["import importlib.machinery", "import types"]), *own.definitions]
        else:
            lines.append(f"import {name}")
    return [*blocks, _block(lines)]


def _split_future(text: str) -> tuple[str, str]:
    """A case file up to its last `__future__` import, which has to come first, and the rest."""
    imports = (s for s in ast.parse(text).body if isinstance(s, ast.ImportFrom))
    end = max((s.end_lineno or 0 for s in imports if s.module == "__future__"), default=0)
    lines = text.split("\n")
    return _block(lines[:end]), "\n".join(lines[end:])


def _driver(form: Form, route: Route, request: PrintScript) -> list[str]:
    backend, diff, preamble = form.backend, form.diff, form.preamble
    moves, device = form.inputs in ("moved", "uploaded"), f'"{backend.placement.script_device}"'
    first = []
    if moves and form.has_backward:  # autograd counts the devices at its first backward pass
        first.append(f"torch.zeros(1).to({device})")
    if diff.kind == Kind.TIMEOUT:
        preamble.need("faulthandler")
        first.append(f"faulthandler.dump_traceback_later({request.timeout:g}, exit=True)")

    reference, guarding = form.reference_route, guarded
    if form.takes_plain_tensors:
        if isinstance(backend, ShortRoutes):
            reference, route = backend.short_routes(route, [*form.expected])
        guarding = on_guarded_inputs

    if lines := not form.guarded_side and single_call_lines(form, route):
        return [_block([*first, *lines])]

    def entered(fn: str) -> str:
        outer = Route(guarding, {"side": form.guarded_side}) if form.guarded_side else Route()
        return preamble.call(outer, preamble.call(route, fn))

    def parameters(fn: str, *, is_eager: bool) -> dict[str, str]:
        """Each parameter of `run`, with what one side passes to it."""
        if form.inputs == "storages":
            given = {"f": fn, "wrap": f"lambda f: {'f' if is_eager else entered('f')}"}
        else:
            given = {"f": preamble.call(reference, fn) if is_eager else entered(fn)}
        given |= {"device": '"cpu"' if is_eager and moves else device} if form.has_device else {}
        needs_module = any(spot.group in ("fn", "state") for spot in diff.spots)
        given |= {"module": fn} if needs_module or form.restores_state else {}
        return given | ({"start": "start"} if form.restores_state else {})

    lines = Calls(form).lines()
    is_short = lines == ["args = make_inputs()", "return f(*args)"]
    is_short &= not form.has_outer_state

    def side(twin: Twin, *, is_eager: bool = False) -> str:
        given = parameters(twin.fn, is_eager=is_eager)
        return (
            f"{given['f']}(*make_inputs())"
            if is_short
            else f"{twin.run}({', '.join(given.values())})"
        )

    twin = _twin(form, "twin", "reference" if form.loaded.reference is not None else "fn")
    first += twin.statements
    first += ["start = {}  # the state that every call begins with"] if form.restores_state else []
    first += _moving(form, twin, device) if form.has_device and not moves else []
    if diff.recompiled:
        earlier = _twin(form, "earlier", "fn")
        first += [
            *earlier.statements,
            *(_moving(form, earlier, device) if form.has_device else []),
            f"{side(earlier)}  # fills the caches",
            "torch._dynamo.reset()",
        ]
    first += module_lines(form.loaded.fn, "fn", device, preamble) if form.has_device else []
    sides = side(twin, is_eager=True), side(Twin([], "fn"))
    check = [*first, *comparison(diff, sides, preamble, across_devices=moves)]
    if form.has_outer_state:
        check = ['if __name__ == "__main__":', *indented(check)]
    run = source.define(f"run({', '.join(parameters('fn', is_eager=True))})", lines)
    return ([run] if not is_short else []) + [_block(check)]


class Twin(NamedTuple):
    """The case's function with state of its own, after the statements that make it."""

    statements: list[str]
    fn: str
    run: str = "run"
    keeps_layouts: bool = True  # of the members of `fn`


def _twin(form: Form, name: str, of: str) -> Twin:
    if form.has_outer_state:
        # The copy stays in `sys.modules`, where dynamo looks for a function's globals.
        form.preamble.need("importlib.machinery")
        load = f'{form.preamble.name(load_source)}("__{name}__", __file__)'
        again = f"{name} = {load}  # all of the above, with state of its own"
        return Twin([again], f"{name}.{of}", f"{name}.run", keeps_layouts=of == "fn")
    if of == "reference" or inspect.isroutine(form.loaded.fn):
        return Twin([], of, keeps_layouts=False)
    if form.case.data:
        return Twin([f"{name} = Model()"], name)
    # A deep copy makes parameters dense, so the side under test must get the original.
    form.preamble.need("copy")
    return Twin([f"{name} = copy.deepcopy(fn)"], name, keeps_layouts=False)


def _moving(form: Form, twin: Twin, device: str) -> list[str]:
    if twin.keeps_layouts:
        return module_lines(form.loaded.fn, twin.fn, device, form.preamble)
    function = form.loaded.reference if "reference" in twin.fn else form.loaded.fn
    return [f"{twin.fn}.to({device})"] if isinstance(function, torch.nn.Module) else []


def _block(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
