"""The shortest form of a script: one call that writes nothing, so both sides can share its inputs."""

from harness.backends.route import Route
from harness.ir.case import GeneratedCase
from harness.ir.source import call_lines
from harness.protocol.verdict import Kind
from harness.repro.calls import Calls
from harness.repro.checks import FAILURES, comparison, observed
from harness.repro.devices import literals_on, waiting_line
from harness.repro.literals import literal


def single_call_lines(calls: Calls, route: Route) -> list[str]:
    """Empty if the case needs more."""
    case, backend, diff, preamble = calls.inlined, calls.backend, calls.diff, calls.preamble
    if case is None or not (_is_pure(case, calls) and _looks_once(case, calls)):
        return []
    names = case.arguments

    def side(route: Route, of_input: Route | None = None) -> str:
        arguments = [
            preamble.call(of_input, name) if of_input and name in case.program.inputs else name
            for name in names
        ]
        call = f"{preamble.call(route, 'fn')}({', '.join(arguments)})"
        return observed(diff, preamble, names, call)

    sides = (
        side(
            Route() if backend.reference_input else backend.reference_route, backend.reference_input
        ),
        side(Route() if backend.modes else route),
    )
    modes = ", ".join(map(preamble.call, backend.modes))
    device = f'"{backend.script_device}"'
    literals = literals_on(device) if calls.has_device else literal
    inputs = call_lines(case.calls[0], case.program, names, literals)
    waiting = [waiting_line(device)] * (calls.has_device and diff.kind in FAILURES)
    return [*inputs, *comparison(diff, sides, preamble, modes=modes), *waiting]


def _is_pure(case: GeneratedCase, calls: Calls) -> bool:
    has_mode = bool(case.context or case.calls[0].mode or calls.loaded.hook("state"))
    has_mode |= calls.has_device and calls.case.makes_tensors
    has_state = len(case.calls) > 1 or calls.diff.recompiled or calls.has_backward or has_mode
    has_effects = any(node.writes for node in case.program.nodes) or any(
        seen.generator for seen in calls.expected
    )
    return not (has_state or has_effects) and calls.backend.inputs in ("given", "replaced")


def _looks_once(case: GeneratedCase, calls: Calls) -> bool:
    """Whether one expression on the result shows the diff, whatever a backend does to the inputs."""
    kind, groups = calls.diff.kind, sorted(spot.group for spot in calls.diff.spots)
    if kind == Kind.ALIAS:
        return groups == ["arguments", "result"] and bool(calls.names)
    if kind == Kind.VALUES:  # a stray write would change eager's view of an input too
        return groups == ["result"] and not any(step.aliases for step in case.program.steps)
    if kind in FAILURES:
        return not groups
    return groups == ["result"] and kind in (Kind.SHAPE, Kind.DTYPE, Kind.STRIDE, Kind.OFFSET)
