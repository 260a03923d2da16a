"""From one sample of an op, the other values, sizes and dtypes that the op accepts."""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from harness.errors import InputError
from harness.ir.programs.node import Argument, Const, Node, Var
from harness.ir.programs.node_data import node_to_data
from harness.ir.programs.printer import expression
from harness.ir.tensors.dtypes import FLOAT, INEXACT, INTEGER, family
from harness.ir.tensors.inputs import Storage, View
from harness.ir.tensors.layout import Layout, Shape
from harness.ir.tensors.source import storage_source, values_source
from harness.ops.samples import LETTERS, CustomSample, Fill, Operand, Result, Sample
from harness.worker.custom_ops.checks import REFUSED_ALIAS, AutogradCheck
from harness.worker.custom_ops.samples import Given
from harness.worker.oracle.arithmetic import differing
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.tensors import dtype_name, has_memory, tensors_in
from harness.worker.process.surviving import Death, surviving

MOST_VALUES, _USUAL_ELEMENTS, _MOST_ELEMENTS = 4096, 10_000, 200_000
_OTHER_SHAPES = ((), (7,), (3, 5), (2, 3, 4), (2, 3, 4, 5))
_MOST_RESULTS = 4


@dataclass(frozen=True, slots=True)
class _Call:
    step: Node
    operands: tuple[Operand, ...]
    dtype: str
    backward: bool = False

    @property
    def largest(self) -> int:
        return max(math.prod(operand.shape) for operand in self.operands)


@dataclass(frozen=True, slots=True)
class _Outcome:
    error: str = ""
    results: tuple[tuple[Shape, str], ...] | None = None  # None: no step can build on them
    is_finite: bool = True
    is_view: bool = False
    written: frozenset[int] = frozenset()
    is_tracked: bool = False


def variations(given: Given) -> Iterator[CustomSample]:
    tensors = [tensor.detach().cpu() for tensor in given.operands]
    dtypes = [dtype_name(tensor.dtype) for tensor in tensors]
    main = next((dtype for dtype in dtypes if dtype in INEXACT), dtypes[0])
    own = _Call(given.step, tuple(_operand(x, main) for x in tensors), main)
    wants_grad = [tensor.requires_grad for tensor in given.operands]
    (first,) = surviving([functools.partial(_attempt, own, tensors)])
    if isinstance(first, Death) or first.error:
        cause = str(first) if isinstance(first, Death) else f"raises {first.error}"
        raise InputError(f"{given.place}: a sample must be a valid call, but this one {cause}")
    base = _freed(own, tensors, first)
    sized = [c for c in dict.fromkeys((base, own, *_resized(base))) if c.largest <= _MOST_ELEMENTS]
    outcomes = zip(sized, _outcomes(sized), strict=True)
    # A death on other sizes may come from a precondition that we broke. Emptiness breaks none.
    accepted = [
        (c, _Outcome() if isinstance(o, Death) else o) for c, o in outcomes if _is_valid(c, o)
    ]
    accepted = [pair for pair in accepted if pair[0].largest <= _USUAL_ELEMENTS] or accepted
    if not accepted:
        raise InputError(f"{given.place}: a tensor may have at most {_MOST_ELEMENTS:,} elements")
    written = first.written.union(*(outcome.written for _, outcome in accepted))
    # Where the sample says nothing on gradients, any operand without values of its own may have one.
    tracked = wants_grad if any(wants_grad) else [not operand.values for operand in base.operands]

    def marked(call: _Call) -> _Call:
        operands = (
            replace(operand, written=at in written, constant=at in written or not tracked[at])
            for at, operand in enumerate(call.operands)
        )
        return replace(call, operands=tuple(operands))

    same, others = _dtypes(*accepted[0])
    differentiable = _differentiable(marked(accepted[0][0]), same, wants_grad)
    model = Sample("", (), _letters(same), _letters(others), _letters(differentiable))
    for call, outcome in accepted:
        known = () if outcome.is_view else outcome.results or ()
        results = tuple(Result(shape, dtype if dtype != main else "") for shape, dtype in known)
        sample = replace(model, operands=marked(call).operands, results=results)
        step = _with_writes(call.step, written, is_view=outcome.is_view)
        yield CustomSample(
            node_to_data(step), sample, main, outcome.results == (), first.is_tracked
        )


def _letters(dtypes: Sequence[str]) -> str:
    return "".join(LETTERS[dtype] for dtype in dtypes)


def _is_valid(call: _Call, outcome: "_Outcome | Death") -> bool:
    if isinstance(outcome, Death):
        return any(0 in operand.shape for operand in call.operands)
    return not outcome.error


