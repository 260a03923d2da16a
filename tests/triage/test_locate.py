import pytest

from harness.ir.case import FileCase
from harness.protocol.verdict import Kind
from harness.triage.files import investigate_file
from harness.triage.locate import culprit
from harness.triage.probe import Probe, Target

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
def probe(pool):
    return Probe(pool)


def test_same_bug_through_inductor_and_cudagraph_trees_is_one_finding(probe):
    case = FileCase("planted", PLANTED_LOWERING)
    findings = [
        investigate_file(probe, case, probe.alone(case, b)) for b in ("inductor", "cudagraph-trees")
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


def test_faulty_lowering_is_named(probe):
    found = culprit(probe, FileCase("planted", PLANTED_LOWERING), Target("inductor", Kind.VALUES))
    assert found.startswith("lowering") and "sin" in found
