"""A two-sample test of whether two functions' results have one distribution. Scripts quote these functions.

A sample is a list of runs, and a run a list of fields, each as `picked` gives it.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Runs = Sequence[Sequence[Tensor]]


def picked(value: Any) -> Tensor:
    """Up to 1,024 of its elements, from all over it."""
    flat = torch.as_tensor(value, dtype=None if torch.is_tensor(value) else torch.float64)
    flat = flat.detach().cpu().resolve_conj().flatten()
    if len(flat) > 1024:  # by the golden ratio, which no row length falls in step with
        flat = flat[(torch.arange(1024).double() * 0.6180339887 % 1 * len(flat)).long()]
    return (flat.real + flat.imag if flat.is_complex() else flat).to(torch.float64, copy=True)


def from_one_state(
    once: Callable[[], T], count: int, state: Callable[[], dict[str, Any]], start: dict[str, Tensor]
) -> list[T]:
    """Each run begins with the tensors in `start`, which the first side to get here fills."""
    runs = []
    for _ in range(1 + count):
        for name, x in state().items():
            if torch.is_tensor(x) and x.layout == torch.strided:
                first = start.setdefault(name, x.detach().to("cpu", copy=True))
                if first.shape == x.shape and not torch.equal(first, x.cpu()):
                    x.detach().copy_(first)
        runs.append(once())
    return runs[1:]  # the first may create state, such as an optimizer's


def surprise(expected: Runs, actual: Runs, rounding: float) -> float:
    """With one distribution, the chance of more than `s` is below `exp(-s)`.

    Rounding may move an element by `rounding` times the largest of its field.
    """
    held, scores, errors = 32, [], []  # the first runs set up the scores, and the rest are tested
    projections = []
    for columns in zip(*expected, *actual, strict=True):
        both = torch.nn.utils.rnn.pad_sequence(list(columns), batch_first=True)
        both = both.view(2, len(expected), -1)
        both = both.where(both[0].isfinite().all(0), 0).nan_to_num(1e300)
        mean, deviation = both[0, :held].mean(0), both[0, :held].std(0)
        slack = rounding * both[0, :held].abs().max() + 1e-37
        z, error = ((both - mean) / (deviation + slack)).clamp(-8, 8), slack / (deviation + slack)
        scores += [z[:, held:], torch.stack([z, z.abs(), z * mean.sign()], 3).mean(2)[:, held:]]
        errors += [error, error.mean()]
        # Elements that move together show in the likeness of a run to other runs.
        z, others = z[:, held:], z[:, :held]
        projections.append((torch.einsum("snm,tkm->sntk", z, others), others.abs() @ error))
    for (a, da), (b, db) in itertools.combinations_with_replacement(projections, 2):
        scores.append((a * b).sum(-1))
        errors.append((a[1].abs() * db + b[1].abs() * da + da * db).sum(-1))
    return max(map(separation, scores, errors)) - math.log(len(scores))


def separation(scores: Tensor, error: Tensor) -> float:
    """Minus the log of Smirnov's exact p-value, for the column in which the sides lie furthest apart.

    `error` counts in favour of the second side.
    """
    (ours, theirs), n, lead = scores, scores.shape[1], 0
    for low, high in ((ours, theirs - error), (theirs + error, ours)):
        low, high = (x.t().contiguous().sort()[0] for x in (low, high))
        lead = max(lead, int((torch.searchsorted(low, high) - torch.arange(n)).max()))
    return math.log(math.comb(2 * n, n)) - math.log(math.comb(2 * n, n - lead) * 2 * len(low))
