"""The properties that no edit of their own takes away: reduction removes their steps, or their calls."""

from collections.abc import Callable, Collection
from typing import Any

from harness.ir.case import GeneratedCase
from harness.ir.edits import changes
from harness.ir.programs.node import Dim, Node
from harness.ir.properties.property import Property, Test, Topic, of_layout
from harness.ir.source import export_options
from harness.ops.op import base_label

LONG_GRAPH = 20  # steps
_WINDOW = {"scale_factor", "stride", "padding", "dilation", "ceil_mode"}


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


def _of_steps(phrase: str, is_in: Test, **flags: Any) -> Property:
    return Property(phrase, Topic.STEPS, is_in, **flags)


_ACTIVATIONS = ["relu", "gelu", "silu", "tanh", "sigmoid", "hardswish", "leaky_relu"]
DESCRIPTIVE = {
    "contiguous": of_layout("contiguous", is_incidental=True),
    "relaid": of_layout("relaid", uses_symbols=True),
    "moved": of_layout("moved", uses_symbols=True, brings="offset"),
    "small-size-change": Property(
        "a change of size to or from 0, 1 or 2",
        Topic.CHANGE,
        _crosses_small_sizes,
        is_incidental=True,
    ),
    "earlier-variant": Property(
        "a call that is like an earlier one, and not like the last",
        Topic.CHANGE,
        _returns,
        is_incidental=True,
    ),
    "dynamic-shapes-export": Property(
        "marked dims that export gets as `dynamic_shapes`",
        Topic.SETTING,
        lambda case: bool(export_options(case)),
        is_incidental=True,
    ),
    "attention": _of_steps("an attention block", _has_attention),
    "kv-cache": _of_steps(
        "attention with a cache that is written in place",
        lambda case: _has_attention(case) and _in_order(["setitem", "index_copy_", "copy_"])(case),
        brings="attention",
    ),
    "conv-batch-norm": _of_steps(
        "a convolution, then batch norm", _in_order(["conv1d", "conv2d"], ["batch_norm"])
    ),
    "linear-activation": _of_steps(
        "a linear layer, then an activation",
        _in_order(["linear", "addmm"], _ACTIVATIONS),
        is_incidental=True,
    ),
    "normalisation": _of_steps(
        "layer, group or RMS norm",
        _in_order(["layer_norm", "group_norm", "rms_norm", "rsqrt"]),
        is_incidental=True,
    ),
    "rotary-embedding": _of_steps(
        "a rotary position embedding", _in_order(["cos"], ["sin"], ["cat", "stack"])
    ),
    "split-cat": _of_steps(
        "a split, then a concatenation", _in_order(["split", "chunk", "unbind"], ["cat", "stack"])
    ),
    "optimizer-step": _of_steps(
        "an optimizer's update, in place",
        _in_order(["mul_", "_foreach_mul_", "lerp_"], ["addcdiv_", "sub_", "_foreach_sub_"]),
    ),
    "long-graph": _of_steps(
        f"{LONG_GRAPH} steps or more", lambda case: len(case.ops) >= LONG_GRAPH
    ),
    "window-parameters": _of_steps(
        "a scale factor, kernel, stride, padding or dilation",
        _in_a_step(lambda step: not _WINDOW.isdisjoint(dict(step.kwargs))),
        is_incidental=True,
    ),
    "negative-dim": _of_steps(
        "a dim that counts from the end",
        _in_a_step(lambda step: any(isinstance(t, Dim) and t.value < 0 for t in step.terms())),
        is_incidental=True,
    ),
    "out": _of_steps(
        "an `out=` argument",
        _in_a_step(lambda step: "out" in dict(step.kwargs)),
        is_incidental=True,
    ),
    "tensor-scalar": _of_steps(
        "a 0-dim tensor where a number may stand", _has_tensor_scalar, is_incidental=True
    ),
}
