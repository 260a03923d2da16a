"""Constructs that change what the backward pass does, and the regions of grad mode and autocast."""

from collections.abc import Sequence

from harness.ir.constructs.construct import Construct, Parts, function, indented, region


def _checkpoint(p: Parts) -> list[str]:
    arguments = ", ".join([p.name, *p.operands, "use_reentrant=False"])
    return [*p.function(0), p.assigned(f"torch.utils.checkpoint.checkpoint({arguments})")]


def _operands(p: Parts) -> list[str]:
    """The argument comes first, and alone gets a gradient."""
    return list(dict.fromkeys((*p.args, *p.operands)))


def _apply(p: Parts) -> list[str]:
    return [p.assigned(f"{p.class_name}.apply({', '.join(_operands(p))})")]


def _class(p: Parts, gradient: str, *methods: Sequence[str]) -> list[str]:
    gradients = ", ".join([gradient, *["None"] * (len(_operands(p)) - 1)])
    backward = function("backward", ("ctx", "gradient"), [f"return {gradients}"])
    lines = [line for method in (*methods, backward) for line in ("", "@staticmethod", *method)]
    return [f"class {p.class_name}(torch.autograd.Function):", *indented(lines[1:])]


def _saving(p: Parts) -> list[str]:
    """Its backward is no derivative of its block, so a compiler that drops it is found out."""
    save = ["ctx.save_for_backward(inputs[0])"]
    return _class(
        p,
        "ctx.saved_tensors[0] * gradient.sum()",
        function("forward", _operands(p), p.body()),
        function("setup_context", ("ctx", "inputs", "output"), save),
    )


def _dirtying(p: Parts) -> list[str]:
    body = [*p.blocks[0], f"ctx.mark_dirty({p.args[0]})", f"return {p.args[0]}"]
    return _class(p, "gradient * 3", function("forward", ("ctx", *_operands(p)), body))


def _hook(p: Parts) -> list[str]:
    hook = f"{p.args[0]}.register_hook(lambda g: g if g is None else g * 3)"
    return [f"if {p.args[0]}.requires_grad:", *indented([hook]), *p.blocks[0]]


CONSTRUCTS = {
    "no-grad-block": Construct("a no_grad block", region("torch.no_grad()")),
    "autocast-block": Construct(
        "an autocast block", region('torch.autocast("cpu", torch.bfloat16)')
    ),
    "no-autocast-block": Construct(
        "a block without autocast", region('torch.autocast("cpu", enabled=False)')
    ),
    "checkpoint": Construct("a checkpoint", _checkpoint, imports=("torch.utils.checkpoint",)),
    "autograd-function": Construct(
        "an `autograd.Function`", _apply, args=1, definition=_saving, binds=True, results=1
    ),
    "mark-dirty": Construct(
        "`mark_dirty`", _apply, args=1, definition=_dirtying, binds=True, results=0
    ),
    "hook": Construct("a gradient hook", _hook, args=1),
}
