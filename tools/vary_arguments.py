"""Rewrites `arguments.jsonl`: the catalogue's samples with other arguments and with mixed types.

    pip install expecttest && python -m tools.vary_arguments

PyTorch's own suites run the OpInfo samples, so its bugs tend to lie one argument away from them.
Eager has accepted every call that is kept, with every listed type.
"""

import functools
import inspect
import operator
import random
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.fx.operator_schemas import get_signature_for_torch_op
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo

from harness.codec import encode
from harness.ir.programs.node import Argument, Const, Dim, Items, Node, Size, Torch, Var
from harness.ir.programs.parser import parse_step
from harness.ir.programs.printer import expression
from harness.ops import registry
from harness.ops.samples import LETTERS, Operand, Sample
from harness.worker.process.surviving import Death, surviving
from tools.extract_catalogue import attempt, build, is_finite, measured, save

_MOST_SAMPLES, _ATTEMPTS = 20, 120
# They trust their callers, so eager's accepting a call does not make it valid.
_UNCHECKED = re.compile(r"^(_|native_|ops\.)|strided|unpool|grid_sampler|unravel_index")
# These choose a form of the call, make a promise, or are deprecated.
_KEPT = re.compile(
    r"out$|inplace|generator|device|requires_grad|layout|pin_memory|memory_format|sparse|^_"
    r"|size_average|reduce$|non_blocking|assume_unique|output_size|check_errors"
)
_FLOATS = (0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 0.1, 30.0)
_INTEGERS = (0, 1, -1, 2, 3, -3, 7)
_OPERANDS = (*_FLOATS, *_INTEGERS, 300, 70000, 2**31 + 1, 1e10, 1e-10, True)
_TYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float64", "complex64")

Draft = tuple[Node, dict[str, Operand]]  # a call, and its operands by name


def other_term(rng: random.Random, term: Argument) -> Argument:
    if isinstance(term, Torch):
        return Torch(rng.choice(_TYPES))
    if isinstance(term, Items) and term.items:
        items, at = [*term.items], rng.randrange(len(term.items))
        changed = [*items[:at], other_term(rng, items[at]), *items[at + 1 :]]
        chosen = rng.choice((changed, changed, items[::-1], items[:at]))
        return replace(term, items=tuple(chosen))
    if not isinstance(term, Const | Dim | Size) or not isinstance(term.value, int | float):
        return term
    if isinstance(value := term.value, bool):
        return Const(not value)
    if isinstance(value, float):
        return Const(rng.choice((*_FLOATS, 0, 1, 2)))
    return Const(rng.choice((*_INTEGERS, value + 1, value - 1, -value)))


def with_other_argument(rng: random.Random, node: Node, operands: dict[str, Operand]) -> Draft:
    terms = [*node.args, *(term for key, term in node.kwargs if not _KEPT.search(key))]
    old = rng.choice([term for term in terms if not isinstance(term, Var)] or terms)
    new = other_term(rng, old)
    args = tuple(new if term is old else term for term in node.args)
    kwargs = tuple((key, new if term is old else term) for key, term in node.kwargs)
    return replace(node, args=args, kwargs=kwargs), operands


def with_keyword(rng: random.Random, node: Node, operands: dict[str, Operand]) -> Draft:
    """An optional one that the sample leaves out."""
    left_out = [(k, v) for k, v in defaults(node.spelling) if k not in dict(node.kwargs)]
    if not left_out:
        return node, operands
    key, default = rng.choice(left_out)
    if key.endswith("dtype"):
        term: Argument = Torch("float32")
    else:
        term = Const(rng.choice((1, 1.0)) if default is None else default)
    return replace(node, kwargs=(*node.kwargs, (key, other_term(rng, term)))), operands


def with_other_type(rng: random.Random, node: Node, operands: dict[str, Operand]) -> Draft:
    """An index may get another width. A tensor with no dims has rules of promotion of its own."""
    name, operand = rng.choice([*operands.items()])
    if operand.dtype == "int64":
        return node, operands | {name: replace(operand, dtype="int32")}
    if operand.dtype or operand.values or len(operands) == 1:
        return node, operands
    shape = () if rng.random() < 0.25 else operand.shape
    fitting = _TYPES if operand.fill == "mixed" else ("float16", "bfloat16", "float64")
    return node, operands | {name: replace(operand, dtype=rng.choice(fitting), shape=shape)}


