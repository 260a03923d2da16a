"""Each element is allowed what rounding can do to it, however small it is."""

import pytest

pytestmark = pytest.mark.unit

RAMP = "torch.linspace(1, 3, 8) * {},"


@pytest.mark.parametrize("scale", ["1e-30", "1e-9", "1e-3"])
@pytest.mark.parametrize(
    ("factor", "kinds"), [("(1 + 2e-7)", ""), ("(1 + 1e-4)", "precision"), ("1.01", "values")]
)
def test_the_verdict_does_not_depend_on_the_scale(judged, scale, factor, kinds):
    assert judged("x.sin()", f"x.sin() * {factor}", RAMP.format(scale)).kinds == kinds


def test_lost_precision_is_drift_and_never_hides_a_wrong_element(judged):
    small = RAMP.format(1e-3)
    assert judged("x.sin()", "x.sin() * (1 + 1e-4)", small).severity == "drift"
    spoiled = "(x.sin() * (1 + 1e-4)).index_fill(0, torch.tensor(0), 0)"
    assert judged("x.sin()", spoiled, small).kinds == "values"


def test_small_gradient_is_compared(here):
    extra = "BACKWARD = True\nreference = lambda x: x.sin() * 1e-8"
    body = "return (x * 2 - x.detach()).sin() * 1e-8"
    assert here("eager", body, "s.requires_grad_(),", extra).kinds == "grad"


@pytest.mark.parametrize(
    ("reference", "right", "wrong", "inputs"),
    [
        ("x.std()", "x.double().std().float()", "x.std() * 0", RAMP.format(1e-7)),
        ("x.expm1()", "x + x * x / 2", "x.exp() - 1", RAMP.format(1e-9)),
        ("x * 1e-10", "x * 0", "x * 1e-3", RAMP.format(1e-30)),  # denormals may be flushed
        ("x * 1e-10 * 1e20", "x * 0", "x * 1e15", RAMP.format(1e-30)),
        ("x.sum().item()", "x.flip(0).sum().item()", "x.float().sum().item()", "s.double() / 7,"),
        ("(x - 2).relu() / 3", "(x / 3 - 2 / 3).relu()", "(x - 2) / 3", "2 + torch.randn(8) / 10,"),
        (
            "x - x.tanh()",
            "x - x.tanh() * (1 + 3e-16)",
            "x**3 / 3",
            "torch.rand(9999).double() / 99,",
        ),
        ("x * x * 3 + 1", "(x * 3) * x + 1", "x.float() * x * 3 + 1", "s.double() / 7,"),
        ("(x + 5) - 5", "x + 0", "x * 2", "s.double() / 7e9,"),
        ("x * 0.9", "(x * 0.9).nextafter(x)", "x * 0.901", "torch.tensor([5.0, 10]),"),
        ("x.round(decimals=1)", "(x * 10).round() * 0.1", "x.round()", "s / 8,"),
        ("x.abs()", "(x * x.conj()).real.sqrt()", "x.real.abs()", "s * (3 + 4j),"),
        ("x * 0.1", "(x.double() * 0.1).float()", "x * 0.11", "torch.arange(40),"),
        ("torch.linspace(-1, 1, 7)", "x[:7] * (1 / 3) - 1", "x[:7] * 0.33 - 1", "s,"),
    ],
)
def test_another_algorithm_passes_and_a_wrong_one_does_not(judged, reference, right, wrong, inputs):
    assert judged(reference, right, inputs).kinds == ""
    assert judged(reference, wrong, inputs).kinds == "values"


@pytest.mark.parametrize(
    ("reference", "inputs"),
    [
        ("x.sum()", "torch.ones(100_000),"),
        ("x.cumsum(0)", "s / 4,"),
        ("x @ x.t()", "s.view(3, 4),"),
        ("x * 3 + 1", "s,"),
        ("(x / 2).square().sum()", "s,"),
    ],
)
def test_what_is_exact_in_every_order_has_no_tolerance(judged, reference, inputs):
    verdict = judged(reference, f"({reference}).nextafter(torch.tensor(1e9))", inputs)
    assert verdict.kinds == "values" and "must be exact" in verdict.detail


@pytest.mark.parametrize(("dropped", "kinds"), [(0, ""), (20, "values")])
def test_mean_of_whole_numbers_rounds_only_once(judged, dropped, kinds):
    assert (
        judged("x.mean()", f"x[{dropped}:].sum() * (1 / 999_999)", "torch.ones(999_999),").kinds
        == kinds
    )


@pytest.mark.parametrize(("tail", "kinds"), [(1e-13, ""), (1e-4, "values")])
def test_tail_of_gelu_cancels_in_its_gradient_too(judged, tail, kinds):
    reference = "torch.ops.aten.gelu_backward(torch.nn.functional.gelu(x), x)"
    assert judged(reference, f"x * 0 + {tail}", "torch.tensor([-12.0, -30]),").kinds == kinds


def test_whole_numbers_round_once_their_sum_outgrows_the_type(judged):
    inputs = "torch.tensor([2.0**24, 1, 1, -(2.0**24)]),"
    assert judged("x.sum()", "x[0] + x[1] + x[2] + x[3] + 1", inputs).kinds == ""


@pytest.mark.parametrize(("floor", "kinds"), [(0, ""), (1e-9, "values")])
def test_large_case_keeps_each_elements_scale(judged, floor, kinds):
    inputs = "torch.linspace(0, 40, 64), torch.zeros(5_000_000)"
    candidate = f"torch.threshold((x - x.logsumexp(0)).exp(), {floor}, 0)"
    assert judged("x.softmax(0)", candidate, inputs).kinds == kinds


@pytest.mark.parametrize(("gain", "kinds"), [(1, ""), (1.2, "values")])
@pytest.mark.parametrize(
    "inputs",
    [
        "torch.randn(256, 128).bfloat16(), torch.randn(128).bfloat16()",
        "torch.randn(256, 128) * torch.logspace(4, -4, 256)[:, None], torch.randn(128)",
    ],
)
def test_large_case_keeps_each_rows_scale(judged, monkeypatch, inputs, gain, kinds):
    monkeypatch.setattr("harness.worker.oracle.shadow.memory._MOST_FINE_BYTES", 0)
    extra = f"gains = torch.ones(256, 1).index_fill(0, torch.tensor(255), {gain})"
    candidate = "((x.double() - x.double().mean(1, True)) * y * gains).to(x.dtype)"
    assert judged("(x - x.mean(1, True)) * y", candidate, inputs, extra).kinds == kinds


@pytest.mark.parametrize(("scale", "kinds"), [(32**-0.5, ""), (0.1, "values")])
def test_large_attention_in_halves_keeps_each_head(judged, monkeypatch, scale, kinds):
    monkeypatch.setattr("harness.worker.oracle.shadow.memory._MOST_FINE_BYTES", 0)
    extra = f"scales = torch.tensor([32**-0.5] * 15 + [{scale}]).view(16, 1, 1)"
    inputs = "torch.randn(16, 256, 32).bfloat16(), torch.randn(16, 256, 32).bfloat16()"
    candidate = "((x.float() @ y.float().mT * scales).softmax(-1) @ x.float()).bfloat16()"
    assert judged("(x @ y.mT * 32**-0.5).softmax(-1) @ x", candidate, inputs, extra).kinds == kinds
