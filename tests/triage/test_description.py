import pytest

from harness.protocol.verdict import Kind
from harness.store.finding import Signature
from harness.triage.description import describe
from tests.examples import case_of

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("steps", "ops", "sentence"),
    [
        (
            ["a[0] = 1.5", "v0 = a.roll(1, 0)", "a.add_(v0)"],
            ("roll", "setitem", "write"),
            "`a[0] = 1.5`, then `a.roll(1, 0)`, then a write to `a`",
        ),
        (
            ["v0 = a.unfold(0, 2, 2)", "v0.add_(1)"],
            ("unfold", "write"),
            "`v0 = a.unfold(0, 2, 2)`, then a write to `v0`",
        ),
        (
            ["v0 = a.t()", "v0.add_(1)"],
            ("view", "write"),
            "a view `v0` of `a`, then a write to `v0`",
        ),
        (
            ["v1 = a * 2", "v0 = v1.flip(0)"],
            ("flip",),
            "an intermediate `v1`, then `v1.flip(0)`",
        ),
        (["v1 = a * 2", "v0 = a.flip(0)"], ("flip",), "`a.flip(0)`"),
    ],
)
def test_a_description_introduces_the_variables_that_it_names(steps, ops, sentence):
    case = case_of(*steps, a=(4,))
    assert describe(Signature(2, "inductor", Kind.VALUES, ops), case) == sentence
