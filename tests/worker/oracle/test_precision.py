"""What eager leaves open is no divergence, and what it defines still is. `reference` plays eager."""

import pytest
import torch

from tests.examples import file_of
from tests.worker.oracle.conftest import in_process

pytestmark = pytest.mark.unit

LONG = "(torch.arange(50000.0) * 0.37).sin() * 100,"
HALF = "(torch.arange(64.0) * 0.37).sin().bfloat16(),"
TIES = "torch.tensor([3.0, 1, 3, 2]),"


@pytest.mark.parametrize(
    ("reference", "candidate", "inputs", "left_out"),
    [
        ("x.sum()", "x.flip(0).cumsum(0)[-1].clone()", LONG, ""),
        ("(x * 3 + x).tanh() - x", "((x.float() * 4).tanh() - x.float()).bfloat16()", HALF, ""),
        ("3**x", "3 ** (x % 64)", "torch.tensor([2, 70]),", "cannot hold"),
        ("(x / 10 * 10).floor()", "(x - 1e-6).floor()", TIES, "magnifies"),
        ("x.tan()", "(x * (1 + 1.2e-7)).tan()", "torch.tensor([11]),", ""),
        ("x * 0 / 0", "x * float('nan')", TIES, ""),
    ],
)
def test_another_right_answer_matches(judged, reference, candidate, inputs, left_out):
    verdict = judged(reference, candidate, inputs)
    assert verdict.status == "match", verdict.detail
    assert left_out in verdict.detail if left_out else verdict.notes == ()


@pytest.mark.parametrize(("error", "kinds"), [(0, ""), (0.25, "values")])
@pytest.mark.parametrize(
    "scaled",
    [
        "torch.add(y, x, alpha=3.125)",
        "y.clone().sub_(x, alpha=-3.125)",
        "torch.rsub(x, y, alpha=-3.125)",
        "torch._foreach_add([y], [x], alpha=3.125)[0]",
    ],
)
def test_the_product_with_alpha_may_be_rounded_before_the_sum(judged, scaled, error, kinds):
    """Eager does so itself for halves with a step, and not for dense ones."""
    inputs = "torch.full((64,), 2.0098).half(), torch.full((64,), -6.2695).half()"
    assert judged(scaled, f"y + x * 3.125 + {error}", inputs).kinds == kinds


@pytest.mark.parametrize(
    ("reference", "wider", "wrong", "inputs"),
    [
        (
            "x.div(y, rounding_mode='trunc')",
            "x.float().div(y.float(), rounding_mode='trunc').bfloat16()",
            "(x / y).round()",
            "torch.tensor([77.0, 7]).bfloat16(), torch.tensor([2.657, 2]).bfloat16()",
        ),
        (
            "x.fmod(y)",
            "x.float().fmod(y).bfloat16()",
            "x.remainder(y)",
            "torch.tensor([-3.25, 1]).bfloat16(), torch.tensor(0.8)",
        ),
        (
            "x == y",
            "x.float() == y.float()",
            "x >= y",
            "torch.tensor([2048.0, 5]).half(), torch.tensor([2049, 4])",
        ),
        (
            "torch.var_mean(x, 1)[1]",
            "x.mean(1)",
            "x.nan_to_num(0, 0).mean(1)",
            "torch.tensor([[torch.inf, 1], [2, 3]]),",
        ),
        (
            "torch.linspace(x, -3, 3)",
            "torch.linspace(x, -3, 3).nan_to_num(torch.inf, torch.inf)",
            "torch.linspace(x, -3, 3).nan_to_num(0, 0)",
            "torch.tensor(torch.inf),",
        ),
    ],
)
def test_a_backend_may_do_better_than_eager_but_not_otherwise(
    judged, reference, wider, wrong, inputs
):
    sides = [eval(f"(lambda x, y=None: {text})({inputs})") for text in (reference, wider)]
    assert not torch.allclose(*sides, equal_nan=True)
    assert judged(reference, wider, inputs).status == "match"
    assert judged(reference, wrong, inputs).kinds == "values"


