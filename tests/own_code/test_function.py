"""What `harness.check` does about a failure, and about a graph break."""

import os
import sys
import types

import pytest
import torch

import harness

WRONG_FLIP = "tests.planted:wrong_flip"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x, rows):
        hidden = self.linear(x).sin()
        torch._dynamo.graph_break()
        left, right = hidden.chunk(2, -1)
        return torch.cat([left.flip(0), right], -1)[rows].mul_(2)


def test_failure_is_reduced_and_known_once_accepted(cli, tmp_path):
    given = (Model().double(), torch.randn(6, 8).double(), torch.tensor([0, 3, 2]))
    with torch.no_grad():
        with pytest.raises(AssertionError) as failure:
            harness.assert_same(*given, backends=WRONG_FLIP, out=tmp_path / "run")
        assert "def fn(a):\n    return a.flip(0)\n\na = torch.tensor([1.0, 2.0])" in str(
            failure.value
        )
        cli("accept", "run", "--known", "known.toml", expect=0)
        known = tmp_path / "known.toml"
        harness.assert_same(*given, backends=WRONG_FLIP, known=known)
        table = harness.check(*given, backends="tests.planted:values", known=known, reduce=False)
    assert list(zip(table.status, table.known, strict=True)) == [("diverged", False)]


def test_failure_that_needs_a_later_call_keeps_that_alone():
    x = torch.randn(9)
    calls = {"later_calls": [(x[:4],), (x[3:7],)], "backends": "tests.planted:flip_and_offset"}
    table = harness.check(lambda x: x.cos() + 1, x[:4], **calls)
    assert "on call 3" in table.detail[0]
    assert "storage offset" in table.script[0] and "on call" not in table.script[0]


def test_console_says_where_it_fell_back_to_eager_and_why(capsys):
    def noisy(x):
        y = x + 1
        print("hello")
        return y * 2

    harness.check(noisy, torch.ones(2), backends="dynamo")
    (line,) = capsys.readouterr().err.splitlines()
    place = f"{__file__}:{noisy.__code__.co_firstlineno + 2}"
    assert line.startswith(f"stridediff: noisy fell back to eager at {place}: ") and "print" in line


def test_workers_stay_warm_until_a_module_of_the_callers_changes(tmp_path, monkeypatch):
    log, path = tmp_path / "log", tmp_path / "edited.py"
    path.write_text("")
    monkeypatch.setitem(sys.modules, "edited", types.SimpleNamespace(__file__=str(path)))
    monkeypatch.setenv("UNSHARED", "1")  # so that no fork server outlasts its pool

    def workers():
        def fn(x):
            with open(log, "a") as file:
                file.write(f"{os.getpid()} ")
            return x + 1

        log.write_text("")
        harness.check(fn, torch.ones(3), backends="fake")
        return set(log.read_text().split())

    first = workers()
    assert len(first) == 1 and workers() == first
    os.utime(path, (0, 0))
    assert workers().isdisjoint(first)
