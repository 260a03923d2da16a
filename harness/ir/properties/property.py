"""The declaration of one property."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.ir.case import GeneratedCase
from harness.ir.layouts.registry import LAYOUTS
from harness.ops.samples import Fill

Test = Callable[[GeneratedCase], bool]
Edit = Callable[[GeneratedCase], GeneratedCase]


class Topic(enum.Enum):
    LAYOUT = enum.auto()
    SHARING = enum.auto()
    DTYPE = enum.auto()
    RANK = enum.auto()
    SIZE = enum.auto()
    VALUES = enum.auto()
    CALLS = enum.auto()  # how many there are
    CHANGE = enum.auto()  # between calls
    SETTING = enum.auto()  # of the inputs, or of the compiler
    EXECUTION = enum.auto()  # threads, and autograd
    CONSTRUCT = enum.auto()
    STEPS = enum.auto()


@dataclass(frozen=True, slots=True)
class Property:
    phrase: str
    topic: Topic
    is_in: Test
    # The edit that takes it away. With one, it is a trait: a signature can name it, and the edit is
    # an ablation. The others go when their steps or calls do.
    remove: Edit | None = None

    # For triage.
    implies: str = ""  # a trait that a signature need not name beside this one
    # Layouts then only decide how inputs overlap or calls differ, and any that does so will do.
    is_geometric: bool = False
    mixes_views: bool = False  # a backend can then take one view of a storage for another
    is_rarely_needed: bool = False  # so the reducer first takes all of these away at once
    is_by_product: bool = False  # other edits bring it about, so the reducer takes it away last

    # For filters.
    is_incidental: bool = False  # most programs have one of these, so `--only` leaves them alone
    brings: str = ""  # another property, which `--only` has to allow beside this one
    uses_symbols: bool = False  # dynamo does, by itself or from the second call on
    decides_shapes: bool = False  # taking it away may leave the steps invalid

    fill: Fill | None = None  # the generator gives a storage these values to bring it about

    def without(self, case: GeneratedCase) -> GeneratedCase:
        return self.remove(case) if self.remove else case


def of_layout(name: str, remove: Edit | None = None, *also: str, **flags: Any) -> Property:
    """A layout from that registry. A case with one of `also` has it too."""

    def is_in(case: GeneratedCase) -> bool:
        return not {name, *also}.isdisjoint(case.traits)

    return Property(LAYOUTS[name], Topic.LAYOUT, is_in, remove, **flags)