@pytest.mark.parametrize(("error", "kinds"), [(2e-4, ""), (1, "values")])
def test_rounding_is_followed_through_a_kernel_that_returns_more_than_was_asked(
    judged, error, kinds
):
    """In float32 it also returns the weight's gradient. The bias's gradient cancels."""
    ones, mask = "torch.ones(2, 2, 1)", [False, False, True]
    call = f"torch.ops.aten.convolution_backward(x, x, {ones}, [2], [1], [0], [2], False, [0], 1, {mask})[2]"
    inputs = "torch.tensor([4000.1, 3000.7] * 2 + [-3000.7, -4000.1] * 2).view(2, 2, 2),"
    assert judged(call, f"{call} + {error}", inputs).kinds == kinds


@pytest.mark.parametrize(
    ("reference", "candidate", "why"),
    [
        ("torch.empty(6) + x", "x + 5", "uninitialised"),
        ("torch._unsafe_masked_index(x, x > 0, [x.long() * 9], 0)", "x + 9", "uninitialised"),
        ("(x * 1e20).int()", "torch.full((6,), 7).int()", "cannot hold"),
        ("(x * 0 / 0).signbit()", "~(x * 0 / 0).signbit()", "sign of a NaN"),
        ("(x / 7).view(torch.uint8)", "(x / 7).view(torch.uint8) + 1", "bits of a rounded"),
    ],
)
def test_a_row_with_nothing_defined_is_skipped(judged, reference, candidate, why):
    verdict = judged(reference, candidate)
    assert verdict.status == "skipped" and why in verdict.detail


@pytest.mark.parametrize(
    ("reference", "candidate", "inputs"),
    [
        ("x.flip(0)", "x.flip(0) * (1 + 2e-7)", TIES),
        ("x + 1", "x + 0", "torch.tensor([2**40]),"),
        ("x.sum()", "x[1:].sum()", "(torch.arange(1000.0) % 7 + 1),"),
        ("3**x", "3 ** (x % 8)", "torch.tensor([9, 70]),"),
        ("x * 3", "x * 3.2", HALF),
        ("x.argmax()", "torch.tensor(1)", "torch.tensor([4.0, 1, 3, 2]),"),
        ("x + 1", "torch.where(x > 2, float('nan'), x + 1)", TIES),
        ("x / 0", "x / -0.0", TIES),
        ("torch.cat([torch.empty(2), x])", "torch.cat([torch.empty(2), x + 1])", TIES),
        ("x // 0.2", "x * 5", "torch.tensor([2.0]),"),
        ("(x * 2).floor()", "(x * 2).floor() - 1", TIES),
        ("(x / 10 * 10).floor()", "x * torch.nan", TIES),
        ("(x / 7).view(torch.int32)", "(x / 6).view(torch.int32)", TIES),
        ("(x * 2).view(torch.uint8)", "(x * 2).view(torch.uint8) + 1", TIES),
        ("x.conj() @ x", "x.conj() @ x * 1.1", "torch.randn(3, 3, dtype=torch.cfloat),"),
        ("torch.special.chebyshev_polynomial_t(x, x)", "x * 0.0", "torch.tensor([1]),"),
        ("(torch.rand(4), x * 2)", "(torch.rand(4), x * 3)", TIES),
    ],
)
def test_a_wrong_answer_beside_it_diverges(judged, reference, candidate, inputs):
    assert judged(reference, candidate, inputs).kinds == "values"


def test_strides_that_never_move_the_address_are_not_compared(judged):
    assert judged("x.view(1, 6)", "x.as_strided((1, 6), (99, 1))").status == "match"


def test_both_sides_raising_is_a_match():
    extra = "reference = lambda x: x.view(5)\nRAISES = True"
    verdict = in_process(file_of("return x.view(7)", extra=extra))
    assert (verdict.status, "both raise" in verdict.detail) == ("match", True)


def test_diff_says_how_many_where_and_what_was_allowed(judged):
    detail = judged("x * 2", "x * 2 + (x == 3)").detail
    assert "1 of 6 elements differ; the worst is at [2]: got 7, expected 6 (" in detail


def test_bool_with_other_bytes_is_undefined(judged):
    assert "undefined" in judged("x.view(torch.uint8).add_(5)", "x", "torch.ones(2).bool(),").reason


def test_running_statistics_may_round(judged):
    call = "torch.nn.functional.batch_norm({}, y, torch.ones(3), training=True)"
    inputs = "(torch.arange(300.0) * 0.37).sin().view(100, 3), torch.ones(3)"
    assert judged(call.format("x"), call.format("x * 3 / 3"), inputs).status == "match"


