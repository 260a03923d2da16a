"""All that a call changes is compared, and higher-order ops are judged like any other."""

import pytest

from harness.ir.case import FileCase
from tests.worker.oracle.conftest import in_process

TRAINING = """
import torch
model = torch.nn.Linear(3, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def reference(x):
    optimizer.zero_grad()
    model(x).square().sum().backward()
    optimizer.step()
    return x + 1
def fn(x):
    optimizer.zero_grad()
    model(x {scale}).square().sum().backward()
    {step}
    return x + 1
def make_calls():
    return [(torch.randn(4, 3),), (torch.randn(4, 3),)]
"""


def verdict_of_text(text):
    return in_process(FileCase("case", text))


@pytest.mark.unit
@pytest.mark.parametrize(
    ("scale", "step", "field"),
    [
        ("/ 3 * 3", "optimizer.step()", None),
        ("", "pass", "model.weight"),
        ("", "optimizer.step(); model.bias.grad.zero_()", "model.bias.grad"),
    ],
)
def test_parameters_and_their_gradients_are_compared(scale, step, field):
    verdict = verdict_of_text(TRAINING.format(scale=scale, step=step))
    found = verdict.worst and (verdict.worst.kind, verdict.worst.field)
    assert found == (field and ("mutation", field)), verdict.detail


@pytest.mark.unit
@pytest.mark.parametrize(
    ("entry", "kinds"),
    [
        ("(x / 3 * 3, 'a')", ""),
        ("(x + 1, 'a')", "mutation"),
        ("(x, 'b')", "mutation"),
        ("x", "mutation"),
    ],
)
def test_state_is_compared_after_each_call(judged, entry, kinds):
    extra = "log = []\ndef state():\n    return log"
    verdict = judged(
        "log.append((x * 1.1 / 1.1, 'a')) or x + 1", f"log.append({entry}) or x + 1", extra=extra
    )
    assert verdict.kinds == kinds


@pytest.mark.unit
@pytest.mark.parametrize(("factor", "call"), [("scale[0]", None), ("1", 2)])
def test_before_call_runs_on_each_side(factor, call):
    verdict = verdict_of_text(f"""
import torch
scale = [0]
def before_call(index):
    scale[0] = index + 1
reference = lambda x: x * scale[0]
fn = lambda x: x * {factor}
make_calls = lambda: [(torch.ones(2),), (torch.ones(2),)]
""")
    assert (verdict.worst and verdict.worst.call) == call


@pytest.mark.unit
def test_an_ignored_option_is_named(judged):
    assert judged("x", "x", extra="COMPILE = {'dynamic': True}").notes == ("it ignores COMPILE",)


@pytest.mark.unit
def test_attribute_error_in_eager_is_the_cases_own(judged):
    assert judged("x.no_such_method()", "x + 1").kinds == "missing-error"


HIGHER_ORDER = {
    "cond": "torch.cond(x.sum() > 0, lambda v: v.sin() * 3, lambda v: v.cos(), ({},))",
    "while_loop": "ops.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, v.sin() * 3), "
    "(torch.tensor(0), {}))[1]",
    "map": "ops.map(lambda v: v.sin() * 3, {}.view(3, 2))",
    "scan": "ops.scan(lambda c, v: (c + v.sin(), c * 3), torch.ones(2), {}.view(3, 2))[1]",
    "associative_scan": "ops.associative_scan(lambda a, b: a + b, {}.sin(), 0, combine_mode='generic')",
}


@pytest.mark.parametrize("op", HIGHER_ORDER)
@pytest.mark.parametrize(("operand", "kinds"), [("(x * 1.0000001)", ""), ("(x * 1.01)", "values")])
def test_higher_order_op_is_judged(judged, op, operand, kinds):
    """Eager compiles a higher-order op, so this is no unit test."""
    call = HIGHER_ORDER[op]
    verdict = judged(
        call.format("(x / 1.1 * 1.1)"),
        call.format(operand),
        extra="import torch._higher_order_ops as ops",
    )
    assert (verdict.kinds, verdict.reference_raised) == (kinds, False), verdict.detail


def test_higher_order_op_that_a_checkpoint_recomputes_is_judged(here):
    call = "checkpoint(lambda x: " + HIGHER_ORDER["cond"].format("x") + ", x, use_reentrant=False)"
    extra = f"from torch.utils.checkpoint import checkpoint\nBACKWARD = True\nreference = lambda x: {call}"
    assert here("eager", "return x.sin() * 4", "s.requires_grad_(),", extra).kinds == "grad+values"
