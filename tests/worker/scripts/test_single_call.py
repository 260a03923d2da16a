"""A call that writes nothing gets a script without `run`, which passes where the sides agree."""

import pytest

from harness.ir.tensors.layout import Layout
from harness.protocol.requests import PrintScript
from harness.protocol.verdict import Diff, Kind, Spot
from tests.examples import case_of

PERMUTED = Layout((2, 3), (1, 2))
RESULT = (Spot("result", ""),)


def script_for(pool, backend, step, kind):
    diff = Diff(kind, "output", "1", "2", note="they differ", spots=RESULT)
    job = PrintScript(case_of(step, a=PERMUTED), backend, diff, "title", 60)
    return pool.ask(job).source


@pytest.mark.parametrize(
    ("backend", "kind", "fault"),
    [
        ("fake", Kind.STRIDE, "(a.contiguous() if torch._guards.active_fake_mode() else a) * 2"),
        ("contiguous", Kind.VALUES, "a * a.stride(0)"),
        ("aot_eager", Kind.VALUES, "a * (1 + torch.compiler.is_compiling())"),
    ],
)
def test_script_fails_only_with_a_fault(pool, backend, kind, fault):
    script = script_for(pool, backend, "v0 = a * 2", kind)
    assert "def run" not in script and len(script.splitlines()) <= 13
    exec(script, {})
    with pytest.raises(AssertionError, match="actual="):
        exec(script.replace("return a * 2", f"return {fault}"), {})


@pytest.mark.parametrize("step", ["v0 = a.add_(1)", "v0 = a.t()", "v0 = torch.rand_like(a)"])
def test_each_side_gets_its_own_inputs_if_one_could_disturb_the_other(pool, step):
    assert "def run" in script_for(pool, "aot_eager", step, Kind.VALUES)


@pytest.mark.parametrize(
    ("backend", "fault"),
    [("contiguous", "a.stride(0)"), ("export", "1 + torch.compiler.is_exporting()")],
)
def test_plain_function_that_writes_gets_a_short_route(pool, backend, fault):
    diff = Diff(
        Kind.MUTATION, "input a", "1", "2", note="they differ", spots=(Spot("arguments", "[0]"),)
    )
    job = PrintScript(case_of("v0 = a.mul_(2)", a=PERMUTED), backend, diff, "title", 60)
    script = pool.ask(job).source
    assert len(script.splitlines()) <= 24
    exec(script, {})
    with pytest.raises(AssertionError, match="actual="):
        exec(script.replace("a.mul_(2)", f"a.mul_({fault})"), {})


@pytest.mark.parametrize(("step", "is_set"), [("v0 = a * 2", False), ("v0 = a @ a.t()", True)])
def test_precision_of_a_gpu_is_set_only_for_a_product_of_matrices(pool, step, is_set):
    assert ("allow_tf32" in script_for(pool, "aot_eager@cpu:0", step, Kind.VALUES)) == is_set
