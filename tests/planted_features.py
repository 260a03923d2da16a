"""A torch.compile backend for each feature, with a fault that needs that feature.

It also needs an odd layout or a changed call. Workers import them as `tests.planted_features:needs_NAME`,
with underscores in the name. What leaves no trace in a graph is read from the function's source.
"""

import linecache
import re
from dataclasses import dataclass

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator

from tests.planted import each, spoiled, tensors

_HISTORY = {}  # by the identity of a case's globals, which are kept alive


@dataclass
class Seen:
    """One run of a graph."""

    graph: torch.fx.Graph
    source: str
    given: dict  # the locals of the frame, when it was compiled
    inputs: list
    outputs: list
    grad_mode: bool
    autocast: bool
    earlier: list

    @property
    def ops(self):
        calls = (node for node in self.graph.nodes if node.op.startswith("call"))
        return [getattr(node.target, "__name__", node.target) for node in calls]

    @property
    def is_odd(self):
        return any(x.storage_offset() or not x.is_contiguous() for x in self.inputs)

    def differs(self, key):
        return any(key(call) != key(self) for call in self.earlier)

    def pairs(self):
        """Each input with the one in its place in an earlier call."""
        alike = (call for call in self.earlier if len(call.inputs) == len(self.inputs))
        return [pair for call in alike for pair in zip(call.inputs, self.inputs, strict=True)]


def says(pattern):
    return lambda seen: re.search(pattern, seen.source)


def calls(*stages):
    def trigger(seen):
        ops = iter(seen.ops)
        return all(any(op in stage.split() for op in ops) for stage in stages)

    return trigger


def holds(test):
    return lambda seen: any(x.numel() > 3 and not x.is_complex() and test(x) for x in seen.inputs)


def in_a_pair(test):
    return lambda seen: any(test(old, new) for old, new in seen.pairs())


def shapes(seen):
    return [(x.shape, x.dtype) for x in seen.inputs]


def sharing(seen):
    homes = [x.untyped_storage().data_ptr() for x in seen.inputs if x.numel()]
    return len(homes) - len(set(homes))


def numbers(values):
    return [x for x in values.values() if type(x) in (int, float, bool)]


def attends(seen):
    return calls("scaled_dot_product_attention")(seen) or calls("matmul", "softmax", "matmul")(seen)


def is_extreme(x):
    is_integer = not x.is_floating_point() and x.dtype != torch.bool
    return is_integer and x.max() == torch.iinfo(x.dtype).max


def has_keyword(*names):
    return lambda seen: any({*names} & {*node.kwargs} for node in seen.graph.nodes)


def has_negative_dim(seen):
    nodes = (node for node in seen.graph.nodes if node.target in ("sum", "amax", "flip", "cumsum"))
    return any(type(dim) is int and dim < 0 for node in nodes for dim in node.args[1:2])


