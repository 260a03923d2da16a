"""A cure is the edit that takes away what a bug needs: `without trait NAME` or `without op NAME`."""

from collections.abc import Iterator

from harness.ir.case import GeneratedCase
from harness.store.finding import Key
from harness.triage import inputs, operations, steps
from harness.triage.features import FEATURES, SECOND_CALL

NO_CURE = "none"  # the plainest case shows the bug, so nothing can be taken away
_TRAIT, _OP = "without trait ", "without op "


def cures_for(key: Key) -> Iterator[str]:
    """The narrowest first, because it leaves most of a case for other bugs to show in."""
    named = [op for op in key.ops if op not in operations.CLASSES]
    yield from (_OP + op for op in sorted(named, key=lambda op: op.endswith("_")))
    yield from (_TRAIT + name for name in FEATURES if name in key.traits)
    yield from (_OP + op for op in key.ops if op in operations.CLASSES)


def check_cure(cure: str) -> None:
    if cure.startswith(_TRAIT):
        check_trait(cure.removeprefix(_TRAIT))
    elif cure != NO_CURE and not cure.startswith(_OP):
        raise ValueError(f"the cure {cure!r} must be '{_TRAIT}NAME', '{_OP}NAME' or '{NO_CURE}'")


def check_trait(name: str) -> None:
    if name not in FEATURES:
        raise ValueError(f"unknown trait {name!r} (choose from {', '.join(FEATURES)})")


def apply_cure(
    cure: str, case: GeneratedCase, describe: steps.Describe
) -> list[GeneratedCase] | None:
    """The cases that together hold all of `case` but the bug, or None if the edit fails."""
    if cure == NO_CURE:
        return []
    if cure == _TRAIT + SECOND_CALL:
        return inputs.single_calls(case)
    if cure.startswith(_TRAIT):
        return [FEATURES[cure.removeprefix(_TRAIT)].remove(case)]
    for at, step in reversed(list(enumerate(case.program.steps))):
        if cure.removeprefix(_OP) in (operations.family(step), operations.class_of(step)):
            shorter = steps.cut(_keeping_operands(case, at), at, describe)
            if shorter is None:
                return None
            case = shorter
    return [case]


def _keeping_operands(case: GeneratedCase, at: int) -> GeneratedCase:
    """Returns what step `at` reads, so that the steps before it are still compared."""
    program = case.program
    computed = [name for name in program.steps[at].reads if name not in program.inputs]
    return steps.rewritten(case, program.lines, [*program.outputs, *computed])


def could_have(key: Key, case: GeneratedCase) -> bool:
    """Whether `case` holds everything that the bug needs."""
    labels = operations.labels(case.program)
    # An op's operand can get its layout from an earlier step as well as from the caller.
    from_steps = len(case.program.lines) > 1 and not operations.CLASSES.keys() >= set(key.ops)
    return labels.issuperset(key.ops) and all(
        FEATURES[name].is_in(case) or (from_steps and FEATURES[name].topic in ("layout", "dtype"))
        for name in key.traits
    )
