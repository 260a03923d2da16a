import pytest

from harness.ir.case import FileCase
from harness.protocol.verdict import Kind
from harness.runner.trials import SymptomTest, Trials
from harness.triage.investigate import investigate
from harness.triage.locate import culprit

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
    assert found.startswith("lowering") and "sin" in found
