"""What triggers a bug, in words."""

from collections.abc import Sequence

from harness.dedup.signature import odd_layouts
from harness.ir.case import FileCase, GeneratedCase
from harness.ir.layouts.registry import LAYOUTS
from harness.ir.node import Node
from harness.ir.printer import lines_of
from harness.ir.traits import SECOND_CALL, TRAITS, traits_in
from harness.reduce.labels import category, family
from harness.store.finding import Signature

_LONGEST_STEP = 60
_CHANGES = {"relaid": " with other strides", "moved": " at another offset"}
_SETTINGS = ("lazy flags", "grad mode", "dynamic shapes", "graph caches", "module", "construct")
_CATEGORIES = {"view": "a view of", "write": "a write to", "reduction": "a reduction of"}


def describe(signature: Signature, case: GeneratedCase) -> str:
    """The steps of a reduced case that matter, in their order, and then its traits."""
    nodes = case.program.steps
    steps = dict.fromkeys(filter(None, (_step(node, signature, nodes) for node in nodes)))
    # Reduction has tried to do without each of these, whether or not the signature names it.
    kept = (name for name in traits_in(case) if TRAITS[name].topic in _SETTINGS)
    needed = {*signature.traits, *kept} - {SECOND_CALL}
    traits = [TRAITS[name].phrase for name in TRAITS if name in needed]
    if SECOND_CALL in signature.traits:
        change = next((text for name, text in _CHANGES.items() if name in case.traits), "")
        traits.append(TRAITS[SECOND_CALL].phrase + change)
    return _sentence(", then ".join(steps), traits)


def describe_file(case: FileCase) -> str:
    names = odd_layouts(case)
    calls = [TRAITS[SECOND_CALL].phrase] * (
        len(case.placed) > 1 and _CHANGES.keys().isdisjoint(names)
    )
    return _sentence(f"the code of {case.name}", [*(LAYOUTS[name] for name in names), *calls])


def _step(node: Node, signature: Signature, nodes: Sequence[Node]) -> str:
    if family(node) in signature.ops and family(node) != category(node):
        is_read = any(name in other.reads for other in nodes for name in node.results)
        text = lines_of([node if is_read else node.into()] if node.spelling else [node])[0]
        return f"`{text if len(text) <= _LONGEST_STEP else node.label}`"
    if category(node) in signature.ops and node.reads:
        return f"{_CATEGORIES[category(node)]} `{(node.targets or node.reads)[0]}`"
    return ""


def _sentence(steps: str, traits: Sequence[str]) -> str:
    listed = f"{', '.join(traits[:-1])} and {traits[-1]}" if len(traits) > 1 else "".join(traits)
    if steps and listed:
        return f"with {listed}, {steps}"
    return steps or "any op" + f" with {listed}" * bool(listed)
