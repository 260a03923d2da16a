"""The programs that a fork server compiles first. Where one fails, a run takes them as cases."""

from harness.ir.case import GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout

WARM, COLD = b"w", b"c"  # the coordinator's first word; the second, if the warm-up ends the process


def _case(*lines: str, outputs: tuple[str, ...]) -> GeneratedCase:
    call = Call((Storage("float32", 120),), (View(0, Layout.dense((3, 40))),))
    return GeneratedCase(Program.parse(("a",), lines, outputs), (call,))


# A method, a write and a function of `torch`: the first of each imports something.
FIRST = _case(
    *("v0 = a[1:]", "v0.add_(1)", "v1 = a.t()", "v2 = v1 + 1", "v3 = torch.sum(v2, 0)"),
    *("v4 = a[0]", "v5 = a @ v4", "v6 = v3 + v5"),
    outputs=("v6",),
)
REDUCTIONS = _case(
    "v0 = a + 1", "v1 = v0.sum(1)", "v2 = a[0, :3]", "v3 = v2.sum()", outputs=("v1", "v3")
)
WARM_UPS = (FIRST, REDUCTIONS)
