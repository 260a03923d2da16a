"""What every backend must pass before its findings can be trusted, a user's own included.

It checks the wiring, and not the compiler: that simple cases execute and match under the contract
that the backend declares, that a wrong answer gets noticed, and that idling is not a match.
"""

from dataclasses import dataclass

from harness.ir.case import FileCase
from harness.protocol.requests import Compare
from harness.protocol.verdict import Status, Verdict
from harness.runner.pool import Pool

_SOURCE = """\
import torch
fn = lambda x: {result}
def make_calls():
    s, t = torch.arange(1.0, 13), torch.arange(13.0, 25)
    return [{calls}]
{extra}
"""
_MATCH, _DIVERGE = (Status.MATCH,), (Status.DIVERGED,)
_MAY_DECLINE = (Status.MATCH, Status.SKIPPED)


@dataclass(frozen=True, slots=True)
class Requirement:
    result: str
    calls: str
    allowed: tuple[Status, ...]
    advice: str
    extra: str = ""


REQUIREMENTS = {
    "executes": Requirement(
        "x * 2 + 1", "(s[::2],)", _MATCH, "the simplest case must execute and match"
    ),
    "permuted-input": Requirement(
        "x * 2",
        "(s.view(3, 4).t(),)",
        _MATCH,
        'if it does not keep eager\'s strides, declare layout="none"',
    ),
    "offset-input": Requirement(
        "x.sum(0)", "(s[2:].view(2, 5),)", _MATCH, "an input's storage offset must count"
    ),
    "second-call": Requirement(
        "x + 1", "(s[::2],), (t[1::2],)", _MATCH, "each call must have its own result"
    ),
    "write": Requirement(
        "x.add_(1) * 2", "(s[4:10:2],)", _MAY_DECLINE, "a write must reach the input, or be refused"
    ),
    "view-output": Requirement(
        "(x * 2, x[1:])",
        "(s[::2],)",
        _MAY_DECLINE,
        "if its outputs never alias its inputs, declare aliasing=False",
    ),
    "backward": Requirement(
        "x * x",
        "(s[::2].requires_grad_(),)",
        _MAY_DECLINE,
        "if it has no autograd, declare gradients=False",
        "BACKWARD = True",
    ),
    "wrong-answer-shows": Requirement(
        "x * 2",
        "(s[::2],)",
        _DIVERGE,
        "its results must reach the comparison",
        "reference = lambda x: (x * 2)[1:]",
    ),
    "idling-is-no-match": Requirement(
        "3", "(),", (Status.SKIPPED,), "a case that it never saw must be skipped", "fn = lambda: 3"
    ),
}


def shortfall(pool: Pool, backend: str, name: str) -> tuple[Verdict, str]:
    """The verdict on one requirement, and what is wrong with it, if anything."""
    need = REQUIREMENTS[name]
    source = _SOURCE.format(result=need.result, calls=need.calls, extra=need.extra)
    verdict = pool.ask(Compare(FileCase(name, source), backend))
    if (
        verdict.status in need.allowed
        and not verdict.reference_raised
        and not pool.availability(backend).missing
    ):
        return verdict, ""
    return verdict, f"{need.advice}, but it was {verdict.status}" + (
        f": {verdict.detail}" if verdict.detail else ""
    )
