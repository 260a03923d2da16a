"""Edits to a generated case's program. Each gives None where the result would be no valid case."""

import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from harness.ir.case import GeneratedCase
from harness.ir.edits.inputs import single_calls
from harness.ir.programs.node import Node, walk
from harness.ir.programs.program import Program
from harness.ir.tensors.dtypes import INEXACT, ITEMSIZE
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Placed
from harness.ops.op import Tag

Describe = Callable[[GeneratedCase], Sequence[Placed]]  # what eager returns from the first call
_REACH = 24  # room for an op that looks past its operand


def rewritten(
    case: GeneratedCase, nodes: Sequence[Node], outputs: Iterable[str]
) -> GeneratedCase | None:
    """`case` with other nodes. Unused inputs go, and the variables are named afresh."""
    inputs, numbers = case.program.inputs, case.program.numbers
    visible = {*inputs, *numbers, *(name for node in nodes for name in node.results)}
    outputs = [name for name in dict.fromkeys(outputs) if name in visible]
    read = {*outputs, *(name for node in nodes for name in node.reads)}
    if not read <= visible:  # or a new name could capture one that is undefined
        return None
    kept = [at for at, name in enumerate(inputs) if name in read] or [0]
    results = dict.fromkeys(name for node in walk(nodes) for name in node.results)
    names = {name: f"v{number}" for number, name in enumerate(results)}
    names |= {inputs[at]: _input_name(number) for number, at in enumerate(kept)}
    used = [at for at, name in enumerate(numbers) if name in read]
    names |= {numbers[at]: f"k{number}" for number, at in enumerate(used)}
    calls = (
        replace(call, numbers=tuple(call.numbers[at] for at in used)).refitted(
            [call.views[at] for at in kept]
        )
        for call in case.calls
    )
    is_fed = case.feed_back and case.feed_back[0] in read and case.feed_back[1] in outputs
    try:
        program = Program(
            tuple(names[inputs[at]] for at in kept),
            tuple(node.renamed(names) for node in nodes),
            tuple(names[name] for name in outputs),
            numbers=tuple(names[numbers[at]] for at in used),
        )
        feed_back = tuple(names[name] for name in case.feed_back) if is_fed else ()
        return replace(case, program=program, calls=tuple(calls), feed_back=feed_back)
    except ValueError:
        return None


def _input_name(number: int) -> str:
    return string.ascii_lowercase[number] if number < 16 else f"x{number}"


def _spliced(nodes: Sequence[Node], old: Node, new: Sequence[Node]) -> tuple[Node, ...]:
    """`new` in the place of `old`, at any depth. Equal steps are told apart by their identity."""
    found: list[Node] = []
    for node in nodes:
        blocks = tuple(_spliced(block, old, new) for block in node.blocks)
        found += new if node is old else [replace(node, blocks=blocks) if blocks else node]
    return tuple(found)


def replacing(case: GeneratedCase, old: Node, *new: Node) -> GeneratedCase | None:
    """Other nodes, or none, in the place of `old`."""
    return rewritten(case, _spliced(case.program.nodes, old, new), case.program.outputs)


def unwrapped(case: GeneratedCase, construct: Node, block: int = 0) -> GeneratedCase | None:
    return replacing(case, construct, *construct.blocks[block])


def returning(
    case: GeneratedCase, outputs: Sequence[str], length: int | None = None
) -> GeneratedCase | None:
    """The first `length` nodes, less those that neither write nor lead to `outputs`."""
    needed = set(outputs)
    nodes: list[Node] = []
    for node in reversed(case.program.nodes[:length]):
        if node.writes or needed.intersection(node.results):
            needed.update(node.reads)
            nodes.insert(0, node)
    return rewritten(case, nodes, outputs)


def pruned(case: GeneratedCase | None) -> GeneratedCase | None:
    """Without the steps that neither write nor lead to an output."""
    return case and returning(case, case.program.outputs)


def is_read(case: GeneratedCase, step: Node) -> bool:
    """Whether another node needs its results."""
    nodes = list(walk(case.program.nodes))
    exported = (name for node in nodes if node.blocks and node is not step for name in node.results)
    return not {*exported, *(name for node in nodes for name in node.reads)}.isdisjoint(
        step.results
    )


def bypassed(case: GeneratedCase, step: Node, operand: str) -> GeneratedCase | None:
    """`step` removed, and `operand` used wherever its result was."""
    program, names = case.program, dict.fromkeys(step.results, operand)
    nodes = [node.renamed(names) for node in _spliced(program.nodes, step, ())]
    return rewritten(case, nodes, (names.get(name, name) for name in program.outputs))


def cut(
    case: GeneratedCase, step: Node, describe: Describe, *, requires_grad: bool = False
) -> GeneratedCase | None:
    """`step` removed, and its results passed in as inputs, laid out as eager laid them out."""
    if not is_read(case, step):
        return replacing(case, step)
    program = case.program
    at = next((at for at, node in enumerate(program.nodes) if node is step), None)
    if at is None:  # what a step in a block returns cannot be asked for
        return None
    reach = _REACH if any(Tag.STORAGE_RELATIVE in node.op.tags for node in program.steps) else 0
    calls: list[Call] = []
    try:
        for single in single_calls(case):
            start = returning(single, step.results, at + 1)
            found = describe(replace(start, gradient="")) if start else ()
            if len(found) != len(step.results) or any(p.dtype not in ITEMSIZE for p in found):
                return None
            storages, views = list(single.calls[0].storages), list(single.calls[0].views)
            for placed in found:
                wants_grad = requires_grad and placed.dtype in INEXACT
                views.append(View(len(storages), placed.layout, wants_grad))
                seed = len(storages) + 7 * len(calls)
                fresh = Storage(placed.dtype, placed.layout.extent + reach, seed=seed)
                storages.append(_viewed(single, step, placed) or fresh)
            calls.append(replace(case.calls[len(calls)], storages=(*storages,), views=(*views,)))
        nodes = _spliced(program.nodes, step, ())
        wider = Program(
            (*program.inputs, *step.results), nodes, program.outputs, numbers=program.numbers
        )
        return rewritten(replace(case, program=wider, calls=(*calls,)), nodes, program.outputs)
    except ValueError:  # a result beyond the limits of a stored case
        return None


def _viewed(case: GeneratedCase, step: Node, result: Placed) -> Storage | None:
    """The storage of the input that `step` takes a view of. A bug may need those very values."""
    call, inputs = case.calls[0], case.program.inputs
    if Tag.VIEW not in step.op.tags or not step.reads or step.reads[0] not in inputs:
        return None
    storage = call.storages[call.views[inputs.index(step.reads[0])].storage]
    fits = storage.dtype == result.dtype and storage.size >= result.layout.extent
    return storage if fits else None