def test_bits_of_a_rounded_float_may_differ(judged):
    assert judged("(x / 7).view(torch.int32)", "(x / 7).view(torch.int32) + 1").status == "match"
    assert judged("x.clone().view(torch.int32)", "x.view(torch.int32) + 1").kinds == "values"


def test_zero_tensor_input_can_be_judged(judged):
    assert judged("x - 2", "x - 3", "torch._efficientzerotensor(3),").kinds == "values"


@pytest.mark.parametrize(("last", "kinds"), [(2, ""), (3, "values")])
def test_last_offset_of_a_bag_must_end_its_indices(judged, last, kinds):
    bags = "torch.nn.functional.embedding_bag(torch.arange(3), x, y, include_last_offset=True)"
    assert judged(bags, "x[:1] * 9", f"s.view(3, 4), torch.tensor([0, {last}])").kinds == kinds


@pytest.mark.parametrize(
    ("values", "other", "kinds"),
    [
        ([1, 2, 3], [1, 0, 3], ""),
        ([1, 2, 3], [1, 0, 4], "values"),
        ([2, 2, 3], [1, 0, 3], "values"),
    ],
)
def test_unpool_may_keep_any_value_of_a_repeated_index(judged, values, other, kinds):
    unpooled = "torch.nn.functional.max_unpool1d(x, torch.tensor([[0, 0, 2]]), 1)"
    inputs = f"torch.tensor([{values}]).float(),"
    assert judged(unpooled, f"torch.tensor([{other}]).float()", inputs).kinds == kinds


def test_views_of_an_unsafe_split_may_be_copies(judged):
    assert judged("x.unsafe_chunk(2)[1]", "x.chunk(2)[1].clone()").severity != "wrong"
    assert not judged("x.unsafe_chunk(2)[0].add_(1) * 2", "(x[:3] + 1) * 2").diffs
    assert judged("x.chunk(2)[0]", "x.chunk(2)[0].clone()").kinds == "alias"


GAPS = "torch.arange(1.0, 7).view(2, 3)[:, :2],"


def test_write_may_show_in_an_earlier_reshape(here):
    verdict = here("functionalize", "v = x.ravel()\nx.add_(1)\nreturn v", GAPS)
    assert (verdict.kinds, verdict.severity) == ("view-or-copy", "drift")


@pytest.mark.parametrize(
    ("reference", "candidate", "kind"),
    [
        ("x.flatten()[:2]", "x[0]", "view-or-copy"),
        ("x.contiguous()[0]", "x[0]", "alias"),
        ("x[0].flatten()", "x[0].clone()", "view-or-copy"),
        ("x[0].view(-1)", "x[0].clone()", "alias"),
        ("x.flatten()", "x.t().flatten()", "values"),
        ("x.flatten().add_(1)", "x.flatten().add_(2)", "values"),
        ("x.flatten()", "x.add_(1).flatten() - 1", "mutation"),
    ],
)
def test_only_the_copying_of_a_reshape_is_left_open(judged, reference, candidate, kind):
    assert judged(reference, candidate, GAPS).kinds == kind


@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [("(x.flip(1) @ y.flip(0)).relu()", ""), ("(x[:, 1:] @ y[1:]).relu()", "values")],
)
def test_large_case_may_round_but_not_lose_a_term(judged, candidate, kinds):
    inputs = "torch.randn(3, 2100), torch.randn(2100, 2100)"
    assert judged("(x @ y).relu()", candidate, inputs).kinds == kinds


def test_gradient_may_be_shared_otherwise_among_overlapping_elements(here):
    inputs = "torch.arange(51.0).sin().as_strided((2, 26), (25, 1)).requires_grad_(),"
    body = "return torch.stft(x, 16, 4, center=False, return_complex=True)"
    verdict = here("contiguous", body, inputs, "BACKWARD = True")
    assert verdict.status == "match" and "one address" in verdict.detail


@pytest.mark.parametrize(
    ("candidate", "kinds"), [("x * 3 / 3", ""), ("x * 2 - x.detach()", "grad")]
)
def test_gradient_before_a_relu_and_a_pool_is_compared(here, candidate, kinds):
    net = "torch.max_pool2d(torch.conv2d({}, y).relu(), 2)"
    inputs = "torch.randn(2, 3, 12, 12).requires_grad_(), torch.randn(4, 3, 3, 3)"
    extra = f"BACKWARD = True\nreference = lambda x, y: {net.format('x')}"
    verdict = here("eager", f"return {net.format(candidate)}", inputs, extra)
    assert verdict.kinds == kinds and "ties" not in verdict.detail


