"""What a program is about. Bugs need several things at once, which an even mix rarely brings together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.generate.builder import Builder
from harness.generate.steps import computations as c
from harness.generate.steps import hazards, views
from harness.generate.steps.catalogued import elementwise
from harness.generate.steps.computations import COMPUTATIONS
from harness.generate.steps.hazards import HAZARDS
from harness.generate.steps.metadata import METADATA
from harness.generate.steps.mutations import MUTATIONS
from harness.generate.steps.parameters import SCALARS, WINDOW_PARAMETERS, image
from harness.generate.steps.patterns import PATTERNS
from harness.generate.steps.views import VIEWS
from harness.generate.steps.windows import WINDOWS

Rules = Mapping[Any, float]  # each takes a builder and a value, and adds a step or two
_POINTWISE: Rules = {
    c.unary: 3,
    c.with_scalar: 3,
    c.binary: 4,
    elementwise: 5,
    c.where: 1,
    c.convert: 1,
}
_FUSIBLE: Rules = {
    views.transpose: 4,
    views.cut: 2,
    c.grow: 4,
    c.reduce: 4,
    c.scan: 1,
    c.rearrange: 2,
    c.matmul: 2,
}
_COPIES: Rules = {
    hazards.neutral: 4,
    c.scatter_view: 3,
    c.scatter: 1.5,
    c.rearrange: 1,
    c.grow: 1,
    hazards.store: 3,
}
_STORAGE: Rules = {views.as_strided: 3, views.unfold: 1, views.expand: 0.5}


@dataclass(frozen=True, slots=True)
class Profile:
    weight: float
    rules: tuple[tuple[float, Rules], ...]
    lengths: tuple[float, ...] = (10, 20, 25, 20, 15, 10)  # the weights of one step, two and so on
    last: Rules | None = None
    sharing: float = 0.3
    backward: float = 0.1
    least_rank: int = 0
    wide: float = 0.3  # how often a size lies next to a vector width
    chained: bool = False  # each step builds on the last, and no output keeps them from fusing
    catalogued: bool = False
    opening: Callable[[Builder], object] | None = None  # the lengths then count it as one step
    needs_opening: bool = False  # if that does not fit, there is no program
    shortest: int = 1
    most_steps: int = 6
    most_inputs: int = 8
    module: float = 0.08  # how often inputs are parameters and buffers
    large: bool = False
    integers: bool = False
    siblings: bool = False  # each step reads the first input, whose type is any with equal chance
    out: bool = False  # its catalogued op writes into `out=` tensors
    varied: bool = False  # its catalogued op has other arguments than in OpInfo


_ANY = (
    (28, VIEWS),
    (40, COMPUTATIONS),
    (20, MUTATIONS),
    (8, HAZARDS),
    (4, METADATA),
    (3, WINDOWS),
    (4, _POINTWISE),
)
_SHORT = (25, 35, 25, 15)
PROFILES = {
    "any": Profile(14, _ANY, backward=0.15),
    "catalogue": Profile(36, _ANY, (55, 22, 15, 8), sharing=0.12, backward=0.2, catalogued=True),
    "aliased": Profile(
        6,
        ((40, VIEWS), (40, MUTATIONS), (20, _POINTWISE)),
        (5, 35, 35, 25),
        sharing=0.95,
        backward=0,
    ),
    "reordering": Profile(
        5,
        ((60, {hazards.feed_back: 1}), (40, {hazards.store_then_clobber: 1})),
        (1,),
        sharing=0.05,
        backward=0,
        least_rank=1,
        wide=0.45,
        chained=True,
    ),
    "hazards": Profile(
        7,
        ((60, HAZARDS), (20, VIEWS), (20, COMPUTATIONS)),
        _SHORT,
        backward=0.03,
        least_rank=1,
        wide=0.45,
    ),
    "copies": Profile(
        8,
        ((85, _COPIES), (15, VIEWS)),
        (55, 30, 15),
        {hazards.clobber: 1},
        sharing=0.1,
        backward=0,
        least_rank=1,
    ),
    "storage": Profile(
        5,
        ((35, _STORAGE), (25, MUTATIONS), (20, VIEWS), (20, COMPUTATIONS)),
        (5, 35, 35, 25),
        backward=0.03,
    ),
    "metadata": Profile(
        6,
        ((50, METADATA), (20, MUTATIONS), (20, _POINTWISE), (10, HAZARDS)),
        (10, 30, 35, 25),
        backward=0,
    ),
    "positions": Profile(
        5,
        ((55, _POINTWISE), (45, {views.transpose: 1})),
        (50, 50),
        WINDOWS,
        sharing=0.1,
        least_rank=2,
        wide=0.5,
        chained=True,
    ),
    "fusion": Profile(
        5,
        ((50, _POINTWISE), (50, _FUSIBLE)),
        (0, 0, 20, 30, 30, 20),
        least_rank=2,
        wide=0.75,
        chained=True,
    ),
    "backward": Profile(
        4,
        ((45, COMPUTATIONS), (20, VIEWS), (25, {hazards.combine_with_derived: 1}), (10, WINDOWS)),
        _SHORT,
        {hazards.clobber: 1},
        backward=1,
    ),
}
# A bug of one op in one rare type, or of one op's `out=`, is a product of small chances above.
SIBLINGS = Profile(
    0,
    ((55, {elementwise: 1}), (45, {c.reduce: 6, c.scan: 1})),
    (1, 1, 1),
    sharing=0,
    backward=0,
    least_rank=1,
    wide=0.8,
    shortest=6,
    most_steps=8,
    siblings=True,
)
OUT = Profile(0, _ANY, (1,), sharing=0, backward=0, catalogued=True, out=True)
ARGUMENTS = Profile(0, _ANY, (1,), sharing=0, backward=0.25, catalogued=True, varied=True)
_FUSED = ((40, _POINTWISE), (30, _FUSIBLE), (12, VIEWS), (14, MUTATIONS), (4, HAZARDS))
# By the feature that asks for each.
FEATURED = {
    **{
        name: Profile(
            0,
            _ANY,
            (55, 30, 15),
            sharing=0.25,
            backward=0 if name == "optimizer-step" else 0.3,
            opening=pattern,
            most_steps=20,
            most_inputs=10,
            module=0.35,
        )
        for name, pattern in PATTERNS.items()
    },
    "long-graph": Profile(
        0, _FUSED, (3,) * 15 + (1,) * 26, least_rank=2, shortest=20, most_steps=60, most_inputs=10
    ),
    "window-parameters": Profile(
        0,
        ((70, WINDOW_PARAMETERS), (20, _POINTWISE), (10, MUTATIONS)),
        (0, 60, 30, 10),
        backward=0.2,
        chained=True,
        opening=image,
    ),
    "tensor-scalar": Profile(0, ((65, SCALARS), (35, _POINTWISE)), _SHORT, least_rank=1),
    "large": Profile(
        0,
        ((30, _POINTWISE), (30, _FUSIBLE), (20, {c.reduce: 3, c.scan: 1}), (20, MUTATIONS)),
        _SHORT,
        sharing=0.15,
        most_inputs=3,
        large=True,
    ),
}
# Between them, these give steps for every construct to stand around.
FALLBACKS = (
    Profile(0, ((70, _POINTWISE), (20, _FUSIBLE), (10, SCALARS)), (0, 30, 40, 30), least_rank=1),
    Profile(0, ((40, _POINTWISE), (35, MUTATIONS), (25, HAZARDS)), (0, 30, 40, 30), least_rank=1),
)
