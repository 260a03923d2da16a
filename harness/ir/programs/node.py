"""A program's tree: a node is an op, its arguments, its results and any nested blocks."""

import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.ir.programs.external import External, aten_name, op_of
from harness.ir.tensors.dtypes import ITEMSIZE
from harness.ops import registry
from harness.ops.op import ROLES, Op, Role, Tag

_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
CONSTANTS = frozenset({*ITEMSIZE, *_FORMATS})
OPAQUE = ""  # the spelling of a stored step that fits no other


@dataclass(frozen=True, slots=True)
class Var:
    name: str


@dataclass(frozen=True, slots=True)
class Const:
    """A Python literal. It is compared by its repr, so 1, 1.0 and True are three constants."""

    value: Any = field(compare=False)
    text: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", repr(self.value))


@dataclass(frozen=True, slots=True)
class Torch:
    """A dtype or a memory format."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in CONSTANTS:
            raise ValueError(f"torch.{self.name:.60} is no dtype or memory format")


@dataclass(frozen=True, slots=True)
class Dim:
    value: int


@dataclass(frozen=True, slots=True)
class Size:
    """A number of elements, or a position among them."""

    value: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """A size that each call binds: that of one dim of a tensor."""

    of: str
    dim: int


@dataclass(frozen=True, slots=True)
class Items:
    items: tuple["Argument", ...]
    is_list: bool = False


@dataclass(frozen=True, slots=True)
class Slice:
    start: "Argument"
    stop: "Argument"
    step: "Argument"


Block = tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Node:
    """One step, or with no results an operand that is computed in place.

    With blocks it is a construct, which `spelling` names. Each block then defines the results,
    under those very names, so it can take the construct's place. An opaque node's first argument
    is its text, with a slot for each result and then for each further argument.
    """

    spelling: str
    args: tuple["Argument", ...] = ()
    kwargs: tuple[tuple[str, "Argument"], ...] = ()
    results: tuple[str, ...] = ()
    blocks: tuple[Block, ...] = ()
    external: External | None = None

    @property
    def op(self) -> Op:
        if self.external:
            return op_of(self.spelling, self.external)
        return registry.spellings().get(self.spelling) or Op(f"::{self.spelling or 'opaque'}")

    @property
    def label(self) -> str:
        """The op's label, marked if a keyword makes it write."""
        keywords = dict(self.kwargs)
        if "out" in keywords:
            return f"{self.op.label}(out=)"
        return f"{self.op.label}_" if self._is_inplace else self.op.label

    @property
    def reads(self) -> tuple[str, ...]:
        """The variables from outside that it uses, those that it writes to included."""
        inner = [node for block in self.blocks for node in block]
        local = {name for node in inner for name in node.results}
        used = (
            *(
                term.name if isinstance(term, Var) else term.of
                for term in self.terms()
                if isinstance(term, Var | Symbol)
            ),
            *(name for node in inner for name in node.reads if name not in local),
        )
        return tuple(dict.fromkeys(used))

    @property
    def targets(self) -> tuple[str, ...]:
        """The variables in which the op itself leaves its result."""
        if "out" in (keywords := dict(self.kwargs)):
            return _owners(keywords["out"])
        in_place = self._is_inplace or self.op.parameter_at(0) in self.op.writes
        return _owners(self.args[0]) if in_place and self.args else ()

    @property
    def writes(self) -> tuple[str, ...]:
        """Every variable that it may change: through its op, its operands' ops, or its blocks."""
        if self.spelling == OPAQUE:
            return self.reads
        named = (*zip(self.op.parameters, self.args, strict=False), *self.kwargs)
        nested = (term for term in self.terms() if isinstance(term, Node))
        found = (
            *self.targets,
            *(name for key, value in named if key in self.op.writes for name in _owners(value)),
            *(name for node in nested for name in node.writes),
            *(name for block in self.blocks for name in _written_in(block)),
        )
        return tuple(name for name in dict.fromkeys(found) if name in self.reads)

    @property
    def aliases(self) -> tuple[str, ...]:
        """The variables whose memory its result may share."""
        shares = not {Tag.VIEW, Tag.MAY_RETURN_OPERAND}.isdisjoint(self.op.tags)
        return self.targets or (_owners(self.args[0]) if shares and self.args else ())

    @property
    def _is_inplace(self) -> bool:
        return dict(self.kwargs).get("inplace", Const(False)) != Const(False)

    def terms(self) -> Iterator["Argument"]:
        """Its arguments and all their parts, but not its blocks."""
        for argument in (*self.args, *(value for _, value in self.kwargs)):
            yield from _walk(argument)

    def mapped(self, change: Callable[["Argument"], "Argument"]) -> "Node":
        """With `change` applied to every argument, from the innermost part outwards."""
        return replace(
            self,
            args=tuple(_mapped(argument, change) for argument in self.args),
            kwargs=tuple((key, _mapped(value, change)) for key, value in self.kwargs),
            blocks=tuple(tuple(node.mapped(change) for node in block) for block in self.blocks),
        )

    def renamed(self, names: Mapping[str, str]) -> "Node":
        def change(term: Argument) -> Argument:
            if isinstance(term, Symbol):
                return Symbol(names.get(term.of, term.of), term.dim)
            return Var(names.get(term.name, term.name)) if isinstance(term, Var) else term

        return replace(
            replace(self, blocks=()).mapped(change),
            results=tuple(names.get(name, name) for name in self.results),
            blocks=tuple(tuple(node.renamed(names) for node in block) for block in self.blocks),
        )

    def into(self, *results: str) -> "Node":
        return replace(self, results=results)