def _operand(x: Tensor, main: str) -> Operand:
    """With its own values, where a case can hold them."""
    dtype = dtype_name(x.dtype)
    flat = x.flatten()[:MOST_VALUES]
    can_hold = dtype in INTEGER or (dtype in FLOAT and x.numel() <= MOST_VALUES)
    values = flat.tolist() if can_hold and flat.isfinite().all() else []
    if dtype in FLOAT:
        values = [float(f"{value:.8g}") for value in values]
    return Operand(
        tuple(x.shape), dtype if dtype != main else "", fill_like(x), tuple(map(float, values))
    )


def fill_like(x: Tensor) -> Fill:
    if x.is_complex() or x.dtype == torch.bool or not x.numel() or not bool((x >= 0).all()):
        return "mixed"
    return "unit" if x.is_floating_point() and bool((x <= 1).all()) else "positive"


def _may_hold_indices(x: Tensor, at: int, main: str) -> bool:
    """An op may trust those, so other values are not even tried."""
    if not x.is_floating_point():
        return at > 0 or main not in INTEGER
    is_ramp = len(x.flatten().double().sort().values.diff().unique()) <= 1
    is_whole = (x >= 0) & (x == x.round())
    return x.dim() > 1 and not is_ramp and bool(is_whole.flatten(0, -2).all(0).any())


def _freed(own: _Call, tensors: Sequence[Tensor], first: _Outcome) -> _Call:
    """Generated values in the place of each operand's own, if the op takes them as well."""
    call = own
    for at, x in enumerate(tensors):
        values = _uneven(own, at) if _may_hold_indices(x, at, own.dtype) else ()
        if values == own.operands[at].values:
            continue
        operands = [*call.operands]
        operands[at] = replace(operands[at], values=values)
        (outcome,) = _outcomes([trial := replace(call, operands=tuple(operands))])
        if not isinstance(outcome, Death) and not outcome.error:
            call = trial if outcome.is_finite >= first.is_finite else call
    return call


def _uneven(call: _Call, at: int) -> tuple[float, ...]:
    """Equal values would hide a misread. A smaller index is as valid, and so is 1 for a longer dim."""
    values = call.operands[at].values
    sizes = {size for operand in call.operands for size in operand.shape}
    if len(set(values)) != 1 or sum(values) in sizes or (not values[0] and 1 in sizes):
        return values
    other = values[0] - 1 if values[0] > 0 else values[0] + 1
    return tuple(other if n % 7 in (0, 3, 5) else value for n, value in enumerate(values))


def _resized(call: _Call) -> Iterator[_Call]:
    """Dims of one size change together, since the op may need them equal."""
    shapes = [operand.shape for operand in call.operands]
    sizes = sorted({size for shape in shapes for size in shape if size > 1})
    changes = [{n: m} for n in sizes[:6] for m in (0, 1, 2, n + 1, 17, 64) if m != n]
    changes.append({n: 9 + at for at, n in enumerate(sizes) if n > 16})
    for change in changes:
        if all(_may_resize(call, old, new) for old, new in change.items()):
            operands = (
                replace(o, shape=tuple(change.get(n, n) for n in o.shape)) for o in call.operands
            )
            resized = replace(call, operands=tuple(operands))
            step = call.step.mapped(functools.partial(_renumbered, change))
            yield replace(resized, step=step)
            if max(change, default=0) <= 4:  # such a number may well be a dim, and no size
                yield resized
    if len(set(shapes)) == 1 and not any(operand.values for operand in call.operands):
        for shape in _OTHER_SHAPES:
            yield replace(call, operands=tuple(replace(o, shape=shape) for o in call.operands))


def _renumbered(change: dict[int, int], term: Argument) -> Argument:
    is_number = isinstance(term, Const) and type(term.value) is int
    return (
        Const(change.get(term.value, term.value)) if isinstance(term, Const) and is_number else term
    )


def _may_resize(call: _Call, old: int, new: int) -> bool:
    """Whether values that may be indices, offsets or lengths stay valid."""
    for operand in (operand for operand in call.operands if operand.values):
        values, has_it = operand.values, old in operand.shape
        is_integer = (operand.dtype or call.dtype) in INTEGER
        are_offsets = is_integer and len(values) > 1 and [*values] == sorted(values)
        if old in operand.shape[1:] or (is_integer and old in (max(values), sum(values))):
            return False
        if has_it and new > old and are_offsets:
            return False
        if new < old and max(values) >= new and not (has_it and not new):
            return False
    return True


