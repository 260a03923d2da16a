"""What only a real GPU can show."""

import os
import subprocess
import sys

import pytest

from harness.protocol.requests import Compare, RunEager
from harness.runner.pool import Pool
from harness.store.finding import unreduced_finding
from harness.triage.repros import with_tried_script
from tests.examples import around, case_of, file_of

pytestmark = pytest.mark.gpu
ON_GPU = "dynamo@cuda"  # both sides run there, and it is quick
SINE = case_of("v0 = a.sin()", a=(4,))


@pytest.mark.parametrize(
    "risky",
    [
        "F.binary_cross_entropy((x * 99).sigmoid(), x / 5)",  # perturbed, a 1 exceeds 1
        "F.binary_cross_entropy((x.double() * 99).sigmoid(), x.double() / 5)",
        "x[(x * 1.2 - 0.0000005).long()]",  # and an index its tensor
        "x.gather(0, (x * 1.2 - 0.0000005).long())",
        "F.nll_loss(x.view(1, 6), (x[5:] * 1.2 - 0.0000005).long())",
        "x[torch.randn_like(x[:1]).abs().long()]",  # another draw leads outside
    ],
)
def test_shadow_run_fails_no_assertion_on_the_device(verdict_of, risky):
    extra = f"F = torch.nn.functional\nreference = lambda x: ({risky}, x / 3)"
    rounded = verdict_of(ON_GPU, f"return {risky}, x / 3 * 1.0000002", extra=extra)
    assert rounded.status == "match" and not rounded.reference_raised, rounded.detail
    assert verdict_of(ON_GPU, f"return {risky}, x / 4", extra=extra).kinds == "values"


def test_failed_assertion_of_a_backend_is_a_finding_with_a_script(pool):
    case = file_of("return x[x.long() + 1]", extra="reference = lambda x: x")
    verdict = pool.ask(Compare(case, ON_GPU), "warm")
    assert verdict.kinds == "error" and "device-side assert" in verdict.detail
    assert pool.ask(Compare(SINE, ON_GPU)).status == "match"
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"


@pytest.mark.parametrize("op", ["x // y", "x % y", "x.fmod(y)", "x.div(y, rounding_mode='trunc')"])
def test_integer_division_by_zero_is_left_out_and_no_more(verdict_of, op):
    inputs, extra = "torch.tensor([7, -7, 9]), torch.tensor([0, 0, 2])", "reference = lambda x, y: "
    other = verdict_of(ON_GPU, f"return ({op}).where(y != 0, 5)", inputs, extra + op)
    assert other.status == "match" and "division by zero" in other.detail
    assert verdict_of(ON_GPU, f"return ({op}) + 1", inputs, extra + op).kinds == "values"
    assert verdict_of("eager@cuda", f"return {op}", inputs).status == "skipped"


@pytest.mark.parametrize(("keeps", "kinds"), [("self.grid is None", "stale-output"), ("True", "")])
def test_real_graphs_overwrite_a_grid_that_a_module_keeps(verdict_of, keeps, kinds):
    extra = f"""
class Head(torch.nn.Module):
    grid = None
    def forward(self, x):
        if {keeps}:
            self.grid = torch.arange(6, device=x.device) * 8
        return x.sigmoid() + self.grid
fn = Head()"""
    verdict = verdict_of("cudagraph-trees", "pass", extra=extra)
    assert verdict.executed and (verdict.kinds, verdict.emulated) == (kinds, False), verdict.detail


def test_constant_that_dynamo_leaves_on_the_cpu_is_no_finding(verdict_of):
    verdict = verdict_of("aot_eager@cuda", "return x + torch.tensor([1.0] * 6)")
    assert verdict.status == "match" or "wrong device" in verdict.reason, verdict.detail


def test_backend_that_mixes_devices_is_broken(pool):
    verdict = pool.ask(Compare(SINE, "tests.planted:adds_on_the_cpu@cuda"))
    assert verdict.kinds == "error" and "same device" in verdict.detail


def test_autocast_is_the_devices_own(pool):
    case = case_of(around("autocast-block", ["v0 = a @ a"], results=["v0"]), a=(4, 4))
    verdict, eager = (pool.ask(kind(case, "aot_eager@cuda")) for kind in (Compare, RunEager))
    assert (verdict.status, eager.outputs[0].dtype) == ("match", "bfloat16"), verdict.detail


def test_running_out_of_memory_is_a_finding_only_for_an_impossible_size(verdict_of):
    extra = "reference = lambda x: x\ntorch.cuda.set_per_process_memory_fraction(0.001)"
    short = verdict_of("eager@cuda", "return x.new_ones(2**28)[:6]", extra=extra)
    assert short.status == "harness-error" and "out of device memory" in short.reason
    assert verdict_of("eager@cuda", "return x.new_ones(2**40)[:6]", extra=extra).kinds == "error"


def test_broken_compiler_for_triton_makes_inductor_unavailable(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "false")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with Pool(1) as pool:
        assert "a first small program fails" in pool.availability("inductor@cuda").missing
        wrapper = pool.ask(Compare(SINE, "torch._inductor.compile_fx:compile_fx@cuda"))
    assert wrapper.status == "harness-error" and "cannot build" in wrapper.reason, wrapper.detail


def test_backend_that_uses_the_gpu_when_imported_works(monkeypatch, tmp_path):
    source = "import torch\nONE = torch.ones((), device='cuda')\n"
    source += "backend = lambda graph, _: lambda x: [y * ONE for y in graph(x)]\n"
    (tmp_path / "early.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Pool(1) as pool:
        verdict = pool.ask(Compare(SINE, "early:backend@cuda"))
    assert verdict.status == "match", verdict.detail


def test_check_works_from_a_process_that_has_used_the_gpu():
    code = """
import threading, pytest, torch, harness
x, lock = torch.arange(4.0, device="cuda")[1:], threading.Lock()
harness.assert_same(lambda x: x * 2, x, backends="aot_eager@cuda", backward=True)
held = lambda x: x * (2 if lock else 3)
table = harness.check(held, x, backends=["aot_eager", "tests.planted:ignores_offset"])
assert list(table.status) == ["match", "diverged"], list(table.detail)
assert "values" in table.kinds[1], table.detail[1]
with pytest.raises(harness.StridediffError, match="holds a lock, which cannot be pickled"):
    harness.check(held, x, backends="aot_eager@cuda")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
