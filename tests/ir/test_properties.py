import itertools
from dataclasses import replace

import pytest

from harness.generate.helper_cases import helper_case
from harness.ir.edits.extra_calls import extra_calls
from harness.ir.edits.inputs import with_views
from harness.ir.properties.traits import STRIDE_TRAITS, TRAITS
from harness.ir.tensors.layout import Layout
from tests.examples import NESTED, case_of, drawn

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def cases():
    usual = [*map(drawn, range(600)), *(helper_case(0, index) for index in range(200))]
    varied = [extra.as_case() for case in usual[:5] for extra in extra_calls(case)[-2:]]
    return [*usual, *varied, NESTED, with_views(usual[0], lambda view: replace(view, lazy="zero"))]


@pytest.mark.parametrize("name", TRAITS)
def test_removing_a_trait_removes_it(cases, name):
    trait = TRAITS[name]
    having = [*itertools.islice(filter(trait.is_in, cases), 100)]
    assert having
    assert not [case.id for case in having if trait.is_in(trait.without(case))]


def test_removing_an_offset_leaves_the_strides_for_other_bugs_to_show_in(cases):
    for case in cases:
        plainer = TRAITS["offset"].without(case)
        assert set(STRIDE_TRAITS) & set(plainer.traits) == set(STRIDE_TRAITS) & set(case.traits)


def test_symbol_becomes_the_size_that_the_call_binds():
    assert "    v3 = v2.view(4, -1)" in TRAITS["symbolic-size"].without(NESTED).program.lines


def test_edit_that_would_go_beyond_the_limits_changes_nothing():
    case = case_of("v0 = a.sin()", a=Layout((1024, 1024), (1, 1), 5))
    assert TRAITS["overlapping"].without(case) == case
