"""Which generated cases are wanted. The options, and a backend's declaration, are spellings of this."""

import difflib
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from harness.ir.case import Case, GeneratedCase
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.layouts.registry import LAYOUTS
from harness.ir.programs.node import Node, Torch, walk
from harness.ir.properties.registry import FEATURES, PROPERTIES, features_in
from harness.ir.tensors.dtypes import COMPLEX, ITEMSIZE, canonical
from harness.ops import registry
from harness.ops.op import base_label

Group = Literal["op", "dtype", "layout", "construct", "feature"]


class FilterError(ValueError):
    def __init__(self, option: str, cause: str) -> None:
        super().__init__(cause)
        self.option = option


class Name(NamedTuple):
    group: Group
    name: str


_ATEN = r"(?:aten|prims)\.(\w+)(?:\.\w+)?"
WRITE = Name("feature", "write")
_FEATURES = [*(name for name in FEATURES if name not in CONSTRUCTS), WRITE.name]
_INCIDENTAL = {WRITE.name, *(name for name, each in PROPERTIES.items() if each.is_incidental)}
_TAKES: dict[str, tuple[str, tuple[Group, ...]]] = {
    "ops": ("op", ("op",)),
    "dtypes": ("dtype", ("dtype",)),
    "traits": ("trait", ("layout", "construct", "feature")),
}
_ASKS_FOR_SYMBOLS = ("dynamic", "mark-dynamic", "size-change")


@dataclass(frozen=True, slots=True)
class Filter:
    """`banned` and `wanted` steer how a case is drawn. `required` picks among the drawn ones."""

    banned: frozenset[Name] = frozenset()
    wanted: frozenset[Name] = frozenset()  # most cases should hold one from each of their groups
    required: tuple[frozenset[Name], ...] = ()  # a case must hold one from each of these

    @classmethod
    def parse(
        cls,
        *,
        only: Sequence[str] = (),
        without: Sequence[str] = (),
        ops: Sequence[str] = (),
        dtypes: Sequence[str] = (),
        traits: Sequence[str] = (),
        custom: Collection[str] = (),
    ) -> "Filter":
        """`custom` has the labels of the user's ops. Raises FilterError."""
        if not (only or without or ops or dtypes or traits):
            return cls()
        universe = _universe(tuple(custom))
        wanted = set().union(*_resolved("only", only, universe))
        banned = _left_out(only, wanted, universe).union(*_resolved("without", without, universe))
        lists = [_resolved("ops", ops, universe), _resolved("dtypes", dtypes, universe)]
        asked = _resolved("traits", traits, universe)
        layouts = [names for names in asked if {name.group for name in names} == {"layout"}]
        required = [set().union(*names) for names in (*lists, layouts) if names]
        required += [names for names in asked if names not in layouts]
        return cls(frozenset(banned), frozenset(wanted - banned), tuple(map(frozenset, required)))

    @property
    def steers(self) -> bool:
        return bool(self.banned or self.wanted)

    @property
    def all_required(self) -> frozenset[Name]:
        return frozenset().union(*self.required)

    def picks(self, case: GeneratedCase) -> bool:
        return all(_is_about(case, names) for names in self.required)

    def __and__(self, other: "Filter") -> "Filter":
        banned = self.banned | other.banned
        return Filter(banned, (self.wanted | other.wanted) - banned, self.required + other.required)

    def allows(self, group: Group, name: str) -> bool:
        return (group, name) not in self.banned

    def narrows(self, group: Group) -> bool:
        return any(name.group == group for name in self.banned)

    def wanted_of(self, *groups: Group) -> list[str]:
        return sorted(name.name for name in self.wanted if name.group in groups)

    def breaches(self, case: Case) -> list[Name]:
        """It does not apply to a case file."""
        return sorted(self.banned & names_in(case.data)) if self.banned and case.data else []


def declarable(name: Name) -> str:
    """What a user types for it. An op that shares its label with something else needs a prefix."""
    others = {*ITEMSIZE, *LAYOUTS, *CONSTRUCTS, *_FEATURES, "complex"}
    return ("aten." if name.group == "op" and canonical(name.name) in others else "") + name.name


def names_in(case: GeneratedCase) -> set[Name]:
    return {
        *names_in_steps(case.program.nodes),
        *(Name("dtype", storage.dtype) for call in case.calls for storage in call.storages),
        *(Name("layout", trait) for trait in case.traits),
        *(Name("feature", name) for name in features_in(case) if name not in CONSTRUCTS),
    }


def names_in_steps(nodes: Sequence[Node]) -> Iterator[Name]:
    for node in walk(nodes):
        if node.writes:
            yield (WRITE)
        for term in (node, *node.terms()):
            if isinstance(term, Torch) and term.name in ITEMSIZE:
                yield Name("dtype", term.name)
            elif isinstance(term, Node) and term.blocks:
                yield Name("construct", term.spelling)
            elif isinstance(term, Node):
                yield Name("op", term.label.removesuffix("(out=)"))


