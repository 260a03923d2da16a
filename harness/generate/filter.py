"""Picks the cases that a user asked for. It only chooses among indices, and changes no case."""

import difflib
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from harness.errors import InputError
from harness.generate.cases import drawn_features, featured_op, generate_case
from harness.generate.swarm import DRAWN
from harness.ir.case import GeneratedCase
from harness.ir.dtypes import ITEMSIZE, canonical
from harness.ir.features import FEATURES
from harness.ir.layouts.registry import LAYOUTS
from harness.ops import registry
from harness.ops.op import base_label

_PATIENCE = 30_000  # cases built in a row without a fit


@dataclass(frozen=True, slots=True)
class Filter:
    """A case fits if it has one of the ops, one of the types, one of the layouts and all the features."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()

    def fits(self, case: GeneratedCase) -> bool:
        dtypes = {storage.dtype for storage in case.calls[0].storages if not storage.holds_indices}
        layouts = LAYOUTS.keys() & self.traits
        return (
            (not self.ops or any(self.names(op) for op in case.program.ops))
            and (not self.dtypes or not dtypes.isdisjoint(self.dtypes))
            and (not layouts or not layouts.isdisjoint(case.traits))
            and all(FEATURES[name](case) for name in self.traits if name not in layouts)
        )

    def names(self, op: str) -> bool:
        return any(
            name in (op, op.rpartition(".")[2], base_label(op), base_label(op).rpartition(".")[2])
            for name in self.ops
        )

    def cases(
        self, seed: int, draw: Callable[[int, int], GeneratedCase] = generate_case, start: int = 0
    ) -> Iterator[tuple[int, GeneratedCase]]:
        # A catalogued op is rare outside the cases that are built around it.
        is_usual, misses = draw is generate_case, 0
        aimed = DRAWN.intersection(self.traits * is_usual)
        rare = (
            is_usual
            and bool(self.ops)
            and not aimed
            and all(any(map(Filter((op,)).names, registry.catalogue())) for op in self.ops)
        )
        for index in itertools.count(start):
            if rare and index % 50 and not self.names(featured_op(seed, index)):
                continue
            if aimed and index % 50 and not aimed.issubset(drawn_features(seed, index)):
                continue
            case = draw(seed, index)
            misses = 0 if self.fits(case) else misses + 1
            if not misses:
                yield index, case
            elif misses > _PATIENCE / (50 if not is_usual else 10 if rare or self.traits else 1):
                wanted = "; ".join(
                    ", ".join(names) for names in (self.ops, self.dtypes, self.traits) if names
                )
                raise InputError(f"no generated case has all of this: {wanted}")


def parse_ops(text: str | None, custom: Collection[str] = ()) -> tuple[str, ...]:
    """`custom` has the labels of the user's ops."""
    labels = (*registry.labels(), *custom)
    known = {*labels, *(label.rpartition(".")[2] for label in labels)}
    return _parse("op", [*op_names(text)], known)


def op_names(text: str | None) -> tuple[str, ...]:
    """Unchecked, since only a worker knows the ops of an op file."""
    parts = (part.replace("::", ".").removesuffix(".default") for part in _parts(text))
    return tuple(part.removeprefix("ops.").removeprefix("aten.") for part in parts)


def parse_dtypes(text: str | None) -> tuple[str, ...]:
    return _parse("dtype", [*map(canonical, _parts(text))], ITEMSIZE)


def parse_traits(text: str | None) -> tuple[str, ...]:
    return _parse(
        "trait", [part.lower().replace("_", "-") for part in _parts(text)], [*LAYOUTS, *FEATURES]
    )


def _parts(text: str | None) -> list[str]:
    return [part.strip().removeprefix("torch.") for part in (text or "").split(",") if part.strip()]


def _parse(noun: str, names: list[str], known: Collection[str]) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            choices = f" Choose from {', '.join(known)}." if len(known) < 100 else ""
            choices += " Your own ops need --op-file." * (noun == "op" and "." in name)
            raise InputError(f"unknown {noun} {name!r}.{hint}{choices}")
    return tuple(names)
