"""An ablation is the edit that takes away one thing that a bug needs: a trait, an argument or an op."""

from collections.abc import Iterable
from dataclasses import replace

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits import steps as program_edits
from harness.ir.edits.arguments import labels_in, without_argument
from harness.ir.edits.inputs import single_calls
from harness.ir.programs.labels import CATEGORIES, labels, labels_of
from harness.ir.programs.node import Node, walk
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import has
from harness.ir.properties.traits import SECOND_CALL, TRAITS, dtypes_in
from harness.store.finding import WITHOUT_ARGUMENT, WITHOUT_OP, WITHOUT_TRAIT, Finding, Signature


def signature_of(finding: Finding) -> Signature:
    assert finding.signature is not None
    return finding.signature


def named_ops(signature: Signature) -> list[str]:
    return [op for op in signature.ops if op not in CATEGORIES]


def ablations_for(signature: Signature) -> list[str]:
    """The narrowest first, because it leaves most of a case for other bugs to show in."""
    ops = sorted(signature.ops, key=lambda op: (op in CATEGORIES, op.endswith("_")))
    return [
        *(WITHOUT_TRAIT + name for name in TRAITS if name in signature.traits),
        *(WITHOUT_ARGUMENT + name for name in signature.arguments),
        *(WITHOUT_OP + op for op in ops),
    ]


def ablated(
    ablation: str, case: GeneratedCase, ops: Iterable[str], describe: program_edits.Describe
) -> list[GeneratedCase]:
    """The cases that together hold all the rest of `case`; none if the edit fails or does nothing.

    An argument is taken from the steps that call one of `ops`.
    """
    edited: GeneratedCase | None = case
    if ablation == WITHOUT_TRAIT + SECOND_CALL:
        return single_calls(case) if has(case, SECOND_CALL) else []
    if ablation.startswith(WITHOUT_TRAIT):
        name = ablation.removeprefix(WITHOUT_TRAIT)
        edited = TRAITS[name].without(case) if has(case, name) else None
    elif ablation.startswith(WITHOUT_ARGUMENT):
        edited = without_argument(case, [*ops], ablation.removeprefix(WITHOUT_ARGUMENT))
    else:
        label = ablation.removeprefix(WITHOUT_OP)
        while edited and (found := [s for s in edited.program.steps if label in labels_of(s)]):
            edited = _without(edited, found[-1], describe)
    return [edited] if edited and edited != case else []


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


def holds(signature: Signature, case: Case) -> bool:
    """Whether `case` has everything that the bug needs."""
    return (
        case.data is not None
        and labels(case.steps).issuperset(signature.ops)
        and all(has(case, name) for name in signature.traits)
        and labels_in(case.data, named_ops(signature)).issuperset(signature.arguments)
        and not (signature.dtypes and dtypes_in(case.data).isdisjoint(signature.dtypes))
    )


def could_have(signature: Signature, case: Case) -> bool:
    """Whether a part of `case` might hold it. This is a guess at where to look, and no evidence."""
    # An op's operand can get its layout from an earlier step as well as from the caller.
    from_steps = len(case.ops) > 1 and bool(named_ops(signature))
    return labels(case.steps).issuperset(signature.ops) and all(
        any(has(other, name) for other in (case, *recompiled(signature, case)))
        or (from_steps and TRAITS[name].topic in (Topic.LAYOUT, Topic.DTYPE))
        for name in signature.traits
    )


def recompiled(signature: Signature, case: Case) -> list[GeneratedCase]:
    """Each later call alone with `dynamic=True`, for an error that needs symbolic sizes.

    Dynamo makes them symbolic by itself, once a call has other sizes or strides than the first.
    """
    if not (case.data and signature.error and "dynamic" in signature.traits):
        return []
    return [replace(call, dynamic=True) for call in single_calls(case.data)[1:]]
