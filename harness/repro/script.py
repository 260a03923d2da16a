"""A finding as a script to file: it needs only torch, and exits 1 while the bug is there."""

import ast
import inspect
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch

from harness.backends.devices import FULL_PRECISION
from harness.backends.route import Route
from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.ir.constructs.construct import indented
from harness.ops.op import base_label
from harness.ops.registry import dispatched
from harness.oracle.guard_pages import guarded, on_guarded_inputs
from harness.oracle.loading import Loaded
from harness.oracle.preloaded import IMPORTED, folder_of, load_source, renamed_path
from harness.oracle.state import captured_by
from harness.protocol.messages import ScriptRequest
from harness.protocol.verdict import Kind
from harness.repro.calls import Calls
from harness.repro.checks import comparison
from harness.repro.devices import module_lines
from harness.repro.literals import literal
from harness.repro.quoting import Preamble
from harness.repro.single_call import single_call_lines

_PRODUCT = re.compile("conv|mm|mv|dot|matmul|linear|linalg|attention")


def script_source(calls: Calls, route: Route, request: ScriptRequest) -> str:
    """`route` is the one by which the worker enters the backend."""
    backend, case, preamble = calls.backend, calls.case, calls.preamble
    own = [node.external.module for node in case.externals if node.external]
    loading = _loading([*IMPORTED, *own], preamble)
    preamble.need(*backend.imports)
    driver = _driver(calls, route, request)
    setup = [f"{name} = {value!r}" for name, value in _settings(calls).items()]
    setup += ["torch.set_grad_enabled(False)"] * (not backend.contract.grad_mode)
    if threads := calls.loaded.namespace.get("INTRA_OP_THREADS"):
        setup.append(f"torch.set_num_threads({threads})")
    if isinstance(case, GeneratedCase):
        preamble.need(*(name for name in source.imports_of(case.program) if name not in own))
        future, blocks = "", source.definitions(replace(case, context=""), literal, modes=False)
        if calls.spelled_out or calls.inlined:
            blocks = [
                *source.function_source(case.program, short=True),
                *source.padding_marker(case, literal),
            ]
            blocks += source.call_settings(replace(case, context="")) * calls.has_backward
        blocks += source.export_options(case) * ("EXPORT" in backend.options)
    else:
        future, rest = _split_future(case.code)
        setup, blocks = [*setup, "torch.manual_seed(0)"], [rest.strip() + "\n"]
    title = (f"# {line}" for line in request.title.split("\n") if line.isprintable())
    head = future + _block([*title, *preamble.imports])
    parts = [head, *loading, _block(setup), *blocks, *preamble.definitions, *driver]
    return case.on_device("\n".join(filter(None, parts)), backend.script_device)


def _settings(calls: Calls) -> dict[str, object]:
    """Those for a GPU's precision mean nothing to a program without a product of matrices."""
    settings, case = calls.backend.settings, calls.case
    if isinstance(case, GeneratedCase) and not case.externals:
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


