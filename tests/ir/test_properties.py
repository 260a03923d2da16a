from dataclasses import replace

import pytest

from harness.generate.cases import generate_case
from harness.generate.helper_cases import helper_case
from harness.ir.edits.extra_calls import extra_calls
from harness.ir.edits.inputs import with_views
from harness.ir.properties.traits import STRIDE_TRAITS, TRAITS
from tests.examples import NESTED

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def cases():
    drawn = [draw(2, index) for draw in (generate_case, helper_case) for index in range(600)]
    varied = [extra.as_case() for case in drawn[:5] for extra in extra_calls(case)[-2:]]
    return [*drawn, *varied, NESTED, with_views(drawn[0], lambda view: replace(view, lazy="zero"))]


@pytest.mark.parametrize("name", TRAITS)
def test_removing_a_trait_removes_it(cases, name):
    trait = TRAITS[name]
    having = [case for case in cases if trait.is_in(case)][:200]
    assert having
    assert not [case.id for case in having if trait.is_in(trait.without(case))]


def test_removing_an_offset_leaves_the_strides_for_other_bugs_to_show_in(cases):
    for case in cases:
        plainer = TRAITS["offset"].without(case)
        assert set(STRIDE_TRAITS) & set(plainer.traits) == set(STRIDE_TRAITS) & set(case.traits)


def test_symbol_becomes_the_size_that_the_call_binds():
    assert "    v3 = v2.view(4, -1)" in TRAITS["symbolic-size"].without(NESTED).program.lines
