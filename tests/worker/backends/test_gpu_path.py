"""What a GPU needs of us, shown without one. `cpu:0` takes the code path of any other device."""

import time
from dataclasses import replace

import psutil
import pytest
import torch

from harness.protocol.messages import Availability
from harness.protocol.names import BackendName
from harness.protocol.requests import Compare
from harness.protocol.verdict import Kind, Status, Verdict
from harness.runner import fork_server
from harness.runner.pool import Pool
from harness.store.finding import NO_ABLATION, Signature, unreduced_finding
from harness.store.known import Known, KnownCase, KnownFinding
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.investigate import investigate
from harness.triage.repros import with_script, with_tried_script
from harness.triage.trials import Trials
from harness.worker.backends.eager import Eager
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.cuda_conventions import as_on_cuda
from tests.examples import around, case_of, file_of
from tests.triage.test_deduplicator import WRONG, Simulated
from tests.warm import WARM

ON_PRETEND_GPU = "tests.pretend_gpu:backend"
FLIP, SINE = case_of("v0 = a.flip(0)", a=(4,)), case_of("v0 = a.sin()", a=(4,))
DEVICES = ["@cpu:0", "@cuda"]


def test_warm_up_leaves_the_gpu_to_the_forks_and_an_idle_fork_gives_it_back(monkeypatch):
    monkeypatch.setattr(fork_server, "_IDLE_SECONDS", 0.2)
    with Pool(1) as pool:
        verdict = pool.ask(Compare(SINE, ON_PRETEND_GPU))
        assert verdict.status == "match", verdict.detail
        assert pool._servers.of(ON_PRETEND_GPU).is_alive
        server = psutil.Process(pool._servers.of(ON_PRETEND_GPU)._process.pid)
        deadline = time.monotonic() + 20
        while server.children() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not server.children()


def test_backend_that_opens_the_gpu_when_imported_gets_workers_that_can_use_it(monkeypatch):
    monkeypatch.setenv("OPEN_AT_IMPORT", "1")
    with Pool(1) as pool:
        verdict = pool.ask(Compare(SINE, ON_PRETEND_GPU))
    assert verdict.status == "match", verdict.detail


def test_illegal_access_is_a_finding_and_its_worker_is_replaced(pool):
    backend = "tests.planted:illegal_access@cpu:0"
    verdict = pool.ask(Compare(FLIP, backend), "any")
    assert verdict.kinds == "error" and "illegal memory access" in verdict.detail
    assert pool.ask(Compare(SINE, backend), "any").status == "match"
    assert with_tried_script(pool, unreduced_finding(FLIP, verdict)).script_state == "reproduces"


class WithGpu(Simulated):
    """`cudagraph-trees` picks CUDA, where only inductor and what is built on it go wrong."""

    def availability(self, backend):
        device = "cuda" if backend == "cudagraph-trees" or "@cuda" in backend else "cpu"
        return Availability(backend, environment={"torch": "2.13.0", "device": device})

    def ask_again(self, request, isolation=""):
        reply = super().ask_again(request)
        is_faulty = self.located(request.backend) in ("inductor@cuda", "cudagraph-trees@cuda")
        if isinstance(reply, Verdict) and not is_faulty:
            return replace(reply, status=Status.MATCH, diffs=())
        return reply


@pytest.mark.unit
def test_stages_follow_cudagraph_trees_onto_the_gpu():
    trials = Trials(WithGpu((lambda case: "flip" in case.ops, WRONG)))
    assert investigate(trials, FLIP, trials.alone(FLIP, "cudagraph-trees")).stage == "inductor@cuda"


