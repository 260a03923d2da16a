"""Building kernels together changes no verdict."""

import pytest

from harness.generate.cases import generate_case
from harness.ir.case import GeneratedCase
from harness.ir.inputs import Call, Storage, View
from harness.ir.layout import Layout
from harness.ir.program import Program
from harness.protocol.messages import Job
from harness.runner.pool import Pool


def case(line, lazy="", **settings):
    calls = tuple(
        Call(
            (Storage("float32", 40, seed=seed),),
            (View(0, Layout((9,), (step,), 1), "gradient" in settings, lazy),),
        )
        for seed, step in ((0, 2), (1, 3))
    )
    return GeneratedCase(Program.parse(("a",), (f"v0 = {line}",), ("v0",)), calls, **settings)


def outcome(verdict):
    return verdict.status, verdict.kinds, verdict.notes


def test_batch_gives_the_verdicts_of_cases_run_alone(pool):
    cases = [
        case("a.cos().sum()", dynamic=True),
        case("a * a", gradient="dense"),
        case("a + 5", lazy="neg"),  # inductor ignores the negative bit
        case("torch.nonzero(a)"),
        case("a[1:]"),
        *(generate_case(7, index) for index in (2, 4)),
    ]
    jobs = [Job(each, "inductor") for each in cases]
    together = pool.verdicts(jobs)
    assert all(verdict.batched for verdict in together)
    assert [*map(outcome, together)] == [outcome(pool.execute(job)) for job in jobs]
    assert together[2].kinds == "values"


def test_case_with_no_memory_leaves_the_batch_before_it_can_crash_it(pool):
    jobs = [Job(case("a + 1", lazy), "inductor") for lazy in ("", "zero")]
    assert pool.screen(jobs).keys() == {jobs[0].case.id}


@pytest.mark.parametrize(("fault", "kinds"), [("crash", "crash"), ("once", "values")])
def test_fault_of_one_case_costs_its_neighbours_nothing(fault, kinds, monkeypatch, tmp_path):
    monkeypatch.setenv("FAULT", fault)
    monkeypatch.setenv("PLANTED_MARKER", str(tmp_path / "marker"))
    jobs = [Job(case(line), "tests.planted:on_inductor") for line in ("a + 1", "a.sin()", "a * 3")]
    with Pool(1) as pool:
        first, faulty, last = pool.verdicts(jobs)
    assert (first.status, first.batched, last.status, last.batched) == ("match", True) * 2
    assert (faulty.status, faulty.kinds) == ("flaky" if fault == "once" else "diverged", kinds)


def test_kernel_that_does_not_compile_leaves_the_others_their_library(verdict_of):
    body = """
from harness.backends.kernels import UnbatchableError, deferred_kernels
from torch._inductor.async_compile import AsyncCompile
with deferred_kernels(lambda: None):
    good, bad = (
        AsyncCompile().cpp_pybinding(["float*", "const float"], 'extern "C" void kernel(float* x, const float y) { %s; }' % line)
        for line in ("x[0] = y", "nonsense")
    )
    good(x, 2.5)
    try:
        bad(x, 1.0)
    except UnbatchableError:
        return x[0]
"""
    verdict = verdict_of(
        "eager", body.strip(), extra="def reference(x):\n    x[0] = 2.5\n    return x[0]"
    )
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.detail
