import functools
from collections import Counter

import pytest
import torch

from harness.ir.programs.parser import parse_step
from harness.ops import registry
from harness.ops.op import Tag

pytestmark = pytest.mark.unit


def test_every_sample_is_a_typed_call_of_its_own_op():
    assert len(registry.catalogue()) >= 500
    for label in registry.catalogue():
        for sample in registry.samples_of(label):
            assert parse_step(sample.call.format(*"abcdef")).op.label == label
            assert not sample.in_place or parse_step(sample.in_place.format(*"abcdef")).writes == (
                "a",
            )


def test_a_spelling_and_a_label_each_name_one_op():
    ops = [op for op in registry.ops().values() if op.spellings]
    assert max(Counter(s for op in ops for s in op.spellings).values()) == 1
    assert max(Counter(op.label for op in ops).values()) == 1


def test_facts_are_about_ops_that_exist():
    """A misspelt name would drop its fact without a word."""

    def exists(name):
        return hasattr(torch.ops.aten, name) or hasattr(torch.Tensor, name)

    told = (op for op in registry.ops().values() if not op.spellings)
    assert [op.name for op in told if not exists(op.name.removeprefix("aten::"))] == []
    for spelling in (s for s in registry.spellings() if s.startswith("torch._foreach")):
        assert callable(functools.reduce(getattr, spelling.split(".")[1:], torch))


def test_facts_go_by_qualified_name():
    assert Tag.UNINITIALISED in registry.op_named("aten::empty").tags
    assert registry.op_named("mylib::empty").tags == ()