@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [("(x - 1) * y", ""), ("((x - 1) * y).nan_to_num()", "values"), ("(x - 2) * y", "values")],
)
def test_infinite_weight_may_give_nan_or_an_infinity_but_no_number(judged, candidate, kinds):
    reference = "torch.nn.functional.batch_norm(x, torch.ones(2), torch.ones(2), y, eps=1e-9)"
    inputs = "torch.tensor([[0.0, 3.0]]), torch.tensor([-torch.inf, 2.0])"
    assert judged(reference, candidate, inputs).kinds == kinds


@pytest.mark.parametrize(("factor", "kinds"), [(1 + 1.2e-7, ""), (1.001, "values")])
def test_number_that_only_float32_keeps_finite_may_be_rounded(judged, factor, kinds):
    # In float64, the convolution multiplies its padding by the infinite weight.
    reference = "torch.conv2d(x, y, padding=1).cos()"
    inputs = "torch.arange(8.0).view(2, 1, 2, 2), torch.tensor([torch.inf, 2, 3, 4] * 2).view(2, 1, 2, 2)"
    assert judged(reference, f"{reference} * {factor}", inputs).kinds == kinds


@pytest.mark.parametrize(("out", "status"), [("[:1]", "skipped"), ("[::2]", "diverged")])
def test_out_that_is_resized_may_grow_into_its_storage(here, out, status):
    body = "torch.nn.functional.avg_pool3d(x, 2, out=y)"
    inputs = f"torch.arange(16.0).view(1, 2, 2, 4), torch.zeros(4){out}[None, None, None]"
    assert here("contiguous", body, inputs).status == status


@pytest.mark.parametrize(("scale", "kinds"), [(2.5, ""), (2.5005, "values")])
def test_interpolation_may_round_its_coordinates_but_not_move_them(judged, scale, kinds):
    reference = "torch.nn.functional.interpolate(x, scale_factor=2.5, mode='bicubic')"
    decomposed = "torch._decomp.decompositions.upsample_bicubic2d_default"
    candidate = f"{decomposed}(x, (30, 30), False, {scale}, {scale})"
    inputs = "torch.randn(8, 8, 12, 12) * 30,"
    assert judged(reference, candidate, inputs, "import torch._decomp").kinds == kinds


@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [
        ("(x.double() / 3 * 3 - y).float()", ""),
        ("(x - y) * 3", "values"),
        ("(x - y) * 1.1", "values"),
    ],
)
def test_plain_eager_may_still_round_where_the_shadow_run_contradicts_it(judged, candidate, kinds):
    tripled = "(3 if torch._C._len_torch_dispatch_stack() else 1)"
    inputs = "torch.arange(1e4, 1e4 + 64), torch.arange(1e4, 1e4 + 64) - 1"
    assert judged(f"(x.sqrt().square() - y) * {tripled}", candidate, inputs).kinds == kinds


@pytest.mark.parametrize(("gain", "kinds"), [(1, "values"), (1.3, "values")])
def test_custom_op_that_loses_autocast_is_wrong_in_its_values_too(judged, gain, kinds):
    extra = """
@torch.library.custom_op("precision::gram", mutates_args=())
def gram(x: torch.Tensor) -> torch.Tensor:
    return (x @ x.t()).float()
CONTEXT = lambda: torch.autocast("cpu", torch.bfloat16)
"""
    exact = f"(x.double() @ x.double().t() * {gain}).float()"
    assert judged("gram(x)", exact, "torch.randn(8, 16),", extra).kinds == kinds


@pytest.mark.parametrize(("gain", "kinds"), [(1, ""), (1.01, "values")])
def test_view_that_autograd_disowns_is_judged(judged, gain, kinds):
    extra = """
def through_view(x):
    y = x * 2
    with torch.no_grad():
        view = y[1:]
    y.add_(1)
    with torch.no_grad():
        return view / 3
"""
    inputs, candidate = (
        "torch.arange(40.0).requires_grad_(),",
        f"through_view(x) * 0.1 * {gain * 10}",
    )
    assert judged("through_view(x)", candidate, inputs, extra).kinds == kinds
