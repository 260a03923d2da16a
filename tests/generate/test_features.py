import collections

import pytest

from harness.codec import decode, encode
from harness.generate.cases import drawn_features, generate_case
from harness.generate.selection import picked
from harness.generate.swarm import DRAWN
from harness.ir.case import GeneratedCase
from harness.ir.filter import Filter
from harness.ir.programs.node import Symbol
from harness.ir.properties.registry import FEATURES, features_in
from tests.examples import drawn
from tests.planted_features import TRIGGERS

pytestmark = pytest.mark.unit
COUNT = 1000


@pytest.fixture(scope="module")
def cases():
    return [drawn(index) for index in range(COUNT)]


def test_every_feature_is_drawn_and_meets_an_odd_layout_sharing_and_a_write(cases):
    met = collections.defaultdict(collections.Counter)
    for case in cases:
        odd = ["odd"] * bool({"stepped", "padded", "permuted"} & {*case.traits})
        others = ["shared"] * ("shared" in case.traits)
        others += ["write"] * any(step.writes for step in case.program.steps)
        for name in features_in(case):
            met[name].update(["any", *odd, *others])
    assert [name for name in DRAWN if met[name]["any"] < 5 or not met[name]["odd"]] == []
    assert [name for name in DRAWN if not (met[name]["shared"] or met[name]["write"])] == []


def test_case_nearly_always_has_the_features_that_it_drew(cases):
    aims = [(name, case) for at, case in enumerate(cases) for name in drawn_features(0, at)]
    assert sum(FEATURES[name].is_in(case) for name, case in aims) > 0.9 * len(aims)


def test_most_cases_stay_small(cases):
    small = [c for c in cases if len(c.ops) <= 6 and max(c.calls[0].sizes) < 10**4]
    assert len(small) > 0.7 * COUNT


def test_every_drawn_feature_has_a_planted_fault():
    assert TRIGGERS.keys() >= DRAWN


def test_case_with_features_survives_being_stored(cases):
    for case in cases[:200]:
        again = decode(GeneratedCase, encode(case))
        assert (again, again.id, again.code) == (case, case.id, case.code)


def test_size_that_changes_between_calls_is_read_from_an_input():
    _, case = next(picked(Filter.parse(traits=("symbolic-size", "size-change")), 0))
    symbol = next(t for step in case.program.steps for t in step.terms() if isinstance(t, Symbol))
    at = case.program.inputs.index(symbol.of)
    assert len({call.views[at].layout.shape[symbol.dim] for call in case.calls}) > 1


def test_filter_asks_for_every_feature_and_one_layout():
    wanted = Filter.parse(traits=["hook", "Graph_Break", "stepped", "padded"])
    index, case = next(picked(wanted, 0))
    assert case == generate_case(0, index)
    assert {"hook", "graph-break"} <= {*features_in(case)}
    assert {"stepped", "padded"} & {*case.traits}
