"""The shortest form of a script: one call that writes nothing, so both sides can share its inputs."""

from harness.ir.case import GeneratedCase
from harness.ir.source import call_lines
from harness.protocol.verdict import Kind
from harness.worker.backends.interface.capabilities import CopiesInputs, Modal
from harness.worker.backends.interface.route import Route
from harness.worker.scripts.checks import FAILURES, comparison, observed
from harness.worker.scripts.devices import literals_on, waiting_line
from harness.worker.scripts.form import Form
from harness.worker.scripts.literals import literal


def single_call_lines(form: Form, route: Route) -> list[str]:
    """Empty if the case needs more."""
    case, backend, diff, preamble = form.inlined, form.backend, form.diff, form.preamble
    if case is None or not (_is_pure(case, form) and _looks_once(case, form)):
        return []
    names = case.arguments

    def side(route: Route, of_input: Route | None = None) -> str:
        arguments = [
            preamble.call(of_input, name) if of_input and name in case.program.inputs else name
            for name in names
        ]
        call = f"{preamble.call(route, 'fn')}({', '.join(arguments)})"
        return observed(diff, preamble, names, call)

    if isinstance(backend, CopiesInputs):
        expected = side(Route(), backend.reference_input)
    else:
        expected = side(form.reference_route)
    contexts = backend.modes if isinstance(backend, Modal) else ()
    sides = expected, side(Route() if contexts else route)
    modes = ", ".join(map(preamble.call, contexts))
    device = f'"{backend.placement.script_device}"'
    literals = literals_on(device) if form.has_device else literal
    inputs = call_lines(case.calls[0], case.program, names, literals)
    waiting = [waiting_line(device)] if form.has_device and diff.kind in FAILURES else []
    return [*inputs, *comparison(diff, sides, preamble, modes=modes), *waiting]


def _is_pure(case: GeneratedCase, form: Form) -> bool:
    has_mode = bool(case.context or case.calls[0].mode or form.loaded.hook("state"))
    has_mode |= form.has_device and form.case.makes_tensors
    has_state = len(case.calls) > 1 or form.diff.recompiled or form.has_backward or has_mode
    has_effects = any(node.writes for node in case.program.nodes) or any(
        seen.generator for seen in form.expected
    )
    return not (has_state or has_effects) and form.inputs in ("given", "replaced")


def _looks_once(case: GeneratedCase, form: Form) -> bool:
    """Whether one expression on the result shows the diff, whatever a backend does to the inputs."""
    kind, groups = form.diff.kind, sorted(spot.group for spot in form.diff.spots)
    if kind == Kind.ALIAS:
        return groups == ["arguments", "result"] and bool(form.names)
    if kind == Kind.VALUES:  # a stray write would change eager's view of an input too
        return groups == ["result"] and not any(step.aliases for step in case.program.steps)
    if kind in FAILURES:
        return not groups
    return groups == ["result"] and kind in (Kind.SHAPE, Kind.DTYPE, Kind.STRIDE, Kind.OFFSET)
