"""A program under construction.

The program is drawn first and the layouts afterwards, so that every call can have other layouts.
A step therefore notes what it needs from the inputs behind its operands.
"""

import copy
import math
import random
import string
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.ir.filter import Filter, names_in_steps
from harness.ir.programs.node import Node, Var, call
from harness.ir.tensors.dtypes import FLOAT, INEXACT
from harness.ir.tensors.inputs import NumberRole, NumberType
from harness.ir.tensors.layout import Shape
from harness.ops.samples import Fill
from harness.ops.spellings import GETITEM, SETITEM

MAX_NUMEL = 2400
DTYPES = {
    "float32": 46, "float64": 6, "float16": 7, "bfloat16": 7, "int64": 8, "int32": 6, "int16": 2,
    "int8": 3, "uint8": 4, "bool": 4, "complex64": 6, "complex128": 1,
}  # fmt: skip
_LARGE = range(10**5, 10**6 + 1)
_SMALL = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7)
_NEAR_VECTOR_WIDTH = (8, 9, 15, 16, 17, 18, 31, 32, 33, 64, 65)


class MisfitError(Exception):
    """The op that was drawn cannot apply here; the caller draws another."""


def require(condition: object) -> None:
    if not condition:
        raise MisfitError


@dataclass(eq=False)
class Memory:
    """The storage behind an input or an intermediate result."""

    numel: int
    is_input: bool = False
    written: bool = False  # so its input must not overlap itself
    reach: int = 0  # as_strided reads this far past the input's offset
    bound: int | None = None  # it holds indices below this
    fill: Fill = "mixed"
    values: tuple[float, ...] = ()
    dense: bool = False  # a step needs it to be contiguous
    reinterpreted: bool = False  # it is viewed as another type
    was_read: bool = False
    frozen: bool = False  # autograd needs its contents
    has_grad: bool = False
    may_be_copied: bool = False  # one of its "views" is a smaller copy under some layouts
    alone: bool = False  # no other input may share its storage
    apart: list["Memory"] = field(default_factory=list)  # read while this one is written


@dataclass(frozen=True)
class Value:
    """A variable of the program."""

    name: str
    shape: Shape
    dtype: str
    memory: Memory
    writable: bool = True  # False for a view whose elements may coincide

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Scalar:
    """A Python number that the program takes, and the values that calls may give it."""

    type: NumberType
    role: NumberRole
    values: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Variation:
    """What one call's inputs have, in the place of what is drawn."""

    axis: int = 0
    size: int | None = None  # along that axis
    more_dims: int = 0
    dtype: int = 0  # how far along the list of types


