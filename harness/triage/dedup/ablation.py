"""An ablation is the edit that takes away what a bug needs: `without trait NAME` or `without op NAME`."""

from collections.abc import Iterator

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits import steps as program_edits
from harness.ir.edits.inputs import single_calls
from harness.ir.programs.labels import CATEGORIES, labels, labels_of
from harness.ir.programs.node import Node, walk
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import has
from harness.ir.properties.traits import SECOND_CALL, TRAITS
from harness.store.finding import NO_ABLATION, WITHOUT_OP, WITHOUT_TRAIT, Finding, Signature


def signature_of(finding: Finding) -> Signature:
    assert finding.signature is not None
    return finding.signature


def ablations_for(signature: Signature) -> Iterator[str]:
    """The narrowest first, because it leaves most of a case for other bugs to show in."""
    named = named_ops(signature)
    yield from (WITHOUT_OP + op for op in sorted(named, key=lambda op: op.endswith("_")))
    yield from (WITHOUT_TRAIT + name for name in TRAITS if name in signature.traits)
    yield from (WITHOUT_OP + op for op in signature.ops if op in CATEGORIES)


def named_ops(signature: Signature) -> list[str]:
    return [op for op in signature.ops if op not in CATEGORIES]


def ablated(ablation: str, given: Case, describe: program_edits.Describe) -> list[Case] | None:
    """The cases that together hold all of `case` but the bug, or None if the edit fails."""
    if (case := given.data) is None:
        return None
    if ablation == NO_ABLATION:
        return []
    if ablation == WITHOUT_TRAIT + SECOND_CALL:
        return [*single_calls(case)]
    if ablation.startswith(WITHOUT_TRAIT):
        return [TRAITS[ablation.removeprefix(WITHOUT_TRAIT)].without(case)]
    label = ablation.removeprefix(WITHOUT_OP)
    while found := [s for s in case.program.steps if label in labels_of(s)]:
        shorter = _without(case, found[-1], describe)
        if shorter is None:
            return None
        case = shorter
    return [case]


def _without(
    case: GeneratedCase, step: Node, describe: program_edits.Describe
) -> GeneratedCase | None:
    """One move towards that: a construct around the step goes first."""
    program = case.program
    at, outer = next(
        (at, node) for at, node in enumerate(program.nodes) if any(n is step for n in walk([node]))
    )
    if outer is not step:
        return program_edits.unwrapped(case, outer)
    # What the step reads is returned, so that the steps before it are still compared.
    computed = [name for name in step.reads if name not in program.inputs]
    wider = program_edits.rewritten(case, program.nodes, [*program.outputs, *computed])
    return wider and program_edits.cut(wider, wider.program.nodes[at], describe)


def could_have(signature: Signature, case: Case) -> bool:
    """Whether `case` holds everything that the bug needs."""
    # An op's operand can get its layout from an earlier step as well as from the caller.
    from_steps = len(case.ops) > 1 and bool(named_ops(signature))
    return labels(case.steps).issuperset(signature.ops) and all(
        has(case, name) or (from_steps and TRAITS[name].topic in (Topic.LAYOUT, Topic.DTYPE))
        for name in signature.traits
    )
