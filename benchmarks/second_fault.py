"""Plants one fault in torch.compile. `SECOND_FAULT` says where; without it, this does nothing.

It is `STAGE OP TRIGGER`, as in `inductor amax dtype:int64` or `aot_eager interpolate argument:mode`.
`benchmarks.second_faults` sets it.
"""

import operator
import os

import torch

LAYOUTS = {
    "offset": lambda x: x.storage_offset() > 0,
    "expanded": lambda x: any(s == 0 and n > 1 for n, s in zip(x.shape, x.stride(), strict=True)),
    "stepped": lambda x: x.dim() > 0 and x.shape[-1] > 1 and min(x.stride()) > 1,
    "permuted": lambda x: x.dim() > 1 and min(x.shape[-2:]) > 1 and 0 < x.stride(-2) < x.stride(-1),
}


def value_of(node):
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None


def fires(node, op, trigger):
    if not node.op.startswith("call") or getattr(node.target, "__name__", node.target) != op:
        return False
    kind, _, name = trigger.partition(":")
    if kind == "argument":
        return node.kwargs.get(name) not in (None, False)
    operand = next((x for x in map(value_of, node.all_input_nodes) if torch.is_tensor(x)), None)
    if operand is None or any(
        isinstance(n, torch.SymInt) for n in (*operand.shape, *operand.stride())
    ):
        return False
    return (
        str(operand.dtype) == f"torch.{name}" if kind == "dtype" else bool(LAYOUTS[name](operand))
    )


def spoil(graph, node, *, in_place):
    """Its result is one too high."""
    if isinstance(value_of(node), tuple | list):
        for part in [user for user in node.users if user.target is operator.getitem]:
            spoil(graph, part, in_place=False)
    elif torch.is_tensor(value_of(node)):
        method, *rest = ("logical_not",) if value_of(node).dtype == torch.bool else ("add", 1)
        with graph.inserting_after(node):
            wrong = graph.call_method(method + "_" * in_place, (node, *rest))
        wrong.meta.update(node.meta)
        node.replace_all_uses_with(wrong, lambda user: user is not wrong)


def install():
    from torch._dynamo.backends import common
    from torch._inductor import compile_fx

    stage, op, trigger = os.environ["SECOND_FAULT"].split()
    owner, name = (
        (compile_fx, "compile_fx") if stage == "inductor" else (common, "aot_module_simplified")
    )
    right = getattr(owner, name)

    def wrong(module, *args, **kwargs):
        for node in [node for node in module.graph.nodes if fires(node, op, trigger)]:
            spoil(module.graph, node, in_place=op.endswith("_") or "out" in node.kwargs)
        module.recompile()
        return right(module, *args, **kwargs)

    setattr(owner, name, wrong)


if os.environ.get("SECOND_FAULT"):
    install()
