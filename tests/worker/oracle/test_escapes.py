"""What Python, numpy or a kernel computes is compared, and what follows from rounding stays local."""

import pytest

pytestmark = pytest.mark.unit

FILLED = """
import numpy as np
def filled(out, values):
    out.numpy()[: len(values)] = values.numpy()
    return out
"""
EDGE = "(x / 10 * 10).sum() >= x.sum()"  # rounding decides it


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr("harness.worker.oracle.answers.sampling._MOST_WORK", 0)


@pytest.mark.parametrize("memory", ["torch.empty(6)", "torch.zeros(6)", "y", "x / 3"])
@pytest.mark.parametrize(("factor", "kinds"), [("3 / 9", ()), ("0.34", ("values",))])
def test_what_a_kernel_writes_is_defined(judged, memory, factor, kinds):
    inputs = "torch.arange(1.0, 7) * 1e-7, torch.ones(6)"
    sides = (f"filled({memory}, x * {f}).sin()" for f in ("(1 / 3)", factor))
    verdict = judged(*sides, inputs, FILLED)
    assert verdict.status != "skipped" and "uninitialised" not in verdict.detail
    assert tuple(d.kind for d in verdict.diffs if d.kind != "mutation") == kinds


@pytest.mark.parametrize(("start", "kinds"), [(1, ""), (2, "values")])
def test_what_a_kernel_leaves_stays_undefined(judged, start, kinds):
    reference = "filled(torch.empty(6, dtype=torch.int8), x[:4].char())"
    verdict = judged(reference, f"torch.tensor([{start}, 2, 3, 4, 9, 9]).char()", extra=FILLED)
    assert verdict.kinds == kinds and "uninitialised" in verdict.detail


@pytest.mark.parametrize(
    ("reference", "right"),
    [
        ("torch.from_numpy(np.sin(x.numpy()))", "x.double().sin().float() * (1 + 1e-7)"),
        ("torch.tensor([v**0.5 for v in x.tolist()])", "x * x.rsqrt()"),
        ("x * (x / 7).sum().item()", "x * (x.sum() / 7.000001)"),
        ("x * ((x / 7).sum() - 2.999).item()", "x * (x.sum() / 7.000001 - 2.999)"),
        ("np.sin(x.numpy()).astype(float)", "np.sin(x.double().numpy())"),
        ("(x / 7).to_sparse().sum()", "x.sum() / 7.000001"),
    ],
)
def test_what_is_computed_outside_may_round(judged, any_size, reference, right):
    assert judged(reference, right, extra=FILLED).severity is None
    assert judged(reference, f"({right}) * 1.2", extra=FILLED).kinds == "values"


@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [
        ("x + 1, x * 2", ""),
        ("x - 1, x * 2", ""),
        ("x + 5, x * 2", "values"),
        ("x - 1, x * 3", "values"),
    ],
)
def test_either_side_of_a_rounding_sensitive_branch_is_tested(judged, any_size, candidate, kinds):
    verdict = judged(f"(x + 1 if {EDGE} else x - 1, x * 2)", candidate)
    assert verdict.kinds == kinds and verdict.status != "skipped"


@pytest.mark.parametrize(
    ("candidate", "kinds"), [("x[2:], x * 2", ""), ("x[3:], x * 2", ""), ("x[3:], x * 3", "values")]
)
def test_rounding_sensitive_shape_leaves_the_other_results_defined(
    judged, any_size, candidate, kinds
):
    verdict = judged("(x[x / 10 * 10 >= 3], x * 2)", f"[t.clone() for t in ({candidate})]")
    assert verdict.kinds == kinds and verdict.status != "skipped"


@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [("F.dropout(x, 0.5).flip(0)", ""), ("F.dropout(x, 0.5).flip(0) * 2", "values")],
)
def test_draws_beside_a_logged_number_are_tested(judged, any_size, candidate, kinds):
    reference = "((x / 3).sum().item(), F.dropout(x, 0.5))[1]"
    verdict = judged(reference, candidate, "torch.ones(20),", "F = torch.nn.functional")
    assert (verdict.kinds, "left out" in verdict.detail) == (kinds, False)


@pytest.mark.parametrize(("factor", "kinds"), [(1, ""), (2, "values")])
def test_rounding_that_picks_between_equal_values_excuses_nothing(judged, factor, kinds):
    assert judged("torch.where(x / 10 * 10 >= x, x, x + 0)", f"x * {factor}").kinds == kinds


@pytest.mark.parametrize(("shift", "kinds"), [(0, ""), (2, "values")])
def test_range_of_a_draw_is_tested(judged, any_size, shift, kinds):
    assert judged("x + torch.rand(6)", f"x + torch.rand(6).flip(0) + {shift}").kinds == kinds


@pytest.mark.parametrize(("factor", "kinds"), [("(1 / 3)", ""), ("0.34", "values")])
def test_custom_op_that_assumes_its_type_is_not_given_another(judged, factor, kinds):
    op = """
@torch.library.custom_op("escapes::third", mutates_args=())
def third(x: torch.Tensor) -> torch.Tensor:
    return (x.view(torch.float32)[: len(x)] / 3).to(x.dtype)
"""
    assert judged("third(x)", f"x * {factor}", extra=op).kinds == kinds


WRITTEN = """
import numpy as np
def written(values):
    out = torch.empty(values.shape)
    out.numpy()[:] = values
    return out
"""


@pytest.mark.parametrize("mask", ["-1e9", "np.finfo('f').min"])
@pytest.mark.parametrize(("logits", "kinds"), [("* 0.3 / 0.9", ""), ("* 0.34", "values")])
def test_mask_that_a_kernel_writes_excuses_no_logit(judged, mask, logits, kinds):
    masked = f"written(np.where(np.arange(6) < 2, x.numpy() {{}}, {mask}))"
    assert judged(masked.format("/ 3"), masked.format(logits), extra=WRITTEN).kinds == kinds


@pytest.mark.parametrize("holder", ["written({})", "{}"])
@pytest.mark.parametrize(("rows", "kinds"), [("", ""), ("[200:]", "values")])
def test_kernel_may_add_up_in_any_order(judged, holder, rows, kinds):
    pairwise, serial = "x.numpy().T.copy().sum(1)", f"x.numpy(){rows}.sum(0)"
    inputs = "torch.rand(65536, 16),"
    assert judged(holder.format(pairwise), holder.format(serial), inputs, WRITTEN).kinds == kinds
