"""Building kernels together changes no verdict."""

import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.ir.case import GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout
from harness.protocol.preload import Preload
from harness.protocol.requests import Compare
from harness.runner import supervise
from harness.runner.pool import Pool
from harness.runner.slots import order_for
from tests.examples import file_of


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


def together(pool, cases, backend="inductor", **job):
    jobs = [Compare(each, backend, batched=True, **job) for each in cases]
    verdicts = {verdict.case_id: verdict for verdict in pool.verdicts(jobs)}
    return [verdicts[each.id] for each in cases]


def test_batch_gives_the_verdicts_of_cases_run_alone(pool):
    cases = [
        case("a.cos().sum()", dynamic=True),
        case("a * a", gradient="dense"),
        case("a + 5", lazy="neg"),  # inductor ignores the negative bit
        case("torch.nonzero(a)"),
        case("a + 1", lazy="zero"),  # it has no memory
        file_of("return x[1:] * 3"),
    ]
    assert not pool.availability("inductor").missing
    verdicts = together(pool, cases)
    assert all(verdict.batched for verdict in verdicts)
    assert [*map(outcome, verdicts)] == [outcome(pool.ask(Compare(c, "inductor"))) for c in cases]
    assert verdicts[2].kinds == "values"


def test_files_share_one_build_which_cudagraph_trees_finds_in_the_cache(monkeypatch):
    orders = []
    monkeypatch.setattr(supervise, "order_for", lambda b: orders.append(order_for(b)) or orders[-1])
    unseen = time.time() % 2**20  # or an earlier run has left the kernels in the cache
    cases = [file_of(f"return x * {unseen + number}") for number in (2, 3, 4)]
    with Pool(1) as pool:
        for backend in ("inductor", "cudagraph-trees"):
            verdicts = together(pool, cases, backend)
            assert [(v.status, v.batched) for v in verdicts] == [("match", True)] * 3
            [order] = [order for order in orders if order.kernels]
            links = [Path(order.folder, kernel.name) for kernel in order.kernels]
            assert (len(links), len({link.resolve(strict=True) for link in links})) == (3, 1)


def test_crash_of_one_case_costs_its_neighbours_nothing(monkeypatch):
    monkeypatch.setenv("FAULT", "crash")
    with Pool(1) as pool:
        cases = [case(line) for line in ("a + 1", "a.sin()", "a * 3")]
        verdicts = together(pool, cases, "tests.planted:on_inductor")
    assert [(v.status, v.kinds) for v in verdicts] == [
        ("match", ""),
        ("diverged", "crash"),
        ("match", ""),
    ]


@pytest.mark.parametrize(("fault", "status"), [("once", "flaky"), ("values", "diverged")])
def test_divergence_in_a_batch_is_run_again_alone(fault, status, cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.triage.intermittent.RERUNS", 2)
    (tmp_path / "a.py").write_text(file_of("return x.sin()").source)
    env = {"FAULT": fault, "PLANTED_MARKER": str(tmp_path / "marker")}
    options = ["-b", "tests.planted:on_inductor", "--no-triage", "--out", "r"]
    cli("run", "a.py", *options, env=env, expect=1)
    [row] = table("r/results.csv")
    assert (row["status"], row["batched"]) == (status, "true")
    assert ("0 of 2 with batching" in row["detail"]) == (status == "flaky")


def test_kernel_that_does_not_compile_runs_alone_and_leaves_the_others_their_library(pool):
    spoil = "from torch._inductor.codegen.cpp import CppOverrides as C, CppVecOverrides as V\n"
    spoil += "C.tan = V.tan = staticmethod(lambda x: 'nonsense')"
    bad, good = together(pool, [file_of("return x.tan()", extra=spoil), file_of("return x * 17")])
    assert (good.status, good.batched, bad.batched) == ("match", True, False)
    assert "C++ compile error" in bad.detail


@pytest.mark.unit
@given(st.lists(st.integers(-70, 70), min_size=4, max_size=4), st.sampled_from([1, 2]))
@settings(max_examples=40)
def test_shortcut_for_an_index_gives_what_sympy_does(numbers, power):
    import sympy

    from harness.worker.backends.compiler.shortcuts import simplify

    x, y, z = sympy.symbols("x y z", integer=True, nonnegative=True)
    index = sum(n * term for n, term in zip(numbers, (1, x, x ** (power - 1) * y, z), strict=True))
    assert sympy.srepr(simplify(index)) == sympy.srepr(sympy.simplify(index))


def test_release_that_cannot_import_the_batch_builder_runs_each_case_alone(monkeypatch, tmp_path):
    blocked = "import sys; sys.modules['harness.worker.backends.compiler.kernels'] = None"
    (tmp_path / "blocked.py").write_text(blocked)
    monkeypatch.chdir(tmp_path)
    with Pool(1, preload=Preload(imports=("blocked",))) as pool:
        verdict = pool.ask(Compare(case("a.sin()"), "inductor", batched=True))
    assert (verdict.status, verdict.batched) == ("match", False), verdict.detail
