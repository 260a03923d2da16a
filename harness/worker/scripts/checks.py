"""What a script looks at, and how it compares the two sides, for each kind of divergence."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from harness.ir.tensors.dtypes import ITEMSIZE
from harness.protocol.verdict import Diff, Kind, Spot
from harness.worker.backends.interface.route import Imported
from harness.worker.oracle.answers.distribution import FAIR_DRAWS, statistics
from harness.worker.oracle.answers.two_sample import picked, surprise
from harness.worker.oracle.calls.objects import contents, state_of
from harness.worker.oracle.calls.snapshots import text_of
from harness.worker.oracle.calls.subclasses import tensor_parts, type_of
from harness.worker.scripts.quoting import Preamble

FAILURES = (
    Kind.ERROR,
    Kind.CRASH,
    Kind.TIMEOUT,
    Kind.MISSING_ERROR,
    Kind.OUT_OF_BOUNDS,
    Kind.CONTRACT,
    Kind.REJECTED_LAYOUT,
)
_BOTH = r'f"{actual=}\n{expected=}"'
_WIDTH = 100
_NUMERIC = (Kind.VALUES, Kind.MUTATION, Kind.GUARD, Kind.GRAD, Kind.STALE_OUTPUT)
# Subscripts and attributes, and nothing that runs: a diff may come from someone else's folder.
_LITERAL = r"(-?\d+|'[^'\\\n]*')"
_PATH = re.compile(rf"(\[{_LITERAL}\]|\.get_(buffer|parameter)\({_LITERAL}\)|\.[A-Za-z]\w*)*")
_PROPERTIES = {
    Kind.SHAPE: "{0}.shape",
    Kind.DTYPE: "{0}.dtype",
    Kind.STRIDE: "{0}.squeeze().stride()",
    Kind.OFFSET: "{0}.storage_offset()",
    Kind.FLAGS: "{0}.requires_grad, {0}.is_conj(), {0}.is_neg()",
    Kind.ALIAS: "torch._C._is_alias_of({0}, {1})",
}


def whole_storage(x: Tensor) -> Tensor:
    return x.new_empty(0).set_(x.untyped_storage())


def leaf_behind(x: Tensor) -> Any:
    node: Any = x.grad_fn
    while not hasattr(node, "variable"):
        node = next(edge for edge, _ in node.next_functions if edge)
    return node.variable


def raises(call: Callable[[], object]) -> bool:
    try:
        call()
    except Exception:
        return True
    return False


def spot_source(
    spot: Spot, preamble: Preamble, names: Sequence[str] = (), result: str = "result"
) -> str:
    """`names` are those of the arguments, where they are not in `args`."""
    if spot.group == "state":
        source = _state_source(spot.path, preamble)
        return re.sub(r"^args\[(\d+)\]", lambda at: names[int(at[1])], source) if names else source
    if spot.group == "result" and not _PATH.fullmatch(spot.path):
        name = spot.path if spot.path.startswith("the ") else f"output{spot.path}"
        return f'{preamble.name(contents)}({{"output": {result}}}).get({name!r})'
    roots = {"result": result, "fn": "module"}
    text = roots.get(spot.group, "args") + (spot.path if _PATH.fullmatch(spot.path) else "")
    text = {f"args[{at}]": name for at, name in enumerate(names)}.get(text, text)
    if spot.group == "storage" and text in names:
        return f"{text}.new_empty(0).set_({text}.untyped_storage())"
    return f"{preamble.name(whole_storage)}({text})" if spot.group == "storage" else text


def _state_source(name: str, preamble: Preamble) -> str:
    """Most names are expressions already."""
    named = re.fullmatch(r"(state\(\)|[A-Za-z]\w*)(.*)", name)
    if named and _PATH.fullmatch(named[2]) and named[1] not in ("f", "module", "result", "device"):
        return {"fn": "module"}.get(named[1], named[1]) + named[2]
    hook = ", state" if "state()" in name else ""
    return f"{preamble.name(state_of)}(module, args, globals(){hook}).get({name!r})"


def observed(
    diff: Diff, preamble: Preamble, names: Sequence[str] = (), result: str = "result"
) -> str:
    """An expression for what differs, in terms of `result`, `args` and `module` after the call."""
    if not diff.spots and not (diff.kind in FAILURES or diff.raised):
        return f"{preamble.name(Imported('torch.utils._pytree:tree_structure'))}({result})"
    if not diff.spots:
        return result
    spots: list[str] = []
    for spot in diff.spots:
        is_gradient = diff.kind == Kind.GRAD and not spots
        source = "gradient" if is_gradient else spot_source(spot, preamble, names, result)
        spots.append(
            f"{preamble.name(tensor_parts)}({source}).get({spot.part!r})" if spot.part else source
        )
    if diff.runs:
        return f"[{', '.join(f'{preamble.name(picked)}({source})' for source in spots)}]"
    if diff.expected == FAIR_DRAWS:
        return f"{preamble.name(statistics)}({spots[0]})"
    if diff.kind in (Kind.VALUES, Kind.MUTATION) and not diff.note:  # it is not numeric
        return f"{preamble.name(text_of)}({spots[0]})"
    if diff.kind == Kind.DTYPE and not {diff.expected, diff.actual} <= ITEMSIZE.keys():
        return f"{preamble.name(type_of)}({spots[0]})"
    return _PROPERTIES.get(diff.kind, "{0}").format(*spots)


def comparison(
    diff: Diff,
    sides: tuple[str, str],
    preamble: Preamble,
    *,
    across_devices: bool = False,
    modes: str = "",
) -> list[str]:
    """`modes` are context managers, under which the second side runs."""

    def under_modes(line: str) -> list[str]:
        return [f"with {modes}:", f"    {line}"] if modes else [line]

    expected, actual = sides
    if diff.kind == Kind.CONTRACT:
        return [f"{actual}  # fails"]
    if diff.kind == Kind.MISSING_ERROR:
        check = preamble.name(raises)
        expected, actual = (f"{check}(lambda: {side})" for side in sides)
    elif diff.kind in FAILURES or (diff.raised and not diff.spots):
        return [f"{expected}  # works", *under_modes(f"{actual}  # fails")]
    lines = [f"expected, actual = {expected}, {actual}"]
    if len(lines[0]) > _WIDTH or modes:
        lines = [f"expected = {expected}", *under_modes(f"actual = {actual}")]
    if diff.runs:
        limit = f"{preamble.name(surprise)}(expected, actual, {diff.allowed:.3g}) < 14"
        return [*lines, f'assert {limit}, "actual= has another distribution than expected"']
    if diff.kind not in _NUMERIC or not (diff.note or diff.raised or diff.kind == Kind.GRAD):
        return [*lines, f"assert actual == expected, {_BOTH}"]
    pair, options = (
        "actual, expected",
        "equal_nan=True" + (", check_device=False" if across_devices else ""),
    )
    if diff.field.endswith((".grad", " tangent")):  # a missing one is zero
        lines.append("expected = actual * 0 if expected is None else expected")
        lines.append("actual = expected * 0 if actual is None else actual")
    if diff.element is not None:  # elsewhere, rounding or undefined values may differ too
        index = str(list(diff.element)) if diff.element else ""
        pair = f"actual{index}, expected{index}"
        options = f"rtol=0, atol={diff.allowed:.3g}, {options}"
    return [*lines, f"torch.testing.assert_close({pair}, {options}, msg={_BOTH})"]
