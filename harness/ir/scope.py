"""What a case may hold, by `--only` and `--without`, or by a backend's declaration."""

import difflib
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.ir.case import GeneratedCase
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.dtypes import COMPLEX, ITEMSIZE, canonical
from harness.ir.features import FEATURES, features_in
from harness.ir.layouts.registry import LAYOUTS
from harness.ir.node import Node, Torch, walk
from harness.ops import registry
from harness.ops.op import base_label

Group = Literal["op", "dtype", "layout", "construct", "feature"]


class Name(NamedTuple):
    group: Group
    name: str


_ATEN = r"(?:aten|prims)\.(\w+)(?:\.\w+)?"
WRITE = Name("feature", "write")
_FEATURES = [*(name for name in FEATURES if name not in CONSTRUCTS), WRITE.name]
# Each of these makes dynamo use symbols, by itself or from the second call on.
_DYNAMIC = (
    *(Name("feature", name) for name in ("dynamic", "mark-dynamic", "size-change", "rank-change")),
    *(Name("feature", name) for name in ("number", "attribute")),
    *(Name("layout", name) for name in ("relaid", "moved")),
)
# `--only` leaves these alone, because most programs have one in passing.
_INCIDENTAL = {
    *("contiguous", "write", "second-call", "long-dim", "negative-dim", "tensor-scalar", "out"),
    *("symbolic-size", "odd-gradient", "requires-grad", "small-size-change", "earlier-variant"),
    *("dynamic-shapes-export", "window-parameters", "normalisation", "linear-activation"),
}
_IMPLIED = {
    "unaligned": "offset", "moved": "offset", "kv-cache": "attention", "large": "threads",
    "mark-dynamic": "size-change", "requires-grad-change": "backward",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Scope:
    banned: frozenset[Name] = frozenset()
    wanted: frozenset[Name] = frozenset()  # most cases should hold one from each of their groups

    @classmethod
    def parse(
        cls, only: Sequence[str], without: Sequence[str], custom: Collection[str] = ()
    ) -> "Scope":
        """`custom` has the labels of the user's ops. Raises ValueError."""
        if not only and not without:
            return cls()
        universe = _universe(tuple(custom))
        wanted = {name for text in only for name in _meanings(text, universe, is_ban=False)}
        listed = {found[1] for text in only if (found := re.fullmatch(_ATEN, _plain(text)))}
        below = registry.dispatched(always=True)
        wanted |= {
            n for n in universe if n.group == "op" and {*(below.get(n.name) or "?")} <= listed
        }
        kept = {name.name for name in wanted if name.group != "op"}
        kept |= _INCIDENTAL | {_IMPLIED.get(name, "") for name in kept}
        groups = {name.group for name in wanted} | ({"op"} if listed else set())
        banned = {
            name
            for name in universe - wanted
            if name.group in groups and (name.group == "op" or name.name not in kept)
        }
        banned |= {name for text in without for name in _meanings(text, universe, is_ban=True)}
        return cls(frozenset(banned), frozenset(wanted - banned))

    def __bool__(self) -> bool:
        return bool(self.banned or self.wanted)

    def __and__(self, other: "Scope") -> "Scope":
        banned = self.banned | other.banned
        return Scope(banned, (self.wanted | other.wanted) - banned)

    def allows(self, group: Group, name: str) -> bool:
        return (group, name) not in self.banned

    def narrows(self, group: Group) -> bool:
        return any(name.group == group for name in self.banned)

    def wanted_of(self, *groups: Group) -> list[str]:
        return sorted(name.name for name in self.wanted if name.group in groups)

    def breaches(self, case: GeneratedCase) -> list[Name]:
        return sorted(self.banned & names_in(case)) if self.banned else []


def declarable(name: Name) -> str:
    """What a user types for it. An op that shares its label with something else needs a prefix."""
    others = {*ITEMSIZE, *LAYOUTS, *CONSTRUCTS, *_FEATURES, "complex"}
    return "aten." * (name.group == "op" and canonical(name.name) in others) + name.name


def names_in(case: GeneratedCase) -> set[Name]:
    return {
        *names_in_steps(case.program.nodes),
        *(Name("dtype", storage.dtype) for call in case.calls for storage in call.storages),
        *(Name("layout", trait) for trait in case.traits),
        *(Name("feature", name) for name in features_in(case) if name not in CONSTRUCTS),
    }


def names_in_steps(nodes: Sequence[Node]) -> Iterator[Name]:
    for node in walk(nodes):
        yield from [WRITE] * bool(node.writes)
        for term in (node, *node.terms()):
            if isinstance(term, Torch) and term.name in ITEMSIZE:
                yield Name("dtype", term.name)
            elif isinstance(term, Node) and term.blocks:
                yield Name("construct", term.spelling)
            elif isinstance(term, Node):
                yield Name("op", term.label.removesuffix("(out=)"))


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


def _meanings(text: str, universe: frozenset[Name], *, is_ban: bool) -> set[Name]:
    """`contiguous` is the layout and `bool` the dtype, unless they come as `aten.contiguous`."""
    text = _plain(text)
    word = text.lower().replace("_", "-")
    if word in ("dynamic-shapes", *["dynamic"] * is_ban):
        return set(_DYNAMIC[: None if is_ban else 3])
    if word == "complex":
        return {Name("dtype", dtype) for dtype in COMPLEX}
    for name in (Name("dtype", canonical(text)), Name("layout", word), Name("construct", word)):
        if name in universe:
            return {name}
    ops = {name for name in universe if name.group == "op" and _is_called(name.name, text, is_ban)}
    features = {Name("feature", word)} & universe
    if found := (ops | features) if is_ban else (ops or features):
        return found
    if (aten := re.fullmatch(_ATEN, text)) and aten[1] in registry.aten_names():
        return set()  # no case calls it
    known = {name.name for name in universe} | {"dynamic-shapes"}
    near = difflib.get_close_matches(text, sorted(known), n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(f"{text!r} is no op, dtype, trait or construct.{hint}")


def _is_called(label: str, text: str, is_ban: bool) -> bool:
    """A name stands for an op's in-place form too, and an ATen name for what dispatches to it."""
    labels, forms, aten = registry.labels(), {label, base_label(label)}, re.fullmatch(_ATEN, text)
    if is_ban or text not in labels:
        forms |= {form.rpartition(".")[2] for form in forms}
    if not aten and (text in labels or text in registry.short_labels() or text in forms):
        return text in forms
    op = labels.get(label) or labels.get(base_label(label))
    if op is None:
        return text.removesuffix(".default") in forms
    name, own = aten[1] if aten else text, op.name.partition("::")[2]
    takes_any = is_ban or op.name.startswith("operator::")
    below = registry.dispatched(always=not takes_any).get(base_label(label), ())
    return name in (own, base_label(own)) or (name in below if takes_any else below == (name,))
