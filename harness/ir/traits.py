"""What a bug can need of a case besides its ops, and the edit that takes each thing away.

The reducer tries these edits, a signature names the ones that made the bug vanish, and an ablation
is one of them. The table runs from the narrowest edit to the widest.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from harness.ir import changes
from harness.ir import input_edits as edits
from harness.ir.case import Change, GeneratedCase
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.dtypes import ALL, BOOL, COMPLEX, HALF, INTEGER
from harness.ir.layouts.registry import LAYOUTS, OF_A_TENSOR
from harness.ir.program_edits import unwrapped
from harness.ir.style import without

Edit = Callable[[GeneratedCase], GeneratedCase]
SECOND_CALL = "second-call"
CHANGES = "changes between calls"
LARGE = 10**5  # elements
STRIDE_TRAITS = tuple(trait.name for trait in OF_A_TENSOR if trait.of_strides)
DTYPE_TRAITS = {
    "complex": COMPLEX,
    "bool": BOOL,
    "half": HALF,
    "integer": INTEGER,
    "float64": {"float64"},
}


@dataclass(frozen=True, slots=True)
class Trait:
    phrase: str
    topic: str
    is_in: Callable[[GeneratedCase], bool]
    remove: Edit
    implies: str = ""  # a trait that a signature need not name beside this one
    # Layouts then only decide how inputs overlap or calls differ, and any that does so will do.
    is_geometric: bool = False
    mixes_views: bool = False  # a backend can then take one view of a storage for another


def _layout(name: str, remove: Edit, *also: str) -> Trait:
    def is_in(case: GeneratedCase) -> bool:
        return not {name, *also}.isdisjoint(case.traits)

    return Trait(LAYOUTS[name], "layout", is_in, remove)


def _relaid(change: Change) -> Edit:
    return lambda case: case.with_layouts(change)


def _construct(name: str) -> Trait:
    def remove(case: GeneratedCase) -> GeneratedCase:
        found = next((node for node in case.program.constructs if node.spelling == name), None)
        plainer = found and unwrapped(case, found)
        return remove(plainer) if plainer else case

    def is_in(case: GeneratedCase) -> bool:
        return any(node.spelling == name for node in case.program.constructs)

    return Trait(CONSTRUCTS[name].phrase, "construct", is_in, remove)


def dtypes_in(case: GeneratedCase) -> set[str]:
    return {s.dtype for call in case.calls for s in call.storages if not s.holds_indices}


def _of_type(phrase: str, dtypes: Callable[[GeneratedCase], Collection[str]]) -> Trait:
    return Trait(
        phrase,
        "dtype",
        lambda case: not dtypes_in(case).isdisjoint(dtypes(case)),
        lambda case: edits.retyped(case, dtypes(case), "float32"),
    )


def _of_family(name: str) -> Trait:
    return _of_type(
        f"{'an' if name == 'integer' else 'a'} {name} input", lambda _: DTYPE_TRAITS[name]
    )


def _other_types(case: GeneratedCase) -> Collection[str]:
    """Beside a first input of another type, a bool is a mask, and has to stay one."""
    return ALL - {"float32"} - (BOOL if case.placed[0][0].dtype != "bool" else set())


def _lazy(bits: Collection[str], phrase: str, implies: str = "") -> Trait:
    return Trait(
        phrase,
        "lazy flags",
        lambda case: any(view.lazy in bits for call in case.calls for view in call.views),
        lambda case: edits.with_views(case, lambda v: replace(v, lazy="") if v.lazy in bits else v),
        implies,
    )


def _context(name: str) -> Trait:
    return Trait(
        f"`torch.{name}()`",
        "grad mode",
        lambda c: c.context == name,
        lambda c: replace(c, context=""),
    )


def _filled(fill: str, phrase: str, implies: str = "") -> Trait:
    return Trait(
        phrase,
        "values",
        lambda case: any(s.fill == fill for call in case.calls for s in call.storages),
        lambda case: edits.with_storages(
            case, lambda s: replace(s, fill="mixed") if s.fill == fill else s
        ),
        implies,
    )


def _change(phrase: str, differs: changes.Differs) -> Trait:
    return Trait(
        phrase,
        CHANGES,
        lambda case: any(differs(case.calls[0], call) for call in case.calls),
        lambda case: changes.like_the_first(case, differs),
    )


def _mode(phrase: str, *modes: str) -> Trait:
    return Trait(
        phrase,
        CHANGES,
        lambda case: any(call.mode in modes for call in case.calls),
        lambda case: case.with_calls(lambda c: replace(c, mode="") if c.mode in modes else c),
    )


def _number(phrase: str, role: str) -> Trait:
    return Trait(
        phrase,
        CHANGES,
        lambda case: any(number.role == role for number in case.calls[0].numbers),
        lambda case: changes.as_arguments(case, role),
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


_LAYOUTS = {
    "empty": _layout("empty", lambda case: edits.resized(case, {0: 2}, arguments=False)),
    **{t.name: _layout(t.name, _relaid(t.without)) for t in reversed(OF_A_TENSOR) if t.without},
    "slack": _layout("slack", edits.trimmed),
}
_LAYOUTS["permuted"] = _layout("permuted", _LAYOUTS["permuted"].remove, "channels-last")
_LAYOUTS["unaligned"] = replace(_LAYOUTS["unaligned"], implies="offset")

TRAITS = {
    # Its ablation is every call on its own. This edit is only the first of them.
    SECOND_CALL: Trait(
        "a second call",
        "calls",
        lambda case: len(case.calls) > 1,
        lambda case: case.keeping([0]),
        is_geometric=True,
    ),
    "shared": replace(
        _layout("shared", GeneratedCase.unshared),
        topic="sharing",
        is_geometric=True,
        mixes_views=True,
    ),
    "size-change": _change("a change of size", changes.in_size),
    "rank-change": _change("a change of rank", changes.in_rank),
    "dtype-change": _change("a change of dtype", changes.in_dtype),
    "requires-grad-change": _change("a change of `requires_grad`", changes.in_requires_grad),
    "sharing-change": _change("a change in which inputs share memory", changes.in_sharing),
    "same-tensor": Trait(
        "one tensor passed twice",
        CHANGES,
        lambda case: any(call.repeats for call in case.calls),
        lambda case: edits.with_views(case, lambda view: replace(view, is_repeat=False)),
    ),
    "feed-back": Trait(
        "an output passed to the next call",
        CHANGES,
        lambda case: bool(case.feed_back),
        lambda case: replace(case, feed_back=()),
    ),
    "grad-mode-change": _mode("a change of grad mode", "no_grad", "inference_mode"),
    "autocast": _mode("a call under autocast", "autocast_bfloat16", "autocast_float16"),
    "attribute": _number("an attribute that is set before each call", "attribute"),
    "train-eval": _number("`train()` or `eval()`", "training"),
    "number": Trait(
        "a Python number or flag", CHANGES, lambda c: bool(c.program.numbers), changes.inlined
    ),
    "mark-dynamic": Trait(
        "`mark_dynamic`",
        "dynamic shapes",
        lambda case: any(view.dynamic_dims for call in case.calls for view in call.views),
        lambda case: edits.with_views(case, lambda view: replace(view, marked_dims=())),
    ),
    "threads": Trait(
        "several threads", "threads", lambda c: c.threads > 1, lambda c: replace(c, threads=1)
    ),
    **{name: _construct(name) for name in CONSTRUCTS},
    "symbolic-size": Trait(
        "a size that is read from an input",
        "symbols",
        lambda case: edits.specialised(case) is not case,
        edits.specialised,
    ),
    "conj": _lazy(["conj"], "an input with the conjugate bit", implies="complex"),
    "neg": _lazy(["neg", "imag"], "an input with the negative bit"),
    "zero-tensor": _lazy(["zero"], "a zero tensor"),
    "module": Trait(
        "a parameter or buffer",
        "module",
        lambda case: any(view.role != "argument" for view in case.calls[0].views),
        lambda case: edits.with_views(case, lambda view: replace(view, role="argument")),
    ),
    "dynamic": Trait(
        "`dynamic=True`", "dynamic shapes", lambda c: c.dynamic, lambda c: replace(c, dynamic=False)
    ),
    "recompile": Trait(
        "a second compilation, from the graph caches",
        "graph caches",
        lambda case: case.recompile,
        lambda case: replace(case, recompile=False),
    ),
    "no-grad": _context("no_grad"),
    "inference-mode": _context("inference_mode"),
    "special-values": _filled("special", "NaN, an infinity or a zero"),
    "large-values": _filled("large", "an integer beyond 2**24", implies="integer"),
    "decimal-values": _filled("decimal", "values such as 0.1"),
    "extreme-values": _filled("extreme", "the ends of an integer type", implies="integer"),
    "all-positive": _filled("all-positive", "only positive values"),
    "all-equal": _filled("all-equal", "only equal values"),
    "ties": _filled("ties", "ties"),
    "whole-values": _filled("whole", "small whole numbers, 0 among them"),
    "wide-values": _filled("wide", "values far from 1"),
    "large": Trait("a large tensor", "size", _is_large, _small),
    **_LAYOUTS,
    "non-contiguous": Trait(
        "a non-contiguous input",
        "layout",
        lambda case: not set(STRIDE_TRAITS).isdisjoint(case.traits),
        _relaid(without("non-contiguous")),
    ),
    "backward": Trait("a backward pass", "autograd", lambda c: bool(c.gradient), _forward_only),
    "requires-grad": Trait(
        "an input that requires a gradient",
        "autograd",
        lambda case: (
            not case.gradient and any(v.requires_grad for c in case.calls for v in c.views)
        ),
        _forward_only,
    ),
    "odd-gradient": Trait(
        "a non-contiguous incoming gradient",
        "gradient layout",
        lambda case: case.gradient not in ("", "dense"),
        lambda case: replace(case, gradient="dense"),
    ),
    **{name: _of_family(name) for name in DTYPE_TRAITS},
    "not-float32": _of_type("any type but float32", _other_types),
    "long-dim": Trait(
        "a long dim", "size", lambda c: max(edits.sizes_in(c), default=0) > 3, _short
    ),
    "several-dims": Trait(
        "an input with several dims", "rank", lambda c: edits.rank_of(c) > 1, _flat
    ),
}


def traits_in(case: GeneratedCase) -> list[str]:
    return [name for name, trait in TRAITS.items() if trait.is_in(case)]
