"""What triggers a bug, in words."""

from collections.abc import Collection, Sequence

from harness.ir.case import Case, GeneratedCase
from harness.ir.layouts.registry import LAYOUTS
from harness.ir.programs.labels import category, family
from harness.ir.programs.node import Node
from harness.ir.programs.printer import lines_of
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import traits_in
from harness.ir.properties.traits import SECOND_CALL, TRAITS
from harness.store.finding import Signature
from harness.triage.signature import odd_layouts

_LONGEST_STEP = 60
_CHANGES = {"relaid": " with other strides", "moved": " at another offset"}
_SETTINGS = (Topic.SETTING, Topic.CONSTRUCT, Topic.CHANGE)


def describe(signature: Signature, case: GeneratedCase) -> str:
    """The steps of a reduced case that matter, in their order, and then its traits."""
    # Reduction has tried to do without each of these, whether or not the signature names it.
    kept = (name for name in traits_in(case) if TRAITS[name].topic in _SETTINGS)
    needed = {*signature.traits, *kept} - {SECOND_CALL}
    traits = [TRAITS[name].phrase for name in TRAITS if name in needed]
    if SECOND_CALL in signature.traits:
        change = next((text for name, text in _CHANGES.items() if name in case.traits), "")
        is_said = any(TRAITS[name].topic == Topic.CHANGE for name in needed)
        traits.append(TRAITS[SECOND_CALL].phrase + (change if not is_said else ""))
    return _sentence(", then ".join(_steps(case.program.steps, signature)), traits)


def describe_file(case: Case) -> str:
    names = odd_layouts(case)
    calls = (
        [TRAITS[SECOND_CALL].phrase]
        if len(case.placed) > 1 and _CHANGES.keys().isdisjoint(names)
        else []
    )
    return _sentence(f"the code of {case.name}", [*(LAYOUTS[name] for name in names), *calls])


def _steps(nodes: Sequence[Node], signature: Signature) -> list[str]:
    """Last to first, so that each variable that a phrase names is introduced before it."""
    phrases: list[str] = []
    named: set[str] = set()
    for node in reversed(nodes):
        phrase, names = _step(node, signature, named)
        phrases.insert(0, phrase)
        named.update(names)
    return [*dict.fromkeys(filter(None, phrases))]


def _step(node: Node, signature: Signature, named: Collection[str]) -> tuple[str, Sequence[str]]:
    """Its phrase, and the variables that the phrase reads."""
    result = ", ".join(f"`{name}`" for name in node.results if name in named)
    kind = category(node)
    if family(node) in signature.ops and family(node) != kind:
        text = lines_of([node if result or not node.spelling else node.into()])[0]
        if len(text) <= _LONGEST_STEP:
            return f"`{text}`", node.reads
        return (f"{result} from " if result else "") + f"`{node.label}`", ()
    if kind in signature.ops and node.reads:
        operand = (node.targets or node.reads)[0]
        if kind == "write":
            return f"a write to `{operand}`" + (f" that returns {result}" if result else ""), [
                operand
            ]
        return f"a {kind}" + (f" {result}" if result else "") + f" of `{operand}`", [operand]
    return f"an intermediate {result}" if result else "", ()


def _sentence(steps: str, traits: Sequence[str]) -> str:
    listed = f"{', '.join(traits[:-1])} and {traits[-1]}" if len(traits) > 1 else "".join(traits)
    if steps and listed:
        return f"with {listed}, {steps}"
    return steps or "any op" + (f" with {listed}" if listed else "")
