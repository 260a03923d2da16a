"""On any layout and type, the same answer matches, and one spoiled element is found."""

from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harness.generate.cases import generate_case
from harness.generate.helper_cases import helper_case
from harness.ir.case import FileCase
from tests.worker.oracle.conftest import in_process

SEEDS = st.integers(0, 10**6)
SPOILED = """
def reference(a):
    return a.clone(memory_format=torch.contiguous_format)
def fn(a):
    result = reference(a).detach()
    flat, at = result.view(-1), {at} % a.numel()
    flat[at] = ~flat[at] if a.dtype == torch.bool else flat[at] + 1
    return result.requires_grad_(a.requires_grad)
"""
STRAY = """
reference = lambda a: 0
def fn(a):
    flat = a.new_empty(0).set_(a.untyped_storage())
    flat[{at}] = ~flat[{at}] if a.dtype == torch.bool else flat[{at}] + 1
    return 0
"""


@settings(max_examples=40)
@given(SEEDS)
def test_eager_never_diverges_from_itself(index):
    """Eager compiles a higher-order op, so this is no unit test."""
    case = generate_case(4, index)
    is_apart = case.is_module and "before_call" not in case.code  # which sets up `fn` alone
    twin = "reference = Model()" if is_apart else "reference = fn"
    assert in_process(FileCase("case", f"{case.code}\n{twin}")).diffs == ()


@pytest.mark.unit
@settings(max_examples=40)
@given(SEEDS, SEEDS)
def test_one_spoiled_element_of_a_copy_is_wrong(index, at):
    case = helper_case(4, index)
    assume(case.placed[0][0].layout.numel)
    verdict = in_process(FileCase("case", case.code + SPOILED.format(at=at)))
    assert verdict.kinds == "values" and verdict.worst.note.startswith("1 of ")


@pytest.mark.unit
@settings(max_examples=40)
@given(SEEDS, SEEDS)
def test_one_stray_write_is_a_mutation_inside_the_view_and_a_guard_outside(index, at):
    case = helper_case(4, index)
    case = case.with_calls(
        lambda call: replace(call, views=(replace(call.views[0], requires_grad=False),))
    )
    [[tensor]] = case.placed
    assume(tensor.storage_size)
    at %= tensor.storage_size
    verdict = in_process(FileCase("case", case.code + STRAY.format(at=at)))
    assert verdict.kinds == ("mutation" if tensor.layout.footprint() >> at & 1 else "guard")