# These need a changed call.
OF_CALLS = {
    "size-change": in_a_pair(lambda a, b: a.dim() == b.dim() and a.shape != b.shape),
    "small-size-change": in_a_pair(lambda a, b: a.dim() == b.dim() and a.numel() > 0 == b.numel()),
    "rank-change": in_a_pair(lambda a, b: a.dim() != b.dim()),
    "dtype-change": in_a_pair(lambda a, b: a.dtype != b.dtype),
    "requires-grad-change": in_a_pair(lambda a, b: a.requires_grad != b.requires_grad),
    "sharing-change": lambda seen: seen.differs(sharing),
    "number": lambda seen: seen.differs(lambda call: call.given["numbers"]),
    "attribute": lambda seen: seen.differs(lambda call: call.given["attributes"]),
    "train-eval": lambda seen: seen.differs(lambda call: call.given["training"]),
    "grad-mode-change": lambda seen: seen.differs(lambda call: call.grad_mode),
    "autocast": lambda seen: seen.differs(lambda call: call.autocast),
    "feed-back": lambda seen: any(
        x is y and all(y is not z for z in call.inputs)
        for call in seen.earlier
        for y in call.outputs
        for x in seen.inputs
    ),
    "earlier-variant": lambda seen: (
        len(seen.earlier) > 1
        and shapes(seen.earlier[0]) == shapes(seen) != shapes(seen.earlier[-1])
    ),
}
# These need an odd layout.
OF_LAYOUTS = {
    "same-tensor": lambda seen: seen.given["repeats"],
    "mark-dynamic": lambda seen: seen.given["marked"],
    "graph-break": says(r"graph_break\(\)"),
    "item": says(r"if .*\.item\(\) > 0:"),
    "data-dependent-if": says(r"if \w+\.sum\(\) > 0:"),
    "if": says(r"if (k\d|True|False):"),
    "loop": says(r"for _ in range"),
    "helper": says(r"def _helper"),
    "closure": says(r"def _closure"),
    "list": says(r"_list\d+\.clear"),
    "dict": says(r"_dict\d+\["),
    "dataclass": says(r"_dataclass\d+\.value ="),
    "submodule": says(r"class Submodule"),
    "cond": calls("cond"),
    "while-loop": calls("while_loop"),
    "scan": calls("scan"),
    "vmap": calls("_add_batch_dim"),
    "func-grad": calls("_grad_increment_nesting"),
    "custom-op": says(r"mutates_args=\[\]"),
    "mutating-custom-op": says(r"mutates_args=\['"),
    "no-grad-block": says(r"\n +with torch.no_grad\(\):\n(?! *(return|result =) f\()"),
    "autocast-block": calls("_enter_autocast"),
    "no-autocast-block": says(r"enabled=False"),
    "checkpoint": calls("tag_activation_checkpoint"),
    "autograd-function": says(r"save_for_backward"),
    "mark-dirty": says(r"ctx.mark_dirty"),
    "hook": says(r"register_hook"),
    "attention": attends,
    "kv-cache": lambda seen: attends(seen) and calls("setitem index_copy_")(seen),
    "conv-batch-norm": calls("conv1d conv2d", "batch_norm"),
    "linear-activation": calls("linear addmm", "relu gelu silu tanh sigmoid"),
    "normalisation": calls("layer_norm group_norm rms_norm rsqrt"),
    "rotary-embedding": calls("cos", "sin", "cat stack"),
    "split-cat": calls("split unbind", "cat stack"),
    "optimizer-step": calls("mul_ lerp_", "addcdiv_ sub_"),
    "long-graph": lambda seen: len([op for op in seen.ops if op != "getitem"]) >= 20,
    "window-parameters": has_keyword("scale_factor", "stride"),
    "negative-dim": has_negative_dim,
    "out": has_keyword("out"),
    "tensor-scalar": lambda seen: (
        calls("clamp masked_fill fill_")(seen)
        and {x.dim() == 0 for x in seen.inputs} == {True, False}
    ),
    "decimal-values": holds(lambda x: x.dtype == torch.float32 and (x == 0.1).any()),
    "extreme-values": holds(is_extreme),
    "all-positive": holds(
        lambda x: x.numel() > 30 and x.min() > 1 and x.max() < 6 < len(x.unique())
    ),
    "all-equal": holds(lambda x: 0 not in x.stride() and x.min() == x.max() > 1),
    "ties": holds(lambda x: 0 not in x.stride() and x.unique().tolist() == [1, 2, 3]),
    "large": holds(lambda x: x.numel() >= 10**5),
    "threads": lambda seen: torch.get_num_threads() > 1,
}
TRIGGERS = OF_CALLS | {
    name: lambda seen, trigger=trigger: seen.is_odd and trigger(seen)
    for name, trigger in OF_LAYOUTS.items()
}


def _given(values):
    given, module = tensors(values.values()), values.get("self")
    return {
        "numbers": numbers(values),
        "attributes": [x for x in numbers(vars(module)) if type(x) is not bool] if module else [],
        "training": getattr(module, "training", None),
        "repeats": len(set(map(id, given))) < len(given),
        "marked": any(getattr(x, "_dynamo_dynamic_indices", None) for x in given),
    }


def _backend(trigger):
    def backend(module, _):
        frame = InstructionTranslator.current_tx()
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        _, history = _HISTORY.setdefault(id(frame.f_globals), (frame.f_globals, {}))
        given, earlier = _given(frame.f_locals), history.setdefault(frame.f_code.co_name, [])

        def run(*inputs):
            modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
            seen = Seen(module.graph, source, given, tensors(inputs), [], *modes, [*earlier])
            is_struck = trigger(seen)
            seen.outputs = module.forward(*inputs)
            earlier.append(seen)
            if not is_struck:
                return seen.outputs
            if seen.outputs:
                return each(seen.outputs, spoiled)
            raise RuntimeError("a planted fault, in a graph with no result to spoil")

        return run

    return backend


globals().update(
    {f"needs_{name}".replace("-", "_"): _backend(test) for name, test in TRIGGERS.items()}
)
CHOSEN = ""


def chosen(module, example):
    """Whichever fault the case file has set, so that one warm worker serves them all."""
    return _backend(TRIGGERS.get(CHOSEN, lambda seen: False))(module, example)