class Builder:
    def __init__(
        self,
        rng: random.Random,
        variation: Variation,
        *,
        wide: float,
        large: bool = False,
        inputs: int = 8,
        filter: Filter = Filter(),  # noqa: B008 (frozen)
    ) -> None:
        self.rng, self.filter = rng, filter
        self._variation, self._wide, self._large = variation, wide, large
        self.most_elements = _LARGE[-1] if large else 4 * MAX_NUMEL
        self.most_inputs = inputs
        self.catalogued: set[str] = set()  # spellings, of which it knows only a sample
        self.numbers: list[Scalar] = []
        self.tame = False  # one of its ops is not meant for NaN or huge values
        self.changes_metadata = False
        self.backward = False
        self.inputs: list[Value] = []
        self.leaves: set[str] = set()  # the inputs that require a gradient
        self.values: list[Value] = []
        self.nodes: list[Node] = []

    def copy(self) -> "Builder":
        """On the same random numbers. A deep copy would take most of the generator's time."""
        copies: dict[Memory, Memory] = {}

        def copied(memory: Memory) -> Memory:
            if memory not in copies:
                copies[memory] = copy.copy(memory)
                copies[memory].apart = [copied(other) for other in memory.apart]
            return copies[memory]

        twin = copy.copy(self)
        twin.inputs, twin.values = (
            [Value(v.name, v.shape, v.dtype, copied(v.memory), v.writable) for v in values]
            for values in (self.inputs, self.values)
        )
        twin.nodes, twin.numbers = [*self.nodes], [*self.numbers]
        twin.leaves, twin.catalogued = {*self.leaves}, {*self.catalogued}
        return twin

    def require_allowed(self) -> None:
        if self.filter.banned:
            require(self.filter.banned.isdisjoint(names_in_steps(self.nodes)))
            require(all(self.filter.allows("dtype", x.dtype) for x in (*self.inputs, *self.values)))

    def size(self) -> int:
        return self.rng.choice(_NEAR_VECTOR_WIDTH if self.rng.random() < self._wide else _SMALL)

    def batch(self) -> int:
        size = self.rng.choice(_SMALL[:6])
        return size if self._variation.size is None else self._variation.size

    def dtype(self, choices: Sequence[str]) -> str:
        choices = [dtype for dtype in choices if self.filter.allows("dtype", dtype)]
        require(choices)
        weights = [
            100 if ("dtype", name) in self.filter.wanted else DTYPES[name] for name in choices
        ]
        at = self.rng.choices(range(len(choices)), weights)[0]
        return choices[(at + self._variation.dtype) % len(choices)]

    def float_type(self) -> str:
        return self.dtype([dtype for dtype in DTYPES if dtype in FLOAT])

    def shape(self, least_rank: int = 0) -> Shape:
        shape = self._large_shape() if self._large else self._small_shape(least_rank)
        variation = self._variation
        if shape and variation.size is not None:
            shape = with_dim(shape, variation.axis % len(shape), variation.size)
        return (3, 2)[: variation.more_dims] + shape

    def _large_shape(self) -> Shape:
        rng, total = self.rng, int(_LARGE[0] * 9 ** self.rng.random() ** 2)
        sizes = [rng.choice((2, 3, 17, 64, 129, 256)) for _ in range(rng.choice((0, 1, 1, 2)))]
        sizes.append(total // math.prod(sizes) + 1)
        return tuple(rng.sample(sizes, len(sizes)))

    def _small_shape(self, least_rank: int) -> Shape:
        rank = self.rng.choices(range(least_rank, 6), (4, 16, 38, 20, 16, 6)[least_rank:])[0]
        sizes = [self.size() for _ in range(rank)]
        while math.prod(sizes) > MAX_NUMEL:
            sizes[self.rng.randrange(rank)] = self.rng.choice(_SMALL[:5])
        if sizes and self.rng.random() < 0.08:
            for dim in self.rng.choices(range(rank), k=self.rng.choice((1, 1, 2, 3))):
                sizes[dim] = 0
        return tuple(sizes)

    def dim(self, x: Value, *, at_least: int = 0) -> int:
        """A dim of `x` with at least that many elements."""
        dims = [dim for dim, size in enumerate(x.shape) if size >= at_least]
        require(dims)
        return self.rng.choice(dims)

    def spell(self, x: Value, dim: int) -> int:
        """`dim`, sometimes counted from the end."""
        return dim - x.rank if self.rng.random() < 0.3 else dim

    def new_input(
        self,
        shape: Shape,
        dtype: str,
        *,
        bound: int | None = None,
        fill: Fill = "mixed",
        values: tuple[float, ...] = (),
        constant: bool = False,
    ) -> Value:
        require(len(self.inputs) < self.most_inputs and math.prod(shape) <= self.most_elements)
        if values and dtype not in INEXACT:
            bound = 1  # so its padding holds zeros, which are valid wherever an index is read
        memory = Memory(math.prod(shape), is_input=True, bound=bound, fill=fill, values=values)
        value = Value(string.ascii_lowercase[len(self.inputs)], shape, dtype, memory)
        may_have_grad = self.backward and dtype in INEXACT and not constant
        if may_have_grad and (not self.leaves or self.rng.random() < 0.5):
            memory.has_grad = memory.frozen = True
            self.leaves.add(value.name)
        self.inputs.append(value)
        if bound is None:  # other steps could push indices out of range
            self.values.append(value)
        return value

    def new_number(self, number: Scalar) -> str:
        self.numbers.append(number)
        return self.number_names[-1]

    @property
    def number_names(self) -> tuple[str, ...]:
        return tuple(f"k{at}" for at in range(len(self.numbers)))

    def owner(self, x: Value) -> Value:
        """The first value in the memory of `x`."""
        return next((value for value in self.values if value.memory is x.memory), x)

    def operand(self, shape: Shape, dtype: str, *, not_in: Memory | None = None) -> Value:
        """An earlier value of this shape and type, or a new input."""
        fits = [
            value
            for value in self.values
            if (value.shape, value.dtype) == (shape, dtype) and value.memory is not not_in
        ]
        if fits and self.rng.random() < 0.5:
            return self.rng.choice(fits)
        return self.new_input(shape, dtype)

    def partner(self, x: Value, dtype: str = "", *, not_in: Memory | None = None) -> Value:
        """An operand that broadcasts to `x`."""
        shape = x.shape
        if self.rng.random() < 0.25:
            kept = shape[self.rng.randint(0, x.rank) :]
            shape = tuple(1 if self.rng.random() < 0.3 else size for size in kept)
        return self.operand(shape, dtype or x.dtype, not_in=not_in)

    def view(self, node: Node, x: Value, shape: Shape, *, writable: bool = True) -> Value:
        """Add a step whose result may share the memory of `x`."""
        require(len(shape) <= 6 and math.prod(shape) <= self.most_elements)
        return self._bind(node, replace(x, shape=shape, writable=x.writable and writable))

    def views(self, node: Node, x: Value, shapes: Sequence[Shape]) -> list[Value]:
        """Add a step that cuts `x` into parts. Autograd allows no write to those."""
        names = [f"v{len(self.nodes)}{letter}" for letter in "abcd"[: len(shapes)]]
        parts = [
            replace(x, name=name, shape=shape, writable=x.writable and not self.backward)
            for name, shape in zip(names, shapes, strict=True)
        ]
        self.nodes.append(node.into(*names))
        self.values += parts
        return parts

    def compute(
        self, node: Node, shape: Shape, dtype: str, *operands: Value, saves: bool = True
    ) -> Value:
        """Add a step whose result is a new tensor. Unless it `saves`, autograd needs no operand."""
        return self._bind(node, self._result(shape, dtype, operands, saves=saves))

    def compute_several(
        self, node: Node, results: Sequence[tuple[Shape, str]], *operands: Value
    ) -> None:
        values = [self._result(shape, dtype, operands, saves=True) for shape, dtype in results]
        suffixes = "abcd"[: len(values)] if len(values) != 1 else [""]
        names = [f"v{len(self.nodes)}{suffix}" for suffix in suffixes]
        self.nodes.append(node.into(*names))
        self.values += [replace(v, name=name) for v, name in zip(values, names, strict=True)]

    def finish_with(self, node: Node, *operands: Value) -> None:
        """Add a step whose result is returned, but too little known to build on."""
        self._bind(node, self._result((), "float32", operands, saves=True))
        self.values.pop()

    def _result(self, shape: Shape, dtype: str, operands: Sequence[Value], *, saves: bool) -> Value:
        require(len(shape) <= 6 and math.prod(shape) <= self.most_elements)
        memory = Memory(math.prod(shape))
        for operand in operands:
            operand.memory.was_read = True
        if any(operand.memory.has_grad for operand in operands):
            memory.has_grad = dtype in INEXACT
            for saved in (memory, *(operand.memory for operand in operands)):
                saved.frozen |= saves
        return Value("", shape, dtype, memory)

    def write(self, node: Node, x: Value, *sources: Value) -> None:
        """Add a step that changes `x` in place."""
        self.note_write(x, *sources)
        self.nodes.append(node)

    def note_write(self, x: Value, *sources: Value) -> None:
        require(x.writable and not x.memory.frozen)
        require(all(source.memory is not x.memory for source in sources))
        x.memory.written = True
        x.memory.apart += [source.memory for source in sources]
        tracked = x.memory.has_grad or any(source.memory.has_grad for source in sources)
        x.memory.has_grad = x.memory.frozen = tracked
        for source in sources:
            source.memory.was_read = True
            source.memory.frozen |= tracked

    def change(self, node: Node, x: Value, shape: Shape, *, like: Value | None = None) -> None:
        """Add a step that gives `x` another shape, or the memory of `like`."""
        # Whether contiguous() returns the same object, which would change too, depends on layout.
        require(len(shape) <= 6 and not x.memory.may_be_copied and not self.backward)
        self.values[self.values.index(x)] = replace(like or x, name=x.name, shape=shape)
        self.changes_metadata = True
        self.nodes.append(node)

    def amend(self, value: Value, *, dtype: str) -> None:
        """Give the newest value another type."""
        self.values[-1] = replace(value, dtype=dtype)

    def _bind(self, node: Node, value: Value) -> Value:
        value = replace(value, name=f"v{len(self.nodes)}")
        self.nodes.append(node.into(value.name))
        self.values.append(value)
        return value


def apply(spelling: str, /, *args: Any, **kwargs: Any) -> Node:
    """A node whose arguments may be the builder's values."""
    return call(spelling, *map(_plain, args), **{key: _plain(x) for key, x in kwargs.items()})


def step(
    builder: Builder, spelling: str, /, *args: Any, gives: Shape | None = None, **kwargs: Any
) -> Value:
    """Add a computation with the type of its first operand, and unless it `gives` another, its shape."""
    given = (x if isinstance(x, list) else [x] for x in (*args, *kwargs.values()))
    operands = [x for some in given for x in some if isinstance(x, Value)]
    shape = operands[0].shape if gives is None else gives
    return builder.compute(apply(spelling, *args, **kwargs), shape, operands[0].dtype, *operands)


def _plain(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(map(_plain, argument))
    return Var(argument.name) if isinstance(argument, Value) else argument


def scalar(rng: random.Random, dtype: str) -> float:
    """A small number that `dtype` can hold."""
    if dtype == "bool":
        return rng.choice((True, False))
    choices: Collection[float] = (1, 2, 3, 10) if dtype == "uint8" else (1, 2, 3, 10, -1, -2)
    return rng.choice((*choices, 0.5, 1.5) if dtype in INEXACT else tuple(choices))


def with_dim(shape: Shape, dim: int, *sizes: int) -> Shape:
    """`shape` with `dim` replaced by `sizes`."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def indexed(x: Value, dim: int, index: object) -> Node:
    """`x[:, :, index]`."""
    return apply(GETITEM, x, _subscript(dim, index))


def assigned(x: Value, dim: int, index: object, value: object) -> Node:
    """`x[:, :, index] = value`."""
    return apply(SETITEM, x, _subscript(dim, index), value)


def _subscript(dim: int, index: object) -> object:
    return (*[slice(None)] * dim, index) if dim else index


def with_sizes(method: str, x: Value, sizes: Sequence[int]) -> Node:
    """For `view`, `expand` and the like, which take their sizes one by one."""
    return apply(method, x, *sizes) if sizes else apply(method, x, ())
