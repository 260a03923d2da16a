"""A case file with other layouts, fewer calls or gradients, as definitions that follow its own source."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harness.ir.source import define
from harness.ir.tensors.layout import Layout

_LAID_OUT = """\
def laid_out(arguments, position, size, stride, offset):
    import torch
    from torch.utils import _pytree

    leaves, tree = _pytree.tree_flatten(arguments)
    at = [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf)][position]
    old = leaves[at]
    storage = (101 + torch.arange(size) % 23).to(old.dtype)
    storage[torch.arange(size).as_strided(old.shape, stride, offset)] = old.detach()
    leaves[at] = storage.as_strided(old.shape, stride, offset).requires_grad_(old.requires_grad)
    return _pytree.tree_unflatten(leaves, tree)
"""
_WITH_GRADIENTS = """\
calls_without_gradients = globals().get("make_calls") or (lambda: [make_inputs()])


def make_calls():
    import torch
    from torch.utils import _pytree

    calls = list(calls_without_gradients())
    for arguments in calls:
        for at, x in enumerate(filter(torch.is_tensor, _pytree.tree_leaves(arguments))):
            if x.grad_fn or not (x.is_floating_point() or x.is_complex()):
                continue
            if at in {with_history}:  # `fn` writes to it, so it must not be a leaf
                base = x if x._base is None else x._base
                base.copy_(base.clone().requires_grad_())
                assert x.grad_fn  # a view learns of its history only when that is read
            elif at in {leaves}:
                x.requires_grad_()
    return calls
"""
_RENUMBERED = """\
if callable(original_hook := globals().get("before_call")):
    before_call = lambda index: original_hook({}[index])
"""
_RENUMBERED_CONTEXT = "CONTEXT = lambda index, original=CONTEXT: original({}[index])\n"


@dataclass(frozen=True, slots=True)
class Relayout:
    """Another layout, in a storage of its own, for one tensor argument of a case file."""

    call: int
    position: int  # among the call's tensors
    layout: Layout
    size: int

    def __post_init__(self) -> None:
        if self.layout.extent > self.size:
            raise ValueError(f"{self.layout} lies outside its storage of {self.size} elements")


def with_gradients(source: str, positions: Collection[int], written: Collection[int]) -> str:
    """The floating-point inputs at these positions among the tensors require a gradient."""
    leaves, others = sorted({*positions} - {*written}), sorted({*positions} & {*written})
    return f"{source}\n\n{_WITH_GRADIENTS.format(leaves=leaves, with_history=others)}"


def varied_source(source: str, relayouts: Sequence[Relayout], kept_calls: tuple[int, ...]) -> str:
    if not relayouts and not kept_calls:
        return source
    blocks = [source, _LAID_OUT] if relayouts else [source]
    if kept_calls and "before_call" in source:
        blocks.append(_RENUMBERED.format(kept_calls))
    if kept_calls and "CONTEXT(index" in source:
        blocks.append(_RENUMBERED_CONTEXT.format(kept_calls))
    blocks.append('original_calls = globals().get("make_calls") or (lambda: [make_inputs()])\n')
    body = ["calls = list(original_calls())"]
    for change in relayouts:
        layout = change.layout
        place = f"{change.position}, {change.size}, {layout.stride}, {layout.offset}"
        body.append(f"calls[{change.call}] = laid_out(calls[{change.call}], {place})")
    kept = ", ".join(f"calls[{at}]" for at in kept_calls)
    body.append(f"return [{kept}]" if kept else "return calls")
    return "\n\n".join([*blocks, define("make_calls()", body)])
