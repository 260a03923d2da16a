"""What counts as smaller. Every accepted edit lowers a case's weight, so reduction ends."""

from harness.ir.case import Case, GeneratedCase
from harness.ir.programs.node import Const, Size
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import BY_PRODUCTS, traits_in
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.layout import Layout


def weight(case: Case) -> tuple[object, ...]:
    program, values = _of_generated(case.data) if case.data else ((), 0)
    layouts = [tensor.layout for call in case.placed for tensor in call]
    storages = [
        size for call in case.placed for size in {t.storage: t.storage_size for t in call}.values()
    ]
    return (
        len(case.placed),
        program,
        len(layouts) - len(storages),
        sum(layout.numel == 0 for layout in layouts) + sum(not layout.shape for layout in layouts),
        sum(sum(layout.shape) + len(layout.shape) for layout in layouts),
        len(set(case.traits) - BY_PRODUCTS - {"contiguous"}),
        sum(layout != Layout.dense(layout.shape) for layout in layouts),
        "unaligned" in case.traits,
        sum(layout.offset + layout.extent for layout in layouts) + sum(storages),
        values,
    )


def _of_generated(case: GeneratedCase) -> tuple[tuple[int, ...], int]:
    """The weight of its program and settings, and that of its values."""
    program, storages = case.program, [s for call in case.calls for s in call.storages]
    settings = sum(
        TRAITS[name].topic not in (Topic.LAYOUT, Topic.SIZE, Topic.RANK) for name in traits_in(case)
    )
    nodes = len(program.steps) + len(program.constructs)
    values = sum(storage.marked + (storage.fill != "ramp") for storage in storages)
    words = sum(len(s.args) + len(s.kwargs) + s.spelling.count(".") for s in program.steps)
    words += sum(view.lazy == "neg" for view in case.calls[0].views)
    weights = (
        nodes,
        sum(bool(step.targets) for step in program.steps),
        len(program.outputs),
        len(program.inputs) + len(program.numbers),
        settings,
        words,
    )
    return weights, values + sum(numbers_in(case))


def numbers_in(case: GeneratedCase) -> list[int]:
    terms = (term for step in case.program.steps for term in step.terms())
    return [abs(t.value) for t in terms if isinstance(t, Size | Const) and type(t.value) is int]
