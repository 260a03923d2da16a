from dataclasses import replace

import pytest

from benchmarks.compiler_fault import FAULTS
from harness.ir.case import FileCase
from harness.ir.edits.inputs import with_views
from harness.ir.tensors.layout import Layout
from harness.protocol.switches import BACKWARD_AUTOCAST, LOOP_TAILS
from harness.protocol.verdict import Kind
from harness.store.finding import Signature, unreduced_finding
from harness.store.known import Known
from harness.triage.dedup.deduplicator import Deduplicator
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.investigate import investigate
from harness.triage.locate import culprit, is_mended
from harness.triage.trials import SymptomTest, Trials
from tests.examples import around, case_of, file_of

PLANTED_LOWERING = """
import torch
from torch._inductor import lowering
lowering.lowerings[torch.ops.aten.sin.default] = lowering.lowerings[torch.ops.aten.cos.default]
def fn(x):
    return (x + 1).sin() * 2
def make_inputs():
    return (torch.arange(4.0),)
"""


@pytest.fixture
def trials(pool):
    return Trials(pool)


def test_same_bug_through_inductor_and_cudagraph_trees_is_one_finding(trials):
    case = FileCase("planted", PLANTED_LOWERING)
    findings = [
        investigate(trials, case, trials.alone(case, b)) for b in ("inductor", "cudagraph-trees")
    ]
    assert [(f.id, f.stage, f.emulated) for f in findings] == [
        (findings[0].id, "inductor", False)
    ] * 2
    outcomes = {trial.backend: trial.outcome for trial in findings[0].trials}
    assert outcomes == {
        "dynamo": "match",
        "aot_eager": "match",
        "decompositions": "match",
        "inductor": "values",
    }


def test_faulty_lowering_is_named(trials):
    found = culprit(
        FileCase("planted", PLANTED_LOWERING), SymptomTest(trials, "inductor", Kind.VALUES)
    )
    assert found == "lowering aten.sin"


@pytest.mark.parametrize("fault", ["clamp", "tanh", "abs"])
def test_faulty_decomposition_pattern_or_pass_is_named(trials, fault):
    location, ops = FAULTS[fault]
    planting = f"from benchmarks.compiler_fault import install\ninstall({location!r})"
    case = file_of(f"return torch.nn.functional.{ops.split()[1]}(x - 3)", extra=planting)
    assert investigate(trials, case, trials.alone(case, "inductor")).location == location


def test_over_read_in_a_loop_tail_is_one_finding_whatever_the_op(trials):
    pad = case_of("v0 = torch.nn.functional.pad(a, (0, 0, 0, 1))", a=(64, 33))
    pool = case_of(
        "v0 = torch.nn.functional.max_pool2d(a, 2, 1, dilation=2)",
        a=Layout((3, 3, 6, 11), (198, 1, 33, 3)),
    )
    rows = [trials.alone(case, "inductor") for case in (pad, pool)]
    if any(row.kinds != "out-of-bounds" for row in rows):
        pytest.skip("this release or instruction set has no such over-read")
    signature = Signature(1, "inductor", Kind.OUT_OF_BOUNDS, ("pad",), site=LOOP_TAILS)
    found = replace(unreduced_finding(pad, rows[0]), signature=signature, ablation="none")
    dedup = Deduplicator(trials, KnownFindings(trials, Known(), print), lambda: [found])
    assert dedup.examine(pool, rows[1]).findings == (found.id,)
    # Eager's own over-read goes through inductor too, and is another bug.
    median = case_of("v0 = torch.median(a, 0)", a=Layout((2,), (0,)))
    assert not is_mended(median, SymptomTest(trials, "inductor", Kind.OUT_OF_BOUNDS), LOOP_TAILS)


def test_backward_pass_under_autocast_is_one_finding_whatever_the_op(trials):
    def under_autocast(step):
        block = around("no-autocast-block", [step], results=["v0"])
        case = case_of(block, a=(4, 4), b=(4, 4))
        case = with_views(case, lambda view: replace(view, requires_grad=True))
        calls = tuple(replace(call, mode="autocast_bfloat16") for call in case.calls)
        return replace(case, calls=calls, gradient="dense")

    first, second = map(under_autocast, ["v0 = torch.mm(a, b)", "v0 = torch.addmm(a, a, b)"])
    found = investigate(trials, first, trials.alone(first, "aot_eager"))
    assert found.signature.site == BACKWARD_AUTOCAST
    dedup = Deduplicator(trials, KnownFindings(trials, Known(), print), lambda: [found])
    assert dedup.examine(second, trials.alone(second, "aot_eager")).findings == (found.id,)
    other = under_autocast(
        "v0 = torch.nn.functional.interpolate(a.view(1, 1, 4, 4), scale_factor=1.1)"
    )
    test = SymptomTest(trials, "aot_eager", Kind.VALUES)
    assert test(other) and not is_mended(other, test, BACKWARD_AUTOCAST)