Argument = Var | Const | Torch | Dim | Size | Symbol | Items | Slice | Node


def call(spelling: str, /, *args: Any, **kwargs: Any) -> Node:
    """A node from Python values. The registry tells which integers are dims, and which sizes."""
    op = registry.spellings().get(spelling)
    if op is None:
        raise ValueError(f"{spelling:.60} is no registered op")
    slots = spelling.count("{}")
    if (len(args) != slots or kwargs) if slots else (spelling.startswith(".") and not args):
        raise ValueError(f"{spelling} cannot take these arguments")
    return _typed_node(spelling, op, args, kwargs)


def external_call(spelling: str, external: External, /, *args: Any, **kwargs: Any) -> Node:
    external.check(spelling)
    op = registry.op_named(f"aten::{aten_name(spelling)}")
    return replace(_typed_node(spelling, op, args, kwargs), external=external)


def _typed_node(spelling: str, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    for key in kwargs:
        if not key.isidentifier() or keyword.iskeyword(key):
            raise ValueError(f"{key!r:.60} cannot name an argument")
    return Node(
        spelling,
        tuple(typed(value, ROLES.get(op.parameter_at(at), "")) for at, value in enumerate(args)),
        tuple((key, typed(value, ROLES.get(key, ""))) for key, value in kwargs.items()),
    )


def typed(value: Any, role: Role = "") -> Argument:
    if isinstance(value, list | tuple):
        return Items(tuple(typed(item, role) for item in value), isinstance(value, list))
    if isinstance(value, slice):
        return Slice(typed(value.start, role), typed(value.stop, role), typed(value.step))
    if type(value) is int and role:
        return Dim(value) if role == "dim" else Size(value)
    return value if isinstance(value, Argument) else Const(value)


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    """Each step, and after a construct the steps in its blocks."""
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from walk(block)


def _written_in(block: Block) -> Iterator[str]:
    """With the variables of which a written one may be a view."""
    behind: dict[str, tuple[str, ...]] = {}
    for node in walk(block):
        for name in node.writes:
            yield from (name, *behind.get(name, ()))
        owners = (owner for name in node.aliases for owner in (name, *behind.get(name, ())))
        behind |= dict.fromkeys(node.results, tuple(owners))


def _walk(term: Argument) -> Iterator[Argument]:
    yield term
    if isinstance(term, Node):
        yield from term.terms()
    elif isinstance(term, Items | Slice):
        for part in term.items if isinstance(term, Items) else (term.start, term.stop, term.step):
            yield from _walk(part)


def _mapped(term: Argument, change: Callable[[Argument], Argument]) -> Argument:
    if isinstance(term, Node):
        term = term.mapped(change)
    elif isinstance(term, Items):
        term = Items(tuple(_mapped(item, change) for item in term.items), term.is_list)
    elif isinstance(term, Slice):
        term = Slice(*(_mapped(part, change) for part in (term.start, term.stop, term.step)))
    return change(term)


def _owners(term: Argument) -> tuple[str, ...]:
    """The variables that a write to `term` reaches."""
    if isinstance(term, Items):
        return tuple(name for item in term.items for name in _owners(item))
    if isinstance(term, Node):
        return term.aliases
    return (term.name,) if isinstance(term, Var) else ()
