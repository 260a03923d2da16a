import pytest

ODD = "s[1:7].view(2, 3).t(),"
# Reads its operand's memory in order, as a kernel that forgets about strides does.
CARELESS = """
@torch.library.custom_op("planted::careless", mutates_args=())
def careless(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided(x.shape, torch.empty(x.shape).stride()).clone()
careless.register_fake(torch.empty_like)
"""


def test_contiguous_finds_a_kernel_that_ignores_strides(verdict_of):
    assert verdict_of("contiguous", "return careless(x)", ODD, CARELESS).kinds == "values"


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_contiguous_keeps_the_gradient_of_an_input_that_is_returned(verdict_of, mode):
    extra = f"{CARELESS}\nBACKWARD = True\nCONTEXT = torch.{mode}"
    inputs = "s[1:7].view(2, 3).t().requires_grad_(),"
    assert verdict_of("contiguous", "return x", inputs, extra).status == "match"
    assert verdict_of("contiguous", "return x, careless(x)", inputs, extra).kinds == "values"


def test_contiguous_leaves_the_flag_that_a_view_takes_from_its_base(verdict_of):
    extra = f"{CARELESS}\nBACKWARD = True\nCONTEXT = torch.no_grad"
    inputs = "s[1:7].view(2, 3).t().requires_grad_(),"
    assert verdict_of("contiguous", "return x[:]", inputs, extra).status == "match"
    assert verdict_of("contiguous", "return careless(x[:])", inputs, extra).kinds == "values"
    body = "with torch.no_grad():\n    v = x[:]\nreturn v + 1, x * 2"
    assert verdict_of("contiguous", body, inputs, "BACKWARD = True").status == "match"
    body = "y = x * careless(x.detach())\nreturn y - y.detach()"
    assert verdict_of("contiguous", body, inputs, f"{CARELESS}\nBACKWARD = True").kinds == "grad"


def test_contiguous_lets_a_zero_tensor_absorb_an_infinity(verdict_of):
    inputs = "torch._efficientzerotensor(3, 2), s[:6].view(2, 3).t()"
    assert verdict_of("contiguous", "return x * (y / 0)", inputs).status == "skipped"
    assert verdict_of("contiguous", "return x / (y * 0)", inputs).status == "skipped"
    for body in ("x + careless(y)", "x * y, careless(y)", "x + y / 0, careless(y)"):
        assert verdict_of("contiguous", f"return {body}", inputs, CARELESS).kinds == "values"


def test_contiguous_judges_an_op_that_declares_a_write_and_leaves_the_values(verdict_of):
    body = (
        "return torch._native_batch_norm_legit(careless(x), None, None, *y.split(2), False, 0, 0.1)"
    )
    verdict = verdict_of("contiguous", body, f"{ODD} torch.arange(1.0, 5) / 3", CARELESS)
    assert verdict.kinds == "values", verdict.detail


def test_fake_finds_a_meta_function_with_the_wrong_strides(verdict_of):
    assert verdict_of("fake", "return careless(x)", ODD, CARELESS).kinds == "contract"


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("return x.reshape(-1).add_(1)", ODD),
        ("return x.as_strided((2,), (1,))", ODD),
        ("return x.view(-1)", ODD),
        ("return x.add_(1) + y", "s[:3], s[1:4]"),
        ("return x + 1", "s,"),
    ],
)
def test_contiguous_skips_what_layout_may_change(verdict_of, body, inputs):
    verdict = verdict_of("contiguous", body, inputs)
    assert (verdict.status, bool(verdict.reason)) == ("skipped", True)


def test_fake_skips_what_depends_on_values(verdict_of):
    assert "declared unsupported" in verdict_of("fake", "return x.nonzero()", ODD).reason


def test_fake_keeps_a_returned_member_aliased_with_its_view(verdict_of):
    assert verdict_of("fake", "return W, W[1:], x + 1", extra="W = torch.ones(3)").status == "match"


def test_functionalize_is_not_held_to_repointing_an_input(verdict_of):
    assert not verdict_of("functionalize", "x.set_(y)", "torch.ones(2), torch.zeros(2)").diffs


def test_returned_members_of_a_module_stay_apart(verdict_of):
    module = """
class Members(torch.nn.ParameterList):
    def forward(self, x):
        return x + 1, *self
    __call__ = forward
fn = Members([torch.ones(1) for _ in range(20)])
"""
    verdict = verdict_of("fake", "pass", extra=module)
    assert verdict.status == "match", verdict.detail


def test_an_error_that_mentions_a_layout_is_no_refusal(verdict_of):
    strict = CARELESS.replace(
        "    return x.as", "    assert x.is_contiguous(), 'not contiguous'\n    return x.as"
    )
    assert verdict_of("contiguous", "return careless(x)", ODD, strict).kinds == "error"


@pytest.mark.parametrize(
    "call",
    [
        "torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))",
        "torch.func.grad(lambda v: v.sin().sum())(x)",
    ],
)
def test_contiguous_runs_what_eager_traces(verdict_of, call):
    verdict = verdict_of("contiguous", f"return {call}", ODD)
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.detail
