"""For every kind of divergence, a backend with that fault is caught, and its script agrees."""

import sys

import pytest

from harness.ir.case import FileCase
from harness.protocol.requests import Compare, PrintScript
from harness.protocol.verdict import Kind
from harness.runner.launch import interpreter_environment
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from tests.warm import WARM

BACKEND = "tests.planted:chosen"
PLAIN = "x * 2", "[(s[1:7],)]"
FAULTS = {
    "values": ("wrong", *PLAIN),
    "grad": ("wrong", "x * 2", "[(s.requires_grad_(),)]"),
    "mutation": ("wrong", "x.add_(1) * 2", "[(s[1:7],)]"),
    "guard": ("wrong", *PLAIN),
    "alias": ("wrong", "x[:3]", "[(s,)]"),
    "shape": ("wrong", *PLAIN),
    "dtype": ("wrong", *PLAIN),
    "stale-output": ("wrong", "x * 2", "[(s,), (s + 1,)]"),
    "out-of-bounds": ("wrong", "x.flip(0)", "[(s,)]"),
    "error": ("broken", *PLAIN),
    "crash": ("broken", *PLAIN),
    "timeout": ("broken", *PLAIN),
    "stride": ("drift", "x * 2", "[(s.view(3, 4).t(),)]"),
    "offset": ("drift", *PLAIN),
    "flags": ("drift", *PLAIN),
    "view-or-copy": ("drift", "x.flatten().add_(1) * 2", "[(s.view(3, 4),)]"),
    "precision": ("drift", "x / 999", "[(s,)]"),
    "missing-error": ("drift", "x[x.long() + 100]", "[(s,)]"),
}


def case_with(fault, kind):
    _, expression, calls = FAULTS[kind]
    source = f"""
import os, torch, tests.planted
tests.planted.CHOSEN = os.environ.get("FAULT", {fault!r})
BACKWARD = {kind == "grad"}
RAISES = {kind == "missing-error"}
def fn(x):
    return {expression}
def make_calls():
    s = torch.arange(12.0)
    return {calls}
"""
    return FileCase(kind, source)


def test_every_kind_has_a_planted_fault():
    of_ops = {"contract", "rejected-layout"}  # tests/own_code/test_ops.py has those
    assert {*FAULTS, *of_ops} == {kind.value for kind in Kind}


@pytest.mark.parametrize("kind", FAULTS)
def test_planted_fault_is_caught_and_its_script_fails(kind, pool, tmp_path):
    case = case_with(kind.replace("-", "_"), kind)
    if kind == "timeout":
        with Pool(1, Limits(seconds=3)) as impatient:
            verdict = impatient.ask(Compare(case, BACKEND))
    else:
        verdict = pool.ask(Compare(case, BACKEND))
    assert verdict.status == "diverged"
    assert (verdict.worst.kind, verdict.severity) == (kind, FAULTS[kind][0])

    script = tmp_path / "repro.py"
    hang = "faulthandler.dump_traceback_later"
    source = pool.ask(PrintScript(case, BACKEND, verdict.worst, "title", 600)).source
    assert "harness" not in source and (hang in source) == (kind == "timeout")
    # The same text with an honest backend first, in the same interpreter to save its start.
    script.write_text(source)
    both = (
        f"import os; s = open({str(script)!r}).read(); os.environ['FAULT'] = 'honest';"
        "exec(s, {}); print('passed', flush=True); del os.environ['FAULT'];"
        "import torch; torch._dynamo.reset(); exec(s.replace('later(600', 'later(2'), {})"
    )
    done = WARM.python(both, interpreter_environment(sys.executable) | {"PLANTED_SLEEP": "5"})
    assert (done.stdout, done.returncode) == (
        "passed\n",
        -11 if kind in ("crash", "out-of-bounds") else 1,
    )


@pytest.mark.parametrize("kind", FAULTS)
def test_honest_backend_matches_on_the_same_case(kind, pool):
    assert pool.ask(Compare(case_with("honest", kind), BACKEND)).status == "match"
