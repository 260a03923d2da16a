"""Random draws have eager's distribution, are independent, and keep their value through a call."""

import pytest

SIGNED = "torch.arange(2048.0).sin().view(32, 64),"
SHARED = """
from torch.utils.checkpoint import checkpoint
F = torch.nn.functional
def other(f):
    torch.manual_seed(99)
    return f()
def twice(f):
    return other(f), other(f)
"""


@pytest.mark.parametrize(
    ("reference", "wrong", "why"),
    [
        ("F.dropout(x, 0.5)", "x * 2", "distribution"),
        ("F.dropout(x, 0.5)", "x * 2 * (torch.rand_like(x) < 0.7)", "distribution"),
        ("F.dropout(x, 0.1)", "x * F.dropout(torch.ones(64), 0.1)", "independent"),
        ("torch.randn(128)", "torch.zeros(128)", "distribution"),
        ("(x + torch.randn_like(x)).cos()", "(x + torch.randn_like(x) / 4).cos()", "distribution"),
        ("torch.rand(2048)", "torch.rand(2048).square()", "distribution"),
        ("torch.rand(2048)", "torch.rand(2048).sort()[0]", "independent"),
        ("(torch.rand(256), torch.rand(256))", "twice(lambda: torch.rand(256))", "independent"),
        ("torch.randint(10, (2048,))", "torch.randint(8, (2048,))", "distribution"),
        ("F.dropout(x, 0.5) @ x.t()", "x @ x.t() * 0", "one end"),
        ("F.dropout(x.abs(), 0.5).sum()", "x.abs().sum() * 2", "one end"),
        ("other(lambda: F.dropout(x, 0.5)) @ x.t()", "x @ x.t() * 0", "one end"),
        ("torch.randperm(512)", "torch.arange(512)", "independent"),
        ("torch.ones(512).cauchy_()", "torch.randn(512) / 4", "distribution"),
    ],
)
def test_other_draws_pass_and_uneven_ones_do_not(judged, reference, wrong, why):
    assert judged(reference, f"other(lambda: {reference})", SIGNED, SHARED).status == "match"
    verdict = judged(reference, wrong, SIGNED, SHARED)
    assert verdict.kinds == "values" and why in verdict.detail, verdict.detail


@pytest.mark.parametrize(
    "drawn",
    [
        "F.dropout1d(x, 0.5)",
        "F.dropout(x, 0.9)[0, 1:4].sum() * torch.rand(())",  # most often, it is as if all were dropped
        "torch.nn.init.trunc_normal_(torch.empty(40))",  # it draws until all lie near 0
        "torch.rand(1) > torch.linspace(0, 1, 2048)",
        "x.bfloat16() + torch.randn_like(x).bfloat16() / 50",
    ],
)
def test_unusual_use_of_draws_raises_no_alarm(judged, drawn):
    assert judged(drawn, f"other(lambda: {drawn})", SIGNED, SHARED).status == "match"


def test_case_may_draw_the_same_numbers_twice(judged):
    again = "(torch.manual_seed(5), torch.rand(256), torch.manual_seed(5), torch.rand(256))[1::2]"
    assert judged(again, "twice(lambda: torch.rand(256))", extra=SHARED).status == "match"


@pytest.mark.parametrize(
    "layer",
    [
        "F.dropout(x, 0.5)",
        "F.dropout(x @ x.t().detach(), 0.5)",
        "checkpoint(F.dropout, x, 0.5, use_reentrant=False)",
        "x * torch.rand_like(x)",
    ],
)
def test_gradient_goes_through_the_draws_that_the_result_did(here, layer):
    extra = f"{SHARED}\nBACKWARD = True\nreference = lambda x: {layer}"
    inputs = "torch.arange(1.0, 41).view(8, 5).requires_grad_(),"
    honest = f"return other(lambda: {layer})"
    redrawn = f"a, b = other(lambda: ({layer}, {layer}))\nreturn a.detach() + (b - b.detach())"
    assert here("eager", honest, inputs, extra).status == "match"
    assert here("eager", redrawn, inputs, extra).kinds == "grad"


@pytest.mark.parametrize(("options", "kinds"), [({}, ""), ({"fallback_random": True}, "values")])
def test_fallback_random_is_held_to_eagers_numbers(verdict_of, options, kinds):
    extra = f"COMPILE = {{'options': {options}}}\nreference = lambda x: x + torch.rand(12).flip(0)"
    assert verdict_of("inductor", "return x + torch.rand(12)", "s,", extra).kinds == kinds