def _dtypes(call: _Call, model: _Outcome) -> tuple[list[str], list[str]]:
    """Those with results like the sample's, and those of the sample's own kind with other results."""
    is_kept = any(operand.values and not operand.dtype for operand in call.operands)
    kin = FLOAT if call.dtype in FLOAT else {d for d in LETTERS if family(d) == family(call.dtype)}
    tried = [
        d
        for d in LETTERS
        if d != call.dtype and (d in kin or (d in INTEGER | FLOAT and not is_kept))
    ]
    tried = [] if is_kept and call.dtype in INTEGER else tried
    same, others = [call.dtype], []
    for dtype, outcome in zip(
        tried, _outcomes([replace(call, dtype=d) for d in tried]), strict=True
    ):
        if isinstance(outcome, Death) or outcome.error:
            continue
        expected = [(shape, dtype if d == call.dtype else d) for shape, d in model.results or ()]
        if model.results is not None and outcome.results == tuple(expected):
            same.append(dtype)
        elif dtype in kin:
            others.append(dtype)
    return same, others


def _differentiable(call: _Call, dtypes: Sequence[str], wants_grad: Sequence[bool]) -> list[str]:
    """A sample that requires a gradient asks for one. Otherwise the op has to offer it."""
    inexact = [dtype for dtype in dtypes if dtype in INEXACT]
    outcomes = _outcomes([replace(call, dtype=dtype, backward=True) for dtype in inexact])
    return [
        dtype
        for dtype, outcome in zip(inexact, outcomes, strict=True)
        if (any(wants_grad) and dtype == call.dtype)
        or not (isinstance(outcome, Death) or outcome.error)
    ]


def _with_writes(step: Node, written: frozenset[int], *, is_view: bool) -> Node:
    assert step.external is not None
    names = {Var(f"x{at}") for at in written}
    arguments = (*((str(at), value) for at, value in enumerate(step.args)), *step.kwargs)
    keys = (key for key, value in arguments if not names.isdisjoint(Node("", (value,)).terms()))
    return replace(step, external=replace(step.external, writes=tuple(keys), is_view=is_view))


def _outcomes(calls: Sequence[_Call]) -> list["_Outcome | Death"]:
    attempts: list[Callable[[], _Outcome]] = [functools.partial(_attempt, c) for c in calls]
    return surviving(attempts)


def tensor_for(operand: Operand, dtype: str, seed: int = 0) -> Tensor:
    """As a case would make it."""
    dtype, layout = operand.dtype or dtype, Layout.dense(operand.shape)
    source = storage_source(Storage(dtype, layout.numel, operand.fill, seed))
    source = values_source(View(0, layout, values=operand.values)) if operand.values else source
    made: Tensor = eval(source, {"torch": torch})
    return made.to(getattr(torch, dtype)).view(operand.shape)


def _attempt(call: _Call, own: Sequence[Tensor] = ()) -> _Outcome:
    inputs = [x.clone() for x in own] or [
        tensor_for(o, call.dtype, at) for at, o in enumerate(call.operands)
    ]
    before = [x.clone() for x in inputs]
    for x, operand in zip(inputs, call.operands, strict=True):
        x.requires_grad_(call.backward and not operand.constant and dtype_name(x.dtype) in INEXACT)
    scope = {**sys.modules, **{f"x{at}": x for at, x in enumerate(inputs)}}
    try:
        with AutogradCheck():
            result = eval(expression(call.step), scope)
        if call.backward:
            roots = [x for x in tensors_in(result) if x.requires_grad]
            torch.autograd.grad(
                roots, [x for x in inputs if x.requires_grad], [*map(torch.ones_like, roots)]
            )
    except Exception as error:
        return _Outcome("" if REFUSED_ALIAS in str(error) else describe_error(error))
    outputs = [x for x in tensors_in(result) if has_memory(x)]
    pairs = enumerate(zip(inputs, before, strict=True))
    changed = {at for at, (x, old) in pairs if x.shape != old.shape or differing(x, old).any()}
    declared = {int(name[1:]) for name in call.step.writes}
    return _Outcome(
        "",
        _results(result),
        all(bool(x.isfinite().all()) for x in (*outputs, *inputs) if dtype_name(x.dtype) in FLOAT),
        any(torch._C._is_alias_of(x, y) for x in outputs for y in inputs),  # type: ignore[attr-defined]
        frozenset(changed | declared),
        any(x.requires_grad for x in outputs),
    )


def _results(result: Any) -> tuple[tuple[Shape, str], ...] | None:
    is_several = isinstance(result, tuple | list) and 1 < len(result) <= _MOST_RESULTS
    parts = () if result is None else result if is_several else (result,)
    if all(
        isinstance(x, Tensor) and has_memory(x) and dtype_name(x.dtype) in LETTERS for x in parts
    ):
        return tuple((tuple(x.shape), dtype_name(x.dtype)) for x in parts)
    return None
