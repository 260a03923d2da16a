"""What a bug can need of a case besides its ops, and the edit that takes each thing away.

The shrinker tries these edits, a key names the ones that made the bug vanish, and a cure is one of
them. The table runs from the narrowest cure to the widest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.ir.case import GeneratedCase
from harness.ir.dtypes import ALL, BOOL, COMPLEX, HALF, INTEGER
from harness.ir.layout import Layout
from harness.ir.style import Style
from harness.ir.traits import TRAITS
from harness.triage import inputs

Edit = Callable[[GeneratedCase], GeneratedCase]
SECOND_CALL = "second-call"
STRIDE_TRAITS = ("overlapping", "expanded", "channels-last", "permuted", "padded", "stepped")
DTYPE_TRAITS = {
    "complex": COMPLEX,
    "bool": BOOL,
    "half": HALF,
    "integer": INTEGER,
    "float64": {"float64"},
}


@dataclass(frozen=True, slots=True)
class Feature:
    phrase: str
    topic: str
    is_in: Callable[[GeneratedCase], bool]
    remove: Edit


def _trait(name: str, remove: Edit, *also: str) -> Feature:
    return Feature(TRAITS[name], "layout", lambda c: not {name, *also}.isdisjoint(c.traits), remove)


def restyled(trait: str, only: int | None = None) -> Edit:
    def change(layout: Layout) -> Layout:
        style = Style.of(layout)
        if trait != "non-contiguous" and style.without(trait) == style:
            return layout
        return style.without(trait).layout(layout.shape, layout.offset)

    return lambda case: inputs.with_layouts(case, change, only)


def _at_offset(offset: Callable[[int], int]) -> Edit:
    return lambda case: inputs.with_layouts(case, lambda x: replace(x, offset=offset(x.offset)))


def _with_a_dim(layout: Layout) -> Layout:
    return layout if layout.shape else Layout((1,), (1,), layout.offset)


def dtypes_in(case: GeneratedCase) -> set[str]:
    return {s.dtype for call in case.calls for s in call.storages if not s.holds_indices}


def _of_type(name: str) -> Feature:
    dtypes = DTYPE_TRAITS[name]
    return Feature(
        f"{'an' if name == 'integer' else 'a'} {name} input",
        "dtype",
        lambda case: not dtypes_in(case).isdisjoint(dtypes),
        lambda case: inputs.retyped(case, dtypes, "float32"),
    )


def _lazy(bit: str, phrase: str) -> Feature:
    return Feature(
        phrase,
        "lazy flags",
        lambda case: any(view.lazy == bit for view in case.calls[0].views),
        lambda case: inputs.with_views(case, lambda v: replace(v, lazy="") if v.lazy == bit else v),
    )


def _context(name: str) -> Feature:
    return Feature(name, "grad mode", lambda c: c.context == name, lambda c: replace(c, context=""))


def _filled(fill: str, phrase: str) -> Feature:
    return Feature(
        phrase,
        "values",
        lambda case: any(storage.fill == fill for storage in case.calls[0].storages),
        lambda case: inputs.with_storages(
            case, lambda s: replace(s, fill="mixed") if s.fill == fill else s
        ),
    )


def _all_float32(case: GeneratedCase) -> GeneratedCase:
    masks_only = case.calls[0].placed[0].dtype != "bool"
    return inputs.retyped(case, ALL - BOOL if masks_only else ALL, "float32")


def _forward_only(case: GeneratedCase) -> GeneratedCase:
    return inputs.with_views(replace(case, gradient=""), lambda v: replace(v, requires_grad=False))


def sizes_in(case: GeneratedCase) -> set[int]:
    return {size for layout in inputs.all_layouts(case) for size in layout.shape}


def rank_of(case: GeneratedCase) -> int:
    return max((len(layout.shape) for layout in inputs.all_layouts(case)), default=0)


def _short(case: GeneratedCase) -> GeneratedCase:
    return inputs.resized(case, {size: 3 for size in sizes_in(case) if size > 3}, literals=True)


def _flat(case: GeneratedCase) -> GeneratedCase:
    for _ in range(rank_of(case) - 1):
        case = inputs.without_dim(case, 0)
    return case


FEATURES = {
    # Its cure is every call on its own. This edit is only the first of them.
    SECOND_CALL: Feature(
        "a second call", "calls", lambda c: len(c.calls) > 1, lambda c: inputs.single_calls(c)[0]
    ),
    "shared": Feature(TRAITS["shared"], "sharing", lambda c: "shared" in c.traits, inputs.unshared),
    "conj": _lazy("conj", "an input with the conjugate bit"),
    "neg": _lazy("neg", "an input with the negative bit"),
    "zero-tensor": _lazy("zero", "a zero tensor"),
    "module": Feature(
        "a parameter or buffer",
        "module",
        lambda case: any(view.role != "argument" for view in case.calls[0].views),
        lambda case: inputs.with_views(case, lambda view: replace(view, role="argument")),
    ),
    "dynamic": Feature(
        "dynamic=True", "dynamic shapes", lambda c: c.dynamic, lambda c: replace(c, dynamic=False)
    ),
    "no-grad": _context("no_grad"),
    "inference-mode": _context("inference_mode"),
    "special-values": _filled("special", "NaN, an infinity or a zero"),
    "large-values": _filled("large", "an integer beyond 2**24"),
    "empty": _trait("empty", lambda case: inputs.resized(case, {0: 2}, literals=False)),
    "0-dim": _trait("0-dim", lambda case: inputs.with_layouts(case, _with_a_dim)),
    "unit-stride": _trait("unit-stride", restyled("unit-stride")),
    "overlapping": _trait("overlapping", restyled("overlapping")),
    "expanded": _trait("expanded", restyled("expanded")),
    "channels-last": _trait("channels-last", restyled("permuted")),
    "permuted": _trait("permuted", restyled("permuted"), "channels-last"),
    "padded": _trait("padded", restyled("padded")),
    "stepped": _trait("stepped", restyled("stepped")),
    "unaligned": _trait("unaligned", _at_offset(lambda offset: offset + -offset % 16)),
    "offset": _trait("offset", _at_offset(lambda _: 0)),
    "slack": _trait("slack", inputs.trimmed),
    "non-contiguous": Feature(
        "a non-contiguous input",
        "layout",
        lambda case: not set(STRIDE_TRAITS).isdisjoint(case.traits),
        restyled("non-contiguous"),
    ),
    "backward": Feature("a backward pass", "autograd", lambda c: bool(c.gradient), _forward_only),
    "requires-grad": Feature(
        "an input that requires a gradient",
        "autograd",
        lambda case: not case.gradient and any(v.requires_grad for v in case.calls[0].views),
        _forward_only,
    ),
    "odd-gradient": Feature(
        "a non-contiguous incoming gradient",
        "gradient layout",
        lambda case: case.gradient not in ("", "dense"),
        lambda case: replace(case, gradient="dense"),
    ),
    **{name: _of_type(name) for name in DTYPE_TRAITS},
    "not-float32": Feature(
        "any type but float32", "dtype", lambda c: bool(dtypes_in(c) - {"float32"}), _all_float32
    ),
    "long-dim": Feature("a long dim", "size", lambda c: max(sizes_in(c), default=0) > 3, _short),
    "several-dims": Feature("an input with several dims", "rank", lambda c: rank_of(c) > 1, _flat),
}


def features_of(case: GeneratedCase) -> list[str]:
    return [name for name, feature in FEATURES.items() if feature.is_in(case)]