def with_number(rng: random.Random, node: Node, operands: dict[str, Operand]) -> Draft:
    name, number = rng.choice([*operands]), Const(rng.choice(_OPERANDS))
    others = {key: operand for key, operand in operands.items() if key != name}
    return node.mapped(lambda term: number if term == Var(name) else term), others


@functools.cache
def defaults(spelling: str) -> list[tuple[str, object]]:
    """Of the optional parameters, in any overload."""
    if not spelling.startswith("torch."):
        return []
    function = operator.attrgetter(spelling.removeprefix("torch."))(torch)
    is_python = inspect.isfunction(function)
    signatures = (
        [inspect.signature(function)] if is_python else get_signature_for_torch_op(function)
    )
    found = (
        (parameter.name, parameter.default)
        for signature in signatures or ()
        for parameter in signature.parameters.values()
        if parameter.default is None or isinstance(parameter.default, int | float)
    )
    return [pair for pair in dict.fromkeys(found) if not _KEPT.search(pair[0])]


def drawn(rng: random.Random, sample: Sample) -> Sample | None:
    """One or two changes away from `sample`."""
    operands = {f"x{at}": operand for at, operand in enumerate(sample.operands)}
    node = plain = parse_step(sample.call.format(*operands))
    in_place = sample.in_place and parse_step(sample.in_place.format(*operands))
    changes = (with_other_argument, with_keyword, with_other_type, with_number)
    for change in rng.choices(changes, (4, 2, 3, 2), k=rng.choice((1, 1, 2))):
        node, operands = change(rng, node, operands) if operands else (node, operands)
    if all(operand.dtype for operand in operands.values()):
        return None

    def template(step: Node) -> str:
        return re.sub(r"\bx\d\b", lambda m: f"{{{[*operands].index(m[0])}}}", expression(step))

    writes = ""
    if in_place and in_place.args == plain.args and node.args[0] == Var("x0"):
        flag = tuple(pair for pair in in_place.kwargs if pair[0] == "inplace")
        writes = template(replace(in_place, args=node.args, kwargs=(*node.kwargs, *flag)))
    any_shape = sample.any_shape and all(operand.shape for operand in operands.values())
    return Sample(template(node), (*operands.values(),), "", in_place=writes, any_shape=any_shape)


def accepted(op: OpInfo, sample: Sample, original: Sample) -> Sample | None:
    """An argument that makes the results NaN is likely to be nonsense."""
    types = [name for name, letter in LETTERS.items() if letter in original.dtypes]
    for dtype in (name for name in ("float32", "int64", "complex64", "bool") if name in types):
        result = attempt(sample.call, build(sample.operands, dtype))
        if result is not None and is_finite(result):
            return measured(op, sample, dtype)
    return None


def varied(op: OpInfo) -> Iterator[Sample]:
    """Not from empty tensors, for which eager skips many of its checks."""
    rng = random.Random(op.name)
    samples = [s for s in registry.samples_of(op.name) if all(0 not in o.shape for o in s.operands)]
    seen = {(sample.call, sample.operands) for sample in samples}
    attempts = []
    for original in rng.choices(samples, k=_ATTEMPTS) if samples else ():
        if (sample := drawn(rng, original)) and (sample.call, sample.operands) not in seen:
            seen.add((sample.call, sample.operands))
            attempts.append(functools.partial(accepted, op, sample, original))
    for start in range(0, len(attempts), _MOST_SAMPLES):
        results = surviving(attempts[start : start + _MOST_SAMPLES])
        yield from (result for result in results if result and not isinstance(result, Death))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    ops = {op.name: op for op in reversed(op_db) if not _UNCHECKED.search(op.name)}
    found = {
        name: [sample for _, sample in zip(range(_MOST_SAMPLES), varied(ops[name]), strict=False)]
        for name in registry.catalogue()
        if name in ops
    }
    kept = {name: samples for name, samples in found.items() if samples}
    save(registry.ARGUMENTS, ([name, encode(samples)] for name, samples in kept.items()))
    print(f"{len(kept)} ops, {sum(map(len, kept.values()))} samples")


if __name__ == "__main__":
    main()
