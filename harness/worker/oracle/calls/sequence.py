"""The one definition of how a case is called. A worker executes these steps, and a script prints them."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.contract import Contract

FADING = 1 / 8  # what each repeat of a call takes from its floats, so that a stale result shows


@dataclass(frozen=True, slots=True)
class TakeArguments:
    """The call's own, but for those that `fed` maps to an output of the call before."""

    fed: Mapping[int, int]
    copies: bool  # of those outputs, for a backend that reuses their memory


@dataclass(frozen=True, slots=True)
class BeforeCall:
    """The case's hook of that name."""


@dataclass(frozen=True, slots=True)
class Forward:
    """The function, under the case's context for this call."""

    grad_mode: bool  # False: under no_grad
    inference_mode: bool  # False: no_grad stands in for it


@dataclass(frozen=True, slots=True)
class Backward:
    """From every differentiable output, with its `incoming_gradient`, to every leaf."""


Step = TakeArguments | BeforeCall | Forward | Backward


@dataclass(frozen=True, slots=True)
class Turn:
    """One call of the function. Both numbers count from 0."""

    call: int
    repeat: int
    steps: tuple[Step, ...]


def sequence(loaded: Loaded, contract: Contract, calls: int) -> list[Turn]:
    return [
        Turn(call, repeat, _steps(loaded, contract, call, repeat))
        for call in range(calls)
        for repeat in range(contract.repeats)
    ]


def _steps(loaded: Loaded, contract: Contract, call: int, repeat: int) -> tuple[Step, ...]:
    steps: list[Step] = [
        TakeArguments(loaded.feed_back if call else {}, not contract.keeps_outputs)
    ]
    if loaded.hook("before_call") and not repeat:
        steps.append(BeforeCall())
    steps.append(Forward(contract.grad_mode, contract.inference_mode))
    if loaded.backward and contract.gradients:
        steps.append(Backward())
    return tuple(steps)


def incoming_gradient(x: Tensor) -> Tensor:
    """Distinct values, so that a gradient which is read in the wrong order shows."""
    return torch.linspace(1, 2, x.numel()).view(x.shape).to(x.device, x.dtype)


def is_differentiable(output: Tensor) -> bool:
    """A view that was made under no_grad takes its base's flag, but has no part in its graph."""
    base = output._base
    is_cut_off = output.grad_fn is None and base is not None and base.requires_grad
    return output.requires_grad and not is_cut_off