@pytest.mark.unit
@pytest.mark.parametrize(("machine", "states"), [(WithGpu, []), (Simulated, ["fixed"] * 2)])
def test_known_finding_of_the_cpu_is_not_fixed_by_a_gpu(machine, states):
    backend, announced = "cudagraph-trees", []
    stored = KnownFinding("f", Signature(1, backend, Kind.VALUES), NO_ABLATION, FLIP)
    listed = KnownCase(FLIP.id, "g", (backend,), (Kind.VALUES,), "inductor")
    known = KnownFindings(Trials(machine()), Known((stored,), (listed,)), announced.append)
    known.replay("f")
    known.note_match(FLIP, Verdict(FLIP.id, "", backend, Status.MATCH))
    assert [finding.state for finding in announced] == states


@pytest.mark.parametrize("device", DEVICES)
def test_tf32_is_off_in_the_worker_and_in_the_script(pool, verdict_of, device):
    body, extra = "return x * torch.backends.cudnn.allow_tf32", "reference = lambda x: x * 0"
    assert verdict_of(f"eager{device}", body, extra=extra).status == "match"
    wrong = verdict_of(f"eager{device}", "return x + 1", extra=extra)
    script = with_script(
        pool, unreduced_finding(file_of("return x + 1", extra=extra), wrong)
    ).script
    assert "torch.backends.cudnn.allow_tf32 = False" in script


@pytest.mark.unit
def test_free_blocks_of_the_caching_allocator_are_poisoned_before_a_call(monkeypatch):
    free, live, pooled = blocks = [torch.ones(8) for _ in range(3)]
    states = [((0, 0), "inactive"), ((0, 0), "active_allocated"), ((0, 1), "inactive")]
    snapshot = [
        {
            "segment_pool_id": pool,
            "device": None,
            "blocks": [{"address": x.data_ptr(), "size": 32, "state": state}],
        }
        for x, (pool, state) in zip(blocks, states, strict=True)
    ]
    monkeypatch.setattr(torch.cpu, "memory_snapshot", lambda: snapshot, raising=False)
    backend = Eager(BackendName("eager", "cpu:0"))
    backend._function = free.clone
    backend.begin(SINE)
    assert (backend(Turn(0, 0, ()), Frame.of(()))[0] > 1e15).all()
    assert live.tolist() == pooled.tolist() == [1] * 8


@pytest.mark.parametrize("backend", ["eager@cuda"])
def test_fresh_memory_of_a_gpu_is_poisoned(verdict_of, backend):
    body = "return torch.ones(1) * (torch.empty(6).max().item() > 1e15)"
    stale = verdict_of(backend, body, extra="reference = lambda x: torch.ones(1)")
    assert not stale.diffs, stale.detail


