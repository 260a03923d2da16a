"""Picks the cases that a filter requires. It only chooses among indices, and changes no case."""

import itertools
from collections.abc import Callable, Iterator

from harness.generate.cases import drawn_features, featured_op, generate_case
from harness.generate.swarm import DRAWN
from harness.ir.case import GeneratedCase
from harness.ir.filter import Filter
from harness.ops.op import base_label
from harness.ops.registry import catalogue

_PATIENCE = 30_000  # cases built in a row without a fit
_UNSCREENED = 50  # one index in so many is built whatever it sets out from


def picked(
    filter: Filter,
    seed: int,
    draw: Callable[[int, int], GeneratedCase] = generate_case,
    start: int = 0,
) -> Iterator[tuple[int, GeneratedCase]]:
    """Each with its index. It ends if there seem to be none."""
    is_usual, required = draw is generate_case, filter.all_required
    alone = {name for names in filter.required if len(names) == 1 for name in names}
    aimed = {name for group, name in alone if is_usual and group != "op" and name in DRAWN}
    ops = {base_label(name) for group, name in required if group == "op"}
    # A catalogued op is rare outside the cases that are built around it.
    is_rare = is_usual and bool(ops) and not aimed and ops <= set(catalogue())
    has_traits = any(name.group not in ("op", "dtype") for name in required)
    patience = _PATIENCE / (50 if not is_usual else 10 if is_rare or has_traits else 1)
    misses = 0
    for index in itertools.count(start):
        if is_rare and index % _UNSCREENED and featured_op(seed, index) not in ops:
            continue
        if aimed and index % _UNSCREENED and not aimed.issubset(drawn_features(seed, index)):
            continue
        case = draw(seed, index)
        misses = 0 if filter.picks(case) else misses + 1
        if not misses:
            yield index, case
        elif misses > patience:
            return
