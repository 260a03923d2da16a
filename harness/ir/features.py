"""What a case exercises beside its ops and layouts: the rows of the feature table."""

from collections.abc import Callable, Collection

from harness.ir import changes
from harness.ir.case import Case, GeneratedCase
from harness.ir.node import Dim, Node
from harness.ir.source import export_options
from harness.ir.traits import TRAITS
from harness.ops.op import base_label

LONG_GRAPH = 20  # steps
_WINDOW = {"scale_factor", "stride", "padding", "dilation", "ceil_mode"}
Test = Callable[[GeneratedCase], bool]


def _in_order(*stages: Collection[str]) -> Test:
    """Whether the program calls one op of each of `stages`, one after the other."""

    def is_in(case: GeneratedCase) -> bool:
        ops = (op.rpartition(".")[2] for op in case.ops)
        return all(any(op in stage or base_label(op) in stage for op in ops) for stage in stages)

    return is_in


def _in_a_step(test: Callable[[Node], bool]) -> Test:
    return lambda case: any(map(test, case.program.steps))


def _has_attention(case: GeneratedCase) -> bool:
    tests = (
        _in_order(["scaled_dot_product_attention"]),
        _in_order(["matmul"], ["softmax"], ["matmul"]),
    )
    return any(test(case) for test in tests)


def _returns(case: GeneratedCase) -> bool:
    """Whether a call is like one before the last, and unlike the last."""
    keys = [
        ([(p.dtype, p.layout, p.storage) for p in call.arguments], call.numbers, call.mode)
        for call in case.calls
    ]
    return any(key in keys[: at - 1] and key != keys[at - 1] for at, key in enumerate(keys) if at)


def _crosses_small_sizes(case: GeneratedCase) -> bool:
    first = case.calls[0]
    return any(
        m != n and min(m, n) <= 2
        for call in case.calls
        if changes.in_size(first, call)
        for a, b in zip(first.views, call.views, strict=True)
        for m, n in zip(a.layout.shape, b.layout.shape, strict=False)
    )


def _has_tensor_scalar(case: GeneratedCase) -> bool:
    views = zip(case.program.inputs, case.calls[0].views, strict=True)
    scalars = {name for name, view in views if not view.layout.shape}
    has_others = len(scalars) < len(case.program.inputs)
    return has_others and any(scalars.intersection(s.reads[1:]) for s in case.program.steps)


# These have no edit that takes them away: reduction removes their steps, or their calls.
_DESCRIPTIVE: dict[str, Test] = {
    "small-size-change": _crosses_small_sizes,
    "earlier-variant": _returns,
    "dynamic-shapes-export": lambda case: bool(export_options(case)),
    "attention": _has_attention,
    "kv-cache": lambda case: (
        _has_attention(case) and _in_order(["setitem", "index_copy_", "copy_"])(case)
    ),
    "conv-batch-norm": _in_order(["conv1d", "conv2d"], ["batch_norm"]),
    "linear-activation": _in_order(
        ["linear", "addmm"], ["relu", "gelu", "silu", "tanh", "sigmoid", "hardswish", "leaky_relu"]
    ),
    "normalisation": _in_order(["layer_norm", "group_norm", "rms_norm", "rsqrt"]),
    "rotary-embedding": _in_order(["cos"], ["sin"], ["cat", "stack"]),
    "split-cat": _in_order(["split", "chunk", "unbind"], ["cat", "stack"]),
    "optimizer-step": _in_order(
        ["mul_", "_foreach_mul_", "lerp_"], ["addcdiv_", "sub_", "_foreach_sub_"]
    ),
    "long-graph": lambda case: len(case.ops) >= LONG_GRAPH,
    "window-parameters": _in_a_step(lambda step: not _WINDOW.isdisjoint(dict(step.kwargs))),
    "negative-dim": _in_a_step(
        lambda step: any(isinstance(term, Dim) and term.value < 0 for term in step.terms())
    ),
    "out": _in_a_step(lambda step: "out" in dict(step.kwargs)),
    "tensor-scalar": _has_tensor_scalar,
}
_LEFT_TO_OTHER_TABLES = ("layout", "sharing", "dtype", "rank")
FEATURES: dict[str, Test] = {
    **{name: t.is_in for name, t in TRAITS.items() if t.topic not in _LEFT_TO_OTHER_TABLES},
    **_DESCRIPTIVE,
}

PHRASES = {
    **{name: trait.phrase for name, trait in TRAITS.items()},
    "small-size-change": "a change of size to or from 0, 1 or 2",
    "earlier-variant": "a call that is like an earlier one, and not like the last",
    "dynamic-shapes-export": "marked dims that export gets as `dynamic_shapes`",
    "attention": "an attention block",
    "kv-cache": "attention with a cache that is written in place",
    "conv-batch-norm": "a convolution, then batch norm",
    "linear-activation": "a linear layer, then an activation",
    "normalisation": "layer, group or RMS norm",
    "rotary-embedding": "a rotary position embedding",
    "split-cat": "a split, then a concatenation",
    "optimizer-step": "an optimizer's update, in place",
    "long-graph": f"{LONG_GRAPH} steps or more",
    "window-parameters": "a scale factor, kernel, stride, padding or dilation",
    "negative-dim": "a dim that counts from the end",
    "out": "an `out=` argument",
    "tensor-scalar": "a 0-dim tensor where a number may stand",
}


def features_in(case: Case) -> list[str]:
    """A case file's code is opaque, so it has none."""
    if not isinstance(case, GeneratedCase):
        return []
    return [name for name, is_in in FEATURES.items() if is_in(case)]
