"""A finding as a script to file: it needs only torch, and exits 1 while the bug is there."""

import ast
import inspect
from collections.abc import Iterable

import torch

from harness.backends.route import Route
from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.protocol.messages import ScriptRequest
from harness.protocol.verdict import Kind
from harness.repro.calls import Calls
from harness.repro.checks import comparison, observed


def script_source(calls: Calls, route: Route, request: ScriptRequest) -> str:
    """`route` is the one by which the worker enters the backend."""
    backend, case, preamble = calls.backend, calls.case, calls.preamble
    preamble.need(*backend.imports)
    driver = _driver(calls, route, request)
    setup = [f"{name} = {value!r}" for name, value in backend.settings.items()]
    setup += ["torch.set_grad_enabled(False)"] * (not backend.contract.grad_mode)
    if backend.script_device != "cpu" and backend.inputs == "given":
        setup.append(f'torch.set_default_device("{backend.script_device}")')
    if isinstance(case, GeneratedCase):
        preamble.need(*source.imports_of(case.program))
        future, blocks = "", source.definitions(case)
        if calls.spelled_out:
            blocks = [source.function_source(case.program), *source.call_settings(case)]
    else:
        future, rest = _split_future(case.code)
        setup, blocks = [*setup, "torch.manual_seed(0)"], [rest.strip() + "\n"]
    title = (f"# {line}" for line in request.title.split("\n") if line.isprintable())
    head = future + _block([*title, *preamble.imports])
    return "\n".join(filter(None, [head, _block(setup), *blocks, *preamble.definitions, *driver]))


def _split_future(text: str) -> tuple[str, str]:
    """A case file up to its last `__future__` import, which has to come first, and the rest."""
    imports = (s for s in ast.parse(text).body if isinstance(s, ast.ImportFrom))
    end = max((s.end_lineno or 0 for s in imports if s.module == "__future__"), default=0)
    lines = text.split("\n")
    return _block(lines[:end]), "\n".join(lines[end:])


def _driver(calls: Calls, route: Route, request: ScriptRequest) -> list[str]:
    backend, diff, preamble = calls.backend, calls.diff, calls.preamble
    first, twin = _twin(calls)
    if diff.kind == Kind.TIMEOUT:
        preamble.need("faulthandler")
        first.insert(0, f"faulthandler.dump_traceback_later({request.timeout:g}, exit=True)")
    moves, device = backend.inputs in ("moved", "uploaded"), f'"{backend.script_device}"'
    if moves and calls.has_backward:  # autograd counts the devices at its first backward pass
        first.insert(0, f"torch.zeros(1).to({device})")
    fn = f"fn.to({device})" if moves and isinstance(calls.loaded.fn, torch.nn.Module) else "fn"

    # Each parameter of `run`, with what eager's side and the backend's pass to it.
    reference = preamble.call(backend.reference_route, twin)
    if backend.inputs == "storages":
        wrap = f"lambda f: {preamble.call(route, 'f')}"
        parameters = {"f": (reference, fn), "wrap": ("lambda f: f", wrap)}
    else:
        parameters = {"f": (reference, preamble.call(route, fn))}
    parameters |= {"device": ('"cpu"', device)} if moves else {}
    parameters |= {"module": (twin, "fn")} if any(s.group == "fn" for s in diff.spots) else {}

    lines = calls.lines()
    if calls.starts_from_storages and diff.kind == Kind.GUARD:
        seen = "s" + "".join(filter(str.isdecimal, diff.field))
    else:
        seen = observed(diff, preamble)
    if backend.inputs == "replaced" and any(spot.group == "arguments" for spot in diff.spots):
        lines.append('args = getattr(f, "args", args)')
    if lines == ["args = make_inputs()", "result = f(*args)"] and seen == "result":
        expected, actual = (f"{f}(*make_inputs())" for f in parameters["f"])
        return [_block([*first, *comparison(diff, (expected, actual), preamble)])]
    expected, actual = (
        f"run({', '.join(side)})" for side in zip(*parameters.values(), strict=True)
    )
    run = source.define(f"run({', '.join(parameters)})", [*lines, f"return {seen}"])
    check = comparison(diff, (expected, actual), preamble, across_devices=moves)
    return [run, _block([*first, *check])]


def _twin(calls: Calls) -> tuple[list[str], str]:
    """What eager's side calls, after the statements that make it. A module may keep state."""
    if calls.loaded.reference is not None:
        return [], "reference"
    if inspect.isroutine(calls.loaded.fn):
        return [], "fn"
    if calls.case.is_data:
        return ["twin = Model()"], "twin"
    # A deep copy makes parameters dense, so the side under test must get the original.
    calls.preamble.need("copy")
    return ["twin = copy.deepcopy(fn)"], "twin"


def _block(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