def _is_about(case: GeneratedCase, names: frozenset[Name]) -> bool:
    """Whether it holds one of them as more than an index or an argument. They are of one group."""
    match next(iter(names), Name("op", "")).group:
        case "op":
            return any(("op", op.removesuffix("(out=)")) in names for op in case.ops)
        case "dtype":
            storages = case.calls[0].storages
            return any(("dtype", s.dtype) in names for s in storages if not s.holds_indices)
        case "layout":
            return any(("layout", trait) in names for trait in case.traits)
    if WRITE in names:
        return WRITE in names_in_steps(case.program.nodes)
    return any(PROPERTIES[name].is_in(case) for _, name in names)


def _left_out(only: Sequence[str], wanted: set[Name], universe: frozenset[Name]) -> set[Name]:
    """What `--only` bans. It adds to `wanted` the ops that dispatch only to the listed ATen ones."""
    listed = {found[1] for text in only if (found := re.fullmatch(_ATEN, _plain(text)))}
    below = registry.dispatched(always=True) if listed else {}
    wanted |= {n for n in universe if n.group == "op" and {*(below.get(n.name) or "?")} <= listed}
    kept = {name.name for name in wanted if name.group != "op"}
    kept |= _INCIDENTAL | {PROPERTIES[name].brings for name in kept & PROPERTIES.keys()}
    groups = {name.group for name in wanted} | ({"op"} if listed else set())
    return {
        name
        for name in universe - wanted
        if name.group in groups and (name.group == "op" or name.name not in kept)
    }


@functools.cache
def _universe(custom: tuple[str, ...]) -> frozenset[Name]:
    labels = (*registry.labels(), *custom)
    groups: dict[Group, Iterable[str]] = {
        "op": (*labels, *(f"{label}_" for label in labels if label.startswith("nn.functional."))),
        "dtype": ITEMSIZE,
        "layout": LAYOUTS,
        "construct": CONSTRUCTS,
        "feature": _FEATURES,
    }
    return frozenset(Name(group, name) for group, names in groups.items() for name in names)


def _plain(text: str) -> str:
    return text.strip().removeprefix("torch.").removeprefix("ops.").replace("::", ".")


def _resolved(option: str, texts: Sequence[str], universe: frozenset[Name]) -> list[set[Name]]:
    """What each text means, among the names that the option takes."""
    if not texts:
        return []
    noun, groups = _TAKES.get(option, ("op, dtype, trait or construct", get_args(Group)))
    choices = frozenset(name for name in universe if name.group in groups)
    found = []
    for text in map(_plain, texts):
        aten = re.fullmatch(_ATEN, text)
        # `--ops` asks for that very op, and not for all that dispatch to it.
        names = _meanings(aten[1] if aten and option == "ops" else text, choices, option)
        # An ATen op that no case calls can be allowed or banned, but not required.
        if not names and not (aten and option not in _TAKES and aten[1] in registry.aten_names()):
            raise FilterError(option, f"{text!r} is no {noun}.{_advice(text, choices, option)}")
        found.append(names)
    return found


def _advice(text: str, choices: frozenset[Name], option: str) -> str:
    known = sorted({name.name for name in choices})
    short = {name.rpartition(".")[2] for name in known} | {"dynamic-shapes"}
    near = difflib.get_close_matches(text, sorted({*known, *short}), n=1)
    advice = f" Did you mean {near[0]!r}?" if near else ""
    if option in ("dtypes", "traits"):
        advice += f" Choose from {', '.join(known)}."
    return advice + " Your own ops need --op-file." if option == "ops" and "." in text else advice


def _meanings(text: str, choices: frozenset[Name], option: str) -> set[Name]:
    """`contiguous` is the layout and `bool` the dtype, unless they come as `aten.contiguous`."""
    word, is_ban = text.lower().replace("_", "-"), option == "without"
    if is_ban and word in ("dynamic-shapes", "dynamic"):
        return {n for n in choices if n.group != "op" and _uses_symbols(n.name)}
    if word == "dynamic-shapes":
        return {Name("feature", name) for name in _ASKS_FOR_SYMBOLS} & choices
    if found := {Name("dtype", dtype) for dtype in COMPLEX if word == "complex"} & choices:
        return found
    for name in (Name("dtype", canonical(text)), Name("layout", word), Name("construct", word)):
        if name in choices:
            return {name}
    widely = option != "only"  # which must let in nothing that it does not name
    ops = {name for name in choices if name.group == "op" and _is_called(name.name, text, widely)}
    features = {Name("feature", word)} & choices
    return ops | features if is_ban else ops or features


def _uses_symbols(name: str) -> bool:
    return name in PROPERTIES and PROPERTIES[name].uses_symbols


def _is_called(label: str, text: str, widely: bool) -> bool:
    """A name stands for an op's in-place form too, and an ATen name for what dispatches to it."""
    labels, forms, aten = registry.labels(), {label, base_label(label)}, re.fullmatch(_ATEN, text)
    if widely or text not in labels:
        forms |= {form.rpartition(".")[2] for form in forms}
    if not aten and (text in labels or text in registry.short_labels() or text in forms):
        return text in forms
    op = labels.get(label) or labels.get(base_label(label))
    if op is None:
        return text.removesuffix(".default") in forms
    name, own = aten[1] if aten else text, op.name.partition("::")[2]
    takes_any = widely or op.name.startswith("operator::")
    below = registry.dispatched(always=not takes_any).get(base_label(label), ())
    return name in (own, base_label(own)) or (name in below if takes_any else below == (name,))
