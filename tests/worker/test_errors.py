"""An error is a match only if eager raises for the same reason, and a skip only if it is declared."""

import pytest

from harness.protocol.requests import Compare
from tests.examples import file_of
from tests.worker.oracle.conftest import in_process


@pytest.mark.unit
@pytest.mark.parametrize(
    ("candidate", "status"), [("x.view(7)", "match"), ("{}['kernel']", "skipped")]
)
def test_both_sides_must_raise_for_one_reason(candidate, status):
    case = file_of(f"return {candidate}", "s,", "reference = lambda x: x.view(5)\nRAISES = True")
    verdict = in_process(case)
    assert verdict.status == status and "both raise" in verdict.detail


def test_fake_tensors_may_word_eagers_error_otherwise(pool):
    assert (
        pool.ask(Compare(file_of("return x + x[1:]", "s,", "RAISES = True"), "dynamo")).status
        == "match"
    )


@pytest.mark.unit
def test_type_error_of_ours_is_neither_sides(monkeypatch):
    monkeypatch.setattr("harness.worker.oracle.calls.snapshots.layout_of", None)
    with pytest.raises(TypeError):
        in_process(file_of("return x", "s,", "reference = fn"))


@pytest.mark.unit
def test_value_error_of_ours_is_neither_sides(monkeypatch):
    monkeypatch.setattr("harness.worker.oracle.calls.caller.Caller._input_labels", lambda *_: [])
    with pytest.raises(ValueError, match="zip"):
        in_process(file_of("return x", "s,", "reference = fn"))


@pytest.mark.unit
def test_index_error_of_a_built_in_function_is_its_own():
    assert in_process(file_of("pass", "s, 3", "fn = reference = torch.squeeze")).reference_raised


@pytest.mark.unit
def test_type_error_of_the_case_is_its_own():
    assert in_process(file_of("return x", "s, s, s", "reference = fn")).reference_raised


def test_not_implemented_error_inside_a_compiler_is_a_failure(pool):
    unfinished = """
import unittest.mock
def CONTEXT():
    target = "torch._functorch.aot_autograd.create_aot_state"
    return unittest.mock.patch(target, side_effect=NotImplementedError("a missing case"))
"""
    assert (
        pool.ask(Compare(file_of("return x + 1", "s,", unfinished), "aot_eager")).kinds == "error"
    )
