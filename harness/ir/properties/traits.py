"""The properties that an edit can take away, which a signature calls traits.

The table runs from the narrowest edit to the widest.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from harness.ir.case import Change, GeneratedCase
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.edits import changes
from harness.ir.edits import inputs as edits
from harness.ir.edits.steps import unwrapped
from harness.ir.layouts.registry import OF_A_TENSOR
from harness.ir.layouts.trait import LayoutTrait
from harness.ir.properties.property import Edit, Property, Topic, of_layout
from harness.ir.tensors.dtypes import ALL, BOOL, COMPLEX, HALF, INTEGER
from harness.ir.tensors.style import without
from harness.ops.samples import Fill

SECOND_CALL = "second-call"
LARGE = 10**5  # elements
STRIDE_TRAITS = tuple(trait.name for trait in OF_A_TENSOR if trait.of_strides)
DTYPE_TRAITS = {
    "complex": COMPLEX,
    "bool": BOOL,
    "half": HALF,
    "integer": INTEGER,
    "float64": {"float64"},
}


def _of_a_tensor(trait: LayoutTrait) -> Property:
    return of_layout(
        trait.name,
        _relaid(trait.without) if trait.without else edits.trimmed,
        *(["channels-last"] if trait.name == "permuted" else []),
        implies=trait.implies,
        brings=trait.implies,
        is_by_product=trait.is_by_product,
        decides_shapes=trait.name == "0-dim",
    )


def _relaid(change: Change) -> Edit:
    return lambda case: case.with_layouts(change)


def _construct(name: str) -> Property:
    def remove(case: GeneratedCase) -> GeneratedCase:
        found = next((node for node in case.program.constructs if node.spelling == name), None)
        plainer = found and unwrapped(case, found)
        return remove(plainer) if plainer else case

    def is_in(case: GeneratedCase) -> bool:
        return any(node.spelling == name for node in case.program.constructs)

    return Property(CONSTRUCTS[name].phrase, Topic.CONSTRUCT, is_in, remove)


def dtypes_in(case: GeneratedCase) -> set[str]:
    return {s.dtype for call in case.calls for s in call.storages if not s.holds_indices}


def _of_type(phrase: str, dtypes: Callable[[GeneratedCase], Collection[str]]) -> Property:
    return Property(
        phrase,
        Topic.DTYPE,
        lambda case: not dtypes_in(case).isdisjoint(dtypes(case)),
        lambda case: edits.retyped(case, dtypes(case), "float32"),
    )


def _of_family(name: str) -> Property:
    return _of_type(
        f"{'an' if name == 'integer' else 'a'} {name} input", lambda _: DTYPE_TRAITS[name]
    )


def _other_types(case: GeneratedCase) -> Collection[str]:
    """Beside a first input of another type, a bool is a mask, and has to stay one."""
    return ALL - {"float32"} - (BOOL if case.placed[0][0].dtype != "bool" else set())


def _lazy(bits: Collection[str], phrase: str, implies: str = "") -> Property:
    return Property(
        phrase,
        Topic.SETTING,
        lambda case: any(view.lazy in bits for call in case.calls for view in call.views),
        lambda case: edits.with_views(case, lambda v: replace(v, lazy="") if v.lazy in bits else v),
        implies,
        is_rarely_needed="zero" not in bits,
    )


def _context(name: str) -> Property:
    return Property(
        f"`torch.{name}()`",
        Topic.SETTING,
        lambda c: c.context == name,
        lambda c: replace(c, context=""),
        is_rarely_needed=True,
    )


def _filled(fill: Fill, phrase: str, **flags: Any) -> Property:
    return Property(
        phrase,
        Topic.VALUES,
        lambda case: any(s.fill == fill for call in case.calls for s in call.storages),
        lambda case: edits.with_storages(
            case, lambda s: replace(s, fill="mixed") if s.fill == fill else s
        ),
        fill=fill,
        **flags,
    )


def _change(phrase: str, differs: changes.Differs, **flags: Any) -> Property:
    return Property(
        phrase,
        Topic.CHANGE,
        lambda case: any(differs(case.calls[0], call) for call in case.calls),
        lambda case: changes.like_the_first(case, differs),
        **flags,
    )


def _mode(phrase: str, *modes: str) -> Property:
    return Property(
        phrase,
        Topic.CHANGE,
        lambda case: any(call.mode in modes for call in case.calls),
        lambda case: case.with_calls(lambda c: replace(c, mode="") if c.mode in modes else c),
    )


def _number(phrase: str, role: str, **flags: Any) -> Property:
    return Property(
        phrase,
        Topic.CHANGE,
        lambda case: any(number.role == role for number in case.calls[0].numbers),
        lambda case: changes.as_arguments(case, role),
        **flags,
    )


def _is_large(case: GeneratedCase) -> bool:
    return any(layout.numel >= LARGE for layout in edits.all_layouts(case))


def _small(case: GeneratedCase) -> GeneratedCase:
    while _is_large(case):
        longest = max(edits.sizes_in(case))
        case = edits.trimmed(edits.resized(case, {longest: longest // 8 + 1}, arguments=True))
    return case


def _forward_only(case: GeneratedCase) -> GeneratedCase:
    return edits.with_views(replace(case, gradient=""), lambda v: replace(v, requires_grad=False))


def _short(case: GeneratedCase) -> GeneratedCase:
    sizes = {size: 3 for size in edits.sizes_in(case) if size > 3}
    return edits.resized(case, sizes, arguments=True)


def _flat(case: GeneratedCase) -> GeneratedCase:
    for _ in range(edits.rank_of(case) - 1):
        case = edits.without_dim(case, 0)
    return case


# One with no edit for a single tensor goes when the storages are cut to size, which is wider.
_OF_A_TENSOR = sorted(OF_A_TENSOR, key=lambda trait: trait.without is not None)[::-1]
TRAITS = {
    # Its ablation is every call on its own. This edit is only the first of them.
    SECOND_CALL: Property(
        "a second call",
        Topic.CALLS,
        lambda case: len(case.calls) > 1,
        lambda case: case.keeping([0]),
        is_geometric=True,
        is_incidental=True,
    ),
    "shared": replace(
        of_layout("shared", GeneratedCase.unshared),
        topic=Topic.SHARING,
        is_geometric=True,
        mixes_views=True,
    ),
    "size-change": _change("a change of size", changes.in_size, uses_symbols=True),
    "rank-change": _change("a change of rank", changes.in_rank, uses_symbols=True),
    "dtype-change": _change("a change of dtype", changes.in_dtype),
    "requires-grad-change": _change(
        "a change of `requires_grad`", changes.in_requires_grad, brings="backward"
    ),
    "sharing-change": _change("a change in which inputs share memory", changes.in_sharing),
    "same-tensor": Property(
        "one tensor passed twice",
        Topic.CHANGE,
        lambda case: any(call.repeats for call in case.calls),
        lambda case: edits.with_views(case, lambda view: replace(view, is_repeat=False)),
    ),
    "feed-back": Property(
        "an output passed to the next call",
        Topic.CHANGE,
        lambda case: bool(case.feed_back),
        lambda case: replace(case, feed_back=()),
    ),
    "grad-mode-change": _mode("a change of grad mode", "no_grad", "inference_mode"),
    "autocast": _mode("a call under autocast", "autocast_bfloat16", "autocast_float16"),
    "attribute": _number(
        "an attribute that is set before each call", "attribute", uses_symbols=True
    ),
    "train-eval": _number("`train()` or `eval()`", "training"),
    "number": Property(
        "a Python number or flag",
        Topic.CHANGE,
        lambda c: bool(c.program.numbers),
        changes.inlined,
        is_rarely_needed=True,
        uses_symbols=True,
    ),
    "mark-dynamic": Property(
        "`mark_dynamic`",
        Topic.SETTING,
        lambda case: any(view.dynamic_dims for call in case.calls for view in call.views),
        lambda case: edits.with_views(case, lambda view: replace(view, marked_dims=())),
        is_rarely_needed=True,
        brings="size-change",
        uses_symbols=True,
    ),
    "threads": Property(
        "several threads",
        Topic.EXECUTION,
        lambda c: c.threads > 1,
        lambda c: replace(c, threads=1),
        is_rarely_needed=True,
    ),
    **{name: _construct(name) for name in CONSTRUCTS},
    "symbolic-size": Property(
        "a size that is read from an input",
        Topic.STEPS,
        lambda case: edits.specialised(case) is not case,
        edits.specialised,
        is_incidental=True,
    ),
    "conj": _lazy(["conj"], "an input with the conjugate bit", implies="complex"),
    "neg": _lazy(["neg", "imag"], "an input with the negative bit"),
    "zero-tensor": _lazy(["zero"], "a zero tensor"),
    "module": Property(
        "a parameter or buffer",
        Topic.SETTING,
        lambda case: any(view.role != "argument" for view in case.calls[0].views),
        lambda case: edits.with_views(case, lambda view: replace(view, role="argument")),
        is_rarely_needed=True,
    ),
    "dynamic": Property(
        "`dynamic=True`",
        Topic.SETTING,
        lambda c: c.dynamic,
        lambda c: replace(c, dynamic=False),
        is_rarely_needed=True,
        uses_symbols=True,
    ),
    "recompile": Property(
        "a second compilation, from the graph caches",
        Topic.SETTING,
        lambda case: case.recompile,
        lambda case: replace(case, recompile=False),
        is_rarely_needed=True,
    ),
    "no-grad": _context("no_grad"),
    "inference-mode": _context("inference_mode"),
    "special-values": _filled("special", "NaN, an infinity or a zero", is_rarely_needed=True),
    "large-values": _filled(
        "large", "an integer beyond 2**24", implies="integer", is_rarely_needed=True
    ),
    "decimal-values": _filled("decimal", "values such as 0.1"),
    "extreme-values": _filled("extreme", "the ends of an integer type", implies="integer"),
    "all-positive": _filled("all-positive", "only positive values"),
    "all-equal": _filled("all-equal", "only equal values"),
    "ties": _filled("ties", "ties"),
    "whole-values": _filled("whole", "small whole numbers, 0 among them", is_rarely_needed=True),
    "wide-values": _filled("wide", "values far from 1", is_rarely_needed=True),
    "large": Property("a large tensor", Topic.SIZE, _is_large, _small, brings="threads"),
    "empty": of_layout(
        "empty", lambda case: edits.resized(case, {0: 2}, arguments=False), decides_shapes=True
    ),
    **{trait.name: _of_a_tensor(trait) for trait in _OF_A_TENSOR},
    "non-contiguous": Property(
        "a non-contiguous input",
        Topic.LAYOUT,
        lambda case: not set(STRIDE_TRAITS).isdisjoint(case.traits),
        _relaid(without("non-contiguous")),
    ),
    "backward": Property(
        "a backward pass", Topic.EXECUTION, lambda c: bool(c.gradient), _forward_only
    ),
    "requires-grad": Property(
        "an input that requires a gradient",
        Topic.EXECUTION,
        lambda case: (
            not case.gradient and any(v.requires_grad for c in case.calls for v in c.views)
        ),
        _forward_only,
        is_incidental=True,
    ),
    "odd-gradient": Property(
        "a non-contiguous incoming gradient",
        Topic.EXECUTION,
        lambda case: case.gradient not in ("", "dense"),
        lambda case: replace(case, gradient="dense"),
        is_incidental=True,
    ),
    **{name: _of_family(name) for name in DTYPE_TRAITS},
    "not-float32": _of_type("any type but float32", _other_types),
    "long-dim": Property(
        "a long dim",
        Topic.SIZE,
        lambda c: max(edits.sizes_in(c), default=0) > 3,
        _short,
        is_incidental=True,
    ),
    "several-dims": Property(
        "an input with several dims", Topic.RANK, lambda c: edits.rank_of(c) > 1, _flat
    ),
}
