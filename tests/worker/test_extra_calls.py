"""What is compiled once is called with many inputs, and a call that fails becomes a case."""

from dataclasses import replace

import pytest
import torch

from harness.campaign.failed_calls import FailedCalls
from harness.ir.edits.extra_calls import extra_calls
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.store.folder import new_run
from harness.store.options import Options
from harness.store.records import Entry, Record
from harness.worker.extra_calls import _gap, _widest_first
from tests.examples import case_of, drawn

CASE = case_of("v0 = (a * b).sum(0)", a=(9, 5), b=(9, 5))


def failures(pool, case, backend):
    verdict = pool.ask(Compare(case, backend, extra_calls=True))
    assert verdict.status == "match"
    return verdict, [extra_calls(case)[at] for at in verdict.failed_calls]


@pytest.mark.parametrize("settings", [{}, {"dynamic": True}])
def test_one_compilation_of_inductor_passes_twenty_calls(pool, settings):
    verdict, failed = failures(pool, replace(CASE, **settings), "inductor")
    assert (verdict.compilations, verdict.calls >= 20, failed) == (1, True, [])


@pytest.mark.parametrize(
    ("fault", "change", "kind"),
    [
        ("wrong_on_nan", "values", "values"),
        ("ignores_offset", "offsets", "values"),
        ("dies_at_an_offset", "offsets", "crash"),
    ],
)
def test_fault_that_only_an_extra_call_meets_shows_in_a_case_of_its_own(pool, fault, change, kind):
    backend = f"tests.planted:{fault}"
    _, [extra] = failures(pool, CASE, backend)
    assert (extra.change, pool.ask(Compare(extra.as_case(), backend)).kinds) == (change, kind)


@pytest.mark.parametrize(
    ("fault", "step", "fill"),
    [
        ("naive_softplus", "torch.nn.functional.softplus(a)", "wide"),
        ("naive_sinc", "a.sinc()", "whole"),
    ],
)
def test_formula_that_fails_only_far_from_one_or_at_zero_is_caught(pool, fault, step, fill):
    case = replace(case_of(f"v0 = {step}", a=(9, 5)), gradient="dense")
    _, [extra] = failures(pool, case, f"tests.planted:{fault}")
    assert extra.call.storages[0].fill == fill
    assert failures(pool, case, "decompositions")[1] == []


@pytest.mark.unit
def test_error_in_a_small_element_is_judged_as_early_as_one_in_a_large():
    right = torch.tensor([1.0, 1e-9])
    errors = [[2e-7, 0]] * 9 + [[0, 1e-9], [0.5, 0]]
    gaps = {at: _gap(right, right + torch.tensor(error)) for at, error in enumerate(errors)}
    assert _gap(right, right.clone()) is None and set(_widest_first(gaps)[:2]) == {9, 10}


def test_extra_call_that_is_wrong_only_in_tiny_elements_fails(pool):
    _, [extra] = failures(pool, case_of("v0 = a * 1e-4", a=(9, 5)), "tests.planted:flushes_small")
    assert extra.call.storages[0].fill == "wide"


def test_calls_that_the_guards_refuse_are_not_counted(pool):
    case = replace(case_of("v0 = a.view(45) + 1", a=(9, 5)), dynamic=True)
    verdict, _ = failures(pool, case, "tests.planted:honest")
    assert verdict.compilations == 1 and 1 < verdict.calls < len(extra_calls(case)) / 2


@pytest.mark.unit
def test_extra_calls_differ_and_keep_a_modules_members():
    for case in map(drawn, range(40)):
        extras = extra_calls(case)
        assert len({extra.call for extra in extras}) > 0.9 * len(extras) or not extras
        for extra in extras:
            old, new = case.calls[extra.of], extra.as_case().calls[-1]
            members = [
                [(v.layout, c.storages[v.storage]) for v in c.views if v.role != "argument"]
                for c in (old, new)
            ]
            assert members[0] == members[1]


@pytest.mark.unit
def test_a_pools_random_samples_never_hold_nan_but_a_reductions_input_may():
    def fills(step):
        extras = extra_calls(case_of(f"v0 = {step}", a=(1, 1, 6, 6), b=(1, 1, 2)))
        return {storage.fill for extra in extras for storage in extra.call.storages}

    pooled = "torch.nn.functional.fractional_max_pool2d(a, 2, output_size=3, _random_samples=b)"
    assert "special" in fills("a.sum(0)") - fills(pooled)


@pytest.mark.unit
def test_one_kind_of_failed_call_cannot_flood_a_run_that_has_failed():
    run, diff = new_run(Options()), Diff(Kind.VALUES, "output", "1", "2")
    run.apply(Record(entry=Entry(CASE)))
    run.apply(Record(verdict=Verdict(CASE.id, "", "dynamo", Status.DIVERGED, (diff,))))
    for record in run.group_unassigned():
        run.apply(record)
    failed, changes = FailedCalls(run), [extra.change for extra in extra_calls(CASE)]
    for change in ["sharing"] * 100 + ["offsets"]:
        at = changes.index(change)
        failed.note(Verdict(CASE.id, "", "inductor", Status.MATCH, failed_calls=(at,)))
    assert [entry.extra_call for entry, _ in failed.waiting()] == ["sharing"] * 12 + ["offsets"]
