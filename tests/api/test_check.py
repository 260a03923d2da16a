import subprocess
import sys
import threading

import pytest
import torch

import harness

OFFSET = "tests.planted:ignores_offset"


def test_closure_with_nested_and_keyword_arguments_gives_a_table():
    scale = torch.tensor(3.0)

    def fn(pair, *, shift):
        return {"sum": pair[0] * scale + pair[1]["b"] + shift}

    pair = (torch.arange(4.0), {"b": torch.arange(8.0)[::2]})
    table = harness.check(fn, pair, kwargs={"shift": 2}, backends=["aot_eager", OFFSET], layouts=4)
    statuses = table.groupby("backend").status.agg(set)
    assert (len(table), statuses["aot_eager"], statuses[OFFSET]) == (
        10,
        {"match"},
        {"match", "diverged"},
    )


def test_layouts_and_aliases_reach_the_worker():
    def fn(x, y):
        assert (x.stride(), y.storage_offset(), x._base is y._base) == ((1, 3), 2, True)
        return x.add_(1), y * 2

    base = torch.arange(6.0)
    harness.assert_same(fn, base.view(2, 3).t(), base[2:], backends="dynamo")
    assert base.tolist() == [0, 1, 2, 3, 4, 5]


def test_module_is_checked_backward_and_the_callers_state_is_left_alone():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    x = torch.randn(3, 4).t()
    before = (torch.get_rng_state(), model[1].running_mean.clone(), torch.get_num_threads())
    harness.assert_same(model, x, backends="aot_eager", backward=True)
    with pytest.raises(AssertionError, match=r"grad of fn\.0\.weight"):
        harness.assert_same(model, x, backends="tests.planted:grad", backward=True)
    torch.testing.assert_close(
        (torch.get_rng_state(), model[1].running_mean, torch.get_num_threads()), before
    )
    assert model[0].weight.grad is None


def test_backend_that_executes_nothing_does_not_pass():
    with pytest.raises(AssertionError, match=r"could not test.*captured no graph"):
        harness.assert_same(lambda: 3, backends="aot_eager")


def test_mistake_in_the_call_is_no_match():
    with pytest.raises(harness.StridediffError, match="eager raises TypeError"):
        harness.check(lambda x, y: x + y, torch.ones(2), backends="aot_eager")


def test_closure_that_cannot_be_pickled_is_checked_too():
    lock = threading.Lock()

    def fn(x):
        return x * (2 if lock else 3)

    table = harness.check(fn, torch.arange(4.0)[1:], backends=["aot_eager", OFFSET])
    assert list(table.status) == ["match", "diverged"]


def test_fixture_keeps_the_values_and_changes_the_layout(odd_layout):
    x = torch.arange(120.0).view(2, 3, 4, 5).requires_grad_()
    y = odd_layout(x)
    assert torch.equal(x, y) and y.is_leaf and y.requires_grad
    assert (y.is_contiguous() and not y.storage_offset()) == (odd_layout.name == "contiguous")
    assert [odd_layout(z).shape for z in (torch.ones(()), torch.ones(0, 2))] == [(), (0, 2)]


NOTEBOOK = """
import torch, harness
import torch.nn.functional as F
SCALE = 3
def double(x):
    return torch.add(x, x) * SCALE
class Net(torch.nn.Module):
    def forward(self, x, shift=0):
        return F.relu(double(x)) + shift
for fn, kwargs in ((Net(), None), (Net(), {"shift": 1}), (lambda x: double(x), None)):
    print(*harness.check(fn, torch.arange(4.0)[::2], kwargs=kwargs, backends="aot_eager").iloc[0][["status", "detail"]])
"""


def test_code_that_lives_only_in_main_keeps_its_globals():
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True)
    assert done.stdout.split() == ["match"] * 3, done.stdout + done.stderr


def test_backend_may_be_given_as_a_callable():
    from tests.planted import wrong_flip

    assert list(
        harness.check(lambda x: x.flip(0), torch.arange(3.0), backends=wrong_flip).kinds
    ) == ["values"]
    with pytest.raises(harness.StridediffError, match="importable"):
        harness.check(torch.neg, torch.ones(1), backends=lambda graph, inputs: graph)
