"""What one call cannot show of random draws, many calls do."""

import math

import pytest
import torch

from harness.protocol.requests import Compare
from harness.store.finding import unreduced_finding
from harness.triage.repros import with_script, with_tried_script
from harness.worker.oracle.answers.two_sample import surprise
from tests.examples import file_of
from tests.worker.oracle.conftest import in_process

INPUTS = "torch.randn(8, 16),"
SHARED = "F, own = torch.nn.functional, torch.Generator()\n"
COMPARED = "compared by its distribution"
TRAINING = """
def step(rate, shifts):
    layers = torch.nn.Linear(16, 4), torch.nn.Dropout(0.1), torch.nn.Linear(4, 1)
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(layer.apply(reset) for layer in layers))
    optimizer = torch.optim.AdamW(model.parameters(), rate)

    def train(x):
        torch.rand(shifts)
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return train


def reset(layer):
    getattr(layer, "reset_parameters", int)()


reference = step(0.01, 0)
"""


def case_of(reference, candidate, inputs=INPUTS, extra=""):
    """The candidate starts further along the generator's stream."""
    extra = f"{SHARED}reference = lambda x: {reference}\n{extra}"
    return file_of(f"torch.rand(7)\nreturn {candidate}", inputs, extra)


@pytest.mark.parametrize(
    ("reference", "wrong"),
    [
        ("torch.randn(1000).std()", "torch.randn(1000).std() * 1.05"),
        ("F.dropout(x) + F.dropout(x)", "F.dropout(x) * 2"),
        ("F.dropout(x) @ x.t()", "x @ x.t() * 0"),
        ("F.dropout(x, 0.1) @ x.t()", "F.dropout(x, 0.2) @ x.t()"),
        ("F.dropout(x.bfloat16()) @ x.t().bfloat16()", "(x @ x.t()).bfloat16()"),
        ("F.max_pool1d(F.dropout(x.relu()), 4).sum(1)", "F.max_pool1d(x.relu(), 4).sum(1)"),
        ("torch.randn_like(x.half()) @ x.t().half()", "x.new_zeros(8, 8).half()"),
        ("torch.randn(8, generator=own) @ x", "torch.randn(8, generator=own) @ x / 2"),
        ("torch.rand(())", "torch.rand(()) ** 2"),
        ("torch.rand(3)", "torch.rand(1).repeat(3)"),
        ("torch.randperm(5)", "torch.arange(5)"),
        ("F.gumbel_softmax(x, hard=True)", "F.gumbel_softmax(x * 3, hard=True)"),
        ("x * 2 if torch.rand(()) < 0.1 else x + 0", "x * 2 if torch.rand(()) < 0.7 else x + 0"),
        ("torch.randn_like(x).norm().item()", "torch.randn_like(x).norm().item() * 0.8"),
    ],
)
def test_other_draws_pass_and_another_distribution_does_not(reference, wrong):
    right = in_process(case_of(reference, reference))
    assert right.status == "match" and "left out" not in right.detail, right.detail
    verdict = in_process(case_of(reference, wrong))
    assert verdict.kinds == "values" and verdict.worst.runs, verdict.detail


@pytest.mark.parametrize(
    ("reference", "right"),
    [
        (
            "F.dropout(x[0, 1].bfloat16(), 0.9).float()",
            "F.dropout(x[0, 1].bfloat16().float(), 0.9)",
        ),
        ("torch.randint(3, (20,)).sort()[1]", "19 - torch.randint(3, (20,)).flip(0).sort()[1]"),
        (
            "(torch.rand(90000, dtype=torch.bfloat16) - 0.5).float().mean()",
            "torch.rand(90000).mean() - 0.5",
        ),
        ("(torch.manual_seed(1), F.dropout(x).sum())[1]", "F.dropout(x).sum()"),
        ("F.dropout(x).sum()", "(torch.manual_seed(1), F.dropout(x).sum())[1]"),
        ("cached('ours') + F.dropout(x).sum() / 99", "cached('its') + F.dropout(x).sum() / 99"),
        ("F.dropout(x).sum() + next(counts[0])", "F.dropout(x).sum() + next(counts[1])"),
    ],
)
def test_what_is_the_same_in_every_call_is_not_taken_for_a_distribution(reference, right):
    extra = """
import functools, itertools
cached = functools.cache(lambda _: torch.rand(()))
counts = itertools.count(), itertools.count()
"""
    assert in_process(case_of(reference, right, extra=extra)).status == "match"


@pytest.mark.parametrize(("rate", "kinds"), [(0.01, ""), (0.011, "mutation")])
@pytest.mark.slow
def test_training_step_with_dropout_is_compared_from_one_state(rate, kinds):
    verdict = in_process(file_of("pass", INPUTS, f"{TRAINING}\nfn = step({rate}, 7)"))
    assert verdict.kinds == kinds and COMPARED in verdict.detail, verdict.detail


@pytest.mark.parametrize(
    "backend", ["inductor", "cudagraph-trees", pytest.param("xla", marks=pytest.mark.xla)]
)
def test_compiled_draws_are_compared_without_compiling_again(verdict_of, backend):
    body, inputs = "return F.dropout(x) @ x.t()", "torch.randn(8, 16, requires_grad=True),"
    verdict = verdict_of(backend, body, inputs, f"{SHARED}BACKWARD = True")
    assert verdict.status == "match" and COMPARED in verdict.detail, verdict.detail


def test_numpy_draws_what_it_does_in_eager_also_in_a_script(pool):
    body = "return x + torch.from_numpy(numpy.random.rand(6)) * random.choice(range(99))"
    extra = "import numpy, random\nreference = lambda x: fn(x) + 1"
    assert (
        pool.ask(Compare(file_of(body, extra="import numpy, random"), "dynamo")).status == "match"
    )
    case = file_of(body, extra=extra)
    script = with_script(pool, unreduced_finding(case, pool.ask(Compare(case, "dynamo")))).script
    assert pool.run_script(script.replace("fn(x) + 1", "fn(x)"), "dynamo")[0] == 0


REDRAWN = "(lambda a, b: a.detach() + (b - b.detach()))(F.dropout(x), F.dropout(x))"


@pytest.mark.parametrize(
    ("case", "fault", "fix"),
    [
        (case_of("F.dropout(x).sum(1)", "F.dropout(x, 0.9).sum(1)"), "x, 0.9", "x"),
        (
            case_of(
                "F.dropout(x)", REDRAWN, "torch.randn(40).requires_grad_(),", "BACKWARD = True"
            ),
            "b - b.detach()",
            "a - a.detach()",
        ),
        (file_of("pass", INPUTS, f"{TRAINING}\nfn = step(0.011, 7)"), "0.011", "0.01"),
    ],
    ids=["distribution", "redrawn", "state"],
)
def test_script_fails_until_the_bug_is_fixed(pool, case, fault, fix):
    finding = with_tried_script(pool, unreduced_finding(case, pool.ask(Compare(case, "eager"))))
    assert finding.script_state == "reproduces", finding.script_output
    assert pool.run_script(finding.script.replace(fault, fix), "eager")[0] == 0


@pytest.mark.unit
@pytest.mark.parametrize("draw", [torch.randn, lambda *size: torch.randint(2, size).double()])
def test_surprise_bounds_the_chance_of_a_false_alarm(draw):
    torch.manual_seed(0)
    samples = (
        [[[run, run.cumsum(0)] for run in side] for side in draw(2, 64, 5)] for _ in range(100)
    )
    alarms = sum(surprise(*sides, 0) > math.log(10) for sides in samples)
    assert alarms <= 10