def _driver(calls: Calls, route: Route, request: ScriptRequest) -> list[str]:
    backend, diff, preamble = calls.backend, calls.diff, calls.preamble
    moves, device = backend.inputs in ("moved", "uploaded"), f'"{backend.script_device}"'
    first = []
    if moves and calls.has_backward:  # autograd counts the devices at its first backward pass
        first.append(f"torch.zeros(1).to({device})")
    if diff.kind == Kind.TIMEOUT:
        preamble.need("faulthandler")
        first.append(f"faulthandler.dump_traceback_later({request.timeout:g}, exit=True)")

    reference, guarding = backend.reference_route, guarded
    if calls.takes_plain_tensors:
        reference, route = backend.short_routes(route, [*calls.expected])
        guarding = on_guarded_inputs

    if lines := not calls.guarded_side and single_call_lines(calls, route):
        return [_block([*first, *lines])]

    def entered(fn: str) -> str:
        outer = Route(guarding, {"side": calls.guarded_side}) if calls.guarded_side else Route()
        return preamble.call(outer, preamble.call(route, fn))

    def parameters(fn: str, *, is_eager: bool) -> dict[str, str]:
        """Each parameter of `run`, with what one side passes to it."""
        if backend.inputs == "storages":
            given = {"f": fn, "wrap": f"lambda f: {'f' if is_eager else entered('f')}"}
        else:
            given = {"f": preamble.call(reference, fn) if is_eager else entered(fn)}
        given |= {"device": '"cpu"' if is_eager and moves else device} if calls.has_device else {}
        needs_module = any(spot.group in ("fn", "state") for spot in diff.spots)
        return given | ({"module": fn} if needs_module else {})

    lines = calls.lines()
    is_short = lines == ["args = make_inputs()", "return f(*args)"]
    is_short &= not _has_outer_state(calls.loaded)

    def side(twin: Twin, *, is_eager: bool = False) -> str:
        given = parameters(twin.fn, is_eager=is_eager)
        return (
            f"{given['f']}(*make_inputs())"
            if is_short
            else f"{twin.run}({', '.join(given.values())})"
        )

    twin = _twin(calls, "twin", "reference" if calls.loaded.reference is not None else "fn")
    first += twin.statements
    first += _moving(calls, twin, device) if calls.has_device and not moves else []
    if diff.recompiled:
        earlier = _twin(calls, "earlier", "fn")
        first += [
            *earlier.statements,
            *(_moving(calls, earlier, device) if calls.has_device else []),
            f"{side(earlier)}  # fills the caches",
            "torch._dynamo.reset()",
        ]
    first += module_lines(calls.loaded.fn, "fn", device, preamble) if calls.has_device else []
    sides = side(twin, is_eager=True), side(Twin([], "fn"))
    check = [*first, *comparison(diff, sides, preamble, across_devices=moves)]
    if _has_outer_state(calls.loaded):
        check = ['if __name__ == "__main__":', *indented(check)]
    run = source.define(f"run({', '.join(parameters('fn', is_eager=True))})", lines)
    return [run] * (not is_short) + [_block(check)]


class Twin(NamedTuple):
    """The case's function with state of its own, after the statements that make it."""

    statements: list[str]
    fn: str
    run: str = "run"
    keeps_layouts: bool = True  # of the members of `fn`


def _twin(calls: Calls, name: str, of: str) -> Twin:
    if _has_outer_state(calls.loaded):
        # The copy stays in `sys.modules`, where dynamo looks for a function's globals.
        calls.preamble.need("importlib.machinery")
        load = f'{calls.preamble.name(load_source)}("__{name}__", __file__)'
        again = f"{name} = {load}  # all of the above, with state of its own"
        return Twin([again], f"{name}.{of}", f"{name}.run", keeps_layouts=of == "fn")
    if of == "reference" or inspect.isroutine(calls.loaded.fn):
        return Twin([], of, keeps_layouts=False)
    if calls.case.is_data:
        return Twin([f"{name} = Model()"], name)
    # A deep copy makes parameters dense, so the side under test must get the original.
    calls.preamble.need("copy")
    return Twin([f"{name} = copy.deepcopy(fn)"], name, keeps_layouts=False)


def _moving(calls: Calls, twin: Twin, device: str) -> list[str]:
    if twin.keeps_layouts:
        return module_lines(calls.loaded.fn, twin.fn, device, calls.preamble)
    function = calls.loaded.reference if "reference" in twin.fn else calls.loaded.fn
    return [f"{twin.fn}.to({device})"] * isinstance(function, torch.nn.Module)


def _has_outer_state(loaded: Loaded) -> bool:
    """Whether a call may change something that a copy of `fn` would share."""
    captured = (name for name, _ in captured_by(loaded.fn, loaded.namespace, set()))
    is_shared = any(not name.startswith("fn.") for name in captured)
    return is_shared or any(map(loaded.hook, ("state", "before_call")))


def _block(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