def test_off_the_cpu_it_is_warmed_up_and_a_missing_compiler_makes_it_unavailable():
    code = """
import os, sys, torch._inductor.config
from harness.worker.process.startup import open_backend
compiler, os.environ["CXX"] = os.environ.get("CXX", "g++"), "no-such-compiler"
for name in ("inductor@cpu:0", "aoti@cpu:0"):
    assert "C++ compiler" in open_backend(name)[1].missing
os.environ["CXX"] = compiler
import torch._dynamo.utils
assert open_backend("inductor@cpu:0")[0] and torch._dynamo.utils.counters["frames"]["ok"]
assert "torch._inductor.codegen.triton" in sys.modules
"""
    done = WARM.python(code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_script_makes_its_inputs_on_the_cpu_and_keeps_their_layout(pool, device):
    extra = """
def make_inputs():
    assert torch.get_default_device() == torch.device("cpu")
    s = torch.rand(12, generator=torch.Generator().manual_seed(3))
    return s[1::2], s[:6]
reference = lambda x, y: x * 0
"""
    case = file_of("x.add_(1)\nreturn y.floor() * x.stride(0) * x.storage_offset()", extra=extra)
    assert not pool.availability(f"dynamo{device}").missing
    finding = with_tried_script(
        pool, unreduced_finding(case, pool.ask(Compare(case, f"dynamo{device}")))
    )
    assert finding.script_state == "reproduces", finding.script_output
    assert "actual=tensor([0., 2., 0., 2., 0., 2.]" in finding.script_output


@pytest.mark.unit
@pytest.mark.parametrize(("step", "device"), [("a.sin()", "cpu"), ("a[torch.tensor([1])]", "meta")])
def test_default_device_is_set_only_for_a_case_that_makes_tensors(step, device):
    backend = Eager(BackendName("eager", "meta"))
    backend.begin(case_of(f"v0 = {step}", a=(4,)))
    with backend.around():
        assert torch.zeros(1).device.type == device


@pytest.mark.unit
def test_autocast_follows_a_generated_case_to_its_device():
    case = case_of(around("autocast-block", ["v0 = a @ a"], results=["v0"]), a=(4, 4))
    assert 'torch.autocast("cuda", torch.bfloat16)' in case.on_device(case.code, "cuda:1")
    file = file_of('with torch.autocast("cpu"): return x')
    assert file.on_device(file.code, "cuda") == file.code


def test_result_on_another_device_than_eagers_is_wrong(pool):
    case = file_of("return x * 0", extra="reference = lambda x: x.to('meta')")
    verdict = pool.ask(Compare(case, "eager"))
    assert verdict.kinds == "values" and "it is on cpu" in verdict.detail
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"


CONVENTIONS = {
    "batch norm": lambda x: torch.native_batch_norm(
        x, None, None, x[0].float(), x[1].float(), False, 0.1, 1e-5
    ),
    "layer norm": lambda x: torch.native_layer_norm(x, [3], None, None, 1e-5),
}


@pytest.mark.unit
@pytest.mark.parametrize("name", CONVENTIONS)
def test_reference_for_a_gpu_saves_the_statistics_that_cuda_does(name):
    x = torch.arange(1.0, 7).view(2, 3).half()
    out, mean, invstd = as_on_cuda(CONVENTIONS[name])(x)
    assert torch.equal(out, CONVENTIONS[name](x)[0])
    if name == "batch norm":
        wanted = x[0].float(), (x[1].float() + 1e-5).rsqrt()
    else:
        wanted = x.float().mean(1, True), (x.float().var(1, False, True) + 1e-5).rsqrt()
    torch.testing.assert_close((mean, invstd), wanted)


@pytest.mark.unit
def test_reference_for_a_gpu_solves_least_squares_with_the_driver_of_cuda():
    a, b = torch.tensor([[1.0, 0], [0, 2], [1, 1]]), torch.ones(3, 1)
    got = as_on_cuda(torch.linalg.lstsq)(a, b)
    torch.testing.assert_close(tuple(got), tuple(torch.linalg.lstsq(a, b, driver="gels")))
    assert got.rank.numel() == 0 != torch.linalg.lstsq(a, b).rank.numel()


@pytest.mark.parametrize("backend", ["eager@cuda"])
@pytest.mark.parametrize(
    "call",
    [
        "torch.linalg.lstsq(x.t(), x.t().sin())",
        "torch.native_batch_norm(x, None, None, x[0] + 1, x[1] + 1, False, 0.1, 1e-5)",
        "torch.native_layer_norm(x.half(), [6], None, None, 1e-5)",
        "torch.conv1d(x.repeat(32, 8)[None].sin(), x.repeat(32, 64).cos().view(64, 64, 6))",
    ],
)
def test_documented_difference_of_a_gpu_is_no_alarm(verdict_of, backend, call):
    verdict = verdict_of(backend, f"return {call}", "s.view(2, 6),")
    assert verdict.severity in (None, "drift"), verdict.detail


@pytest.mark.parametrize("backend", ["cudagraph-trees@cpu", "cudagraph-trees@cuda"])
def test_no_graph_is_captured_around_cond_on_a_gpu_or_its_emulation(verdict_of, backend):
    body = "return torch.cond(x.sum() > 0, lambda t: t + {}, lambda t: t - 1, (x,))"
    verdict = verdict_of(backend, body.format(1))
    assert verdict.status == "skipped" and "control flow operator" in verdict.reason, verdict.detail
    assert (
        verdict_of(backend, body.format(2), extra="reference = lambda x: x + 1").kinds == "values"
    )
