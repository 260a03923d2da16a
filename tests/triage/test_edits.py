import pytest

from harness.generate.cases import generate_case
from harness.triage.features import FEATURES, STRIDE_TRAITS

CASES = [generate_case(2, index) for index in range(300)]


@pytest.mark.parametrize(
    "name", ["shared", "empty", "0-dim", "expanded", "permuted", "stepped", "offset", "half"]
)
def test_cure_removes_its_trait(name):
    feature = FEATURES[name]
    having = [case for case in CASES if feature.is_in(case)]
    assert having
    assert not [case.id for case in having if feature.is_in(feature.remove(case))]


def test_cure_for_an_offset_leaves_the_strides_for_other_bugs_to_show_in():
    for case in CASES:
        cured = FEATURES["offset"].remove(case)
        assert set(STRIDE_TRAITS) & set(cured.traits) == set(STRIDE_TRAITS) & set(case.traits)
