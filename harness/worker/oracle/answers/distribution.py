"""Tests whether a backend's random draws have eager's distribution, and are independent.

An element that follows from one draw is ranked among the same element of runs with fair draws.
Whatever lies between the draw and the element, a right backend's ranks are uniform and independent.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from harness.worker.oracle.arithmetic import magnitude, roundoff, widen
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.shadow.marks import MARGIN, Mark, is_open

FAIR_DRAWS = "independent draws from eager's distribution"  # what a diff expects
FEWEST_DRAWS = 32  # with less, no test could fail
_FALSE_ALARMS = 1e-7  # the chance in one row, which its fields and their tests share
_MOST_DRAWS = 2**18  # of one field. Beyond that, a generator's last bits would start to show
_MOST_HALVES = 2**12


class DrawTests:
    def __init__(self, draw_count: int, field_count: int) -> None:
        self._surprise = math.log(4 * field_count / _FALSE_ALARMS)
        # By the number of the draw, two signs that each tell a high one from a low one. They are
        # kept for eager too, since a case may itself start a generator afresh.
        self._signs = torch.zeros(2, 2, draw_count + 1, dtype=torch.int8)

    def fault(
        self, own: Snapshot, got: Snapshot, ends: Sequence[Snapshot], fair: Sequence[Snapshot]
    ) -> str:
        """What is wrong with the field `got`, given the fields before it.

        `ends` are those of the sweep, and `fair` is an odd number of runs. `own` stands for one that failed.
        """
        numbers, places = draws_in(own)
        runs = (own, got, *ends, *fair)
        is_missing = any(run is own for run in (*ends, *fair))
        if (
            own.tolerance is None
            or is_missing
            or len({(s.layout.shape, s.dtype) for s in runs}) > 1
        ):
            return ""
        eager, theirs, low, high, *others = (_picked(s.values, places) for s in runs)
        slack = torch.stack([_slack(s, places) for s in (own, *ends)]).amax(0)
        # Or a draw that lifts some elements and lowers others is lost. A mixed one has no sweep.
        rises = 1 - 2 * ((high < low) & (own.tolerance.marks.flatten()[places] < Mark.MIXED))
        for side, values in enumerate((eager, theirs)):
            ranks, varies = _ranks(torch.stack([values, *others]) * rises, slack)
            halves = torch.where(2 * ranks > len(others), 1, -1) * varies
            signs = torch.stack([halves, _order(values * rises, others[0] * rises, slack)])
            known = self._signs[side][:, numbers]
            self._signs[side][:, numbers] = known.where(known.any(0), signs.to(known))
        is_half = own.values is not None and roundoff(own.values.dtype) > roundoff(torch.float32)
        ranks = ranks[varies]
        if self._is_uneven(ranks, len(others) + 1, _MOST_HALVES if is_half else _MOST_DRAWS):
            ours, backends = (summary(side[varies]) for side in (others[0], theirs))
            return f"its {len(ranks)} random draws have another distribution: {backends}, where eager has {ours}"
        if (lag := self._lag(self._signs[1])) and not self._lag(self._signs[0]):
            return f"its random draws are not independent: each follows the one {lag} before it"
        return ""

    def _is_uneven(self, ranks: Tensor, choices: int, most: int) -> bool:
        """By Chernoff's bound, on the count in each interval of ranks."""
        if len(ranks) == 0:
            return False
        below = torch.bincount(ranks + 1, minlength=choices + 1).cumsum(0).double() / len(ranks)
        starts, stops = torch.triu_indices(choices + 1, choices + 1, 1)
        seen, due = below[stops] - below[starts], (stops - starts).double() / choices
        entropy = seen.xlogy(seen / due) + (1 - seen).xlogy((1 - seen) / (1 - due))
        surprise = min(len(ranks), most) * entropy[due < 1].max()
        return bool(surprise > self._surprise + math.log(2 * len(starts)))

    def _lag(self, signs: Tensor) -> int:
        """The distance at which they agree or disagree too often, by Hoeffding's bound; or 0."""
        if len(known := signs.any(0).nonzero()) < FEWEST_DRAWS:
            return 0
        signs = signs[:, int(known[0]) : int(known[-1]) + 1]
        sums, counts = (_autocorrelation(x.double())[:, 1:] for x in (signs, signs.abs()))
        surprise = (sums**2 / (2 * counts.clamp(min=1))).amax(0)
        is_found = surprise.max() > self._surprise + math.log(2 * len(surprise))
        return 1 + int(surprise.argmax()) if is_found else 0


def draws_in(own: Snapshot) -> tuple[Tensor, Tensor]:
    """The numbers of the draws that a field shows, and the flat place of one element for each."""
    if own.tolerance is None or own.tolerance.draws is None:
        return torch.zeros(0, dtype=torch.int64), torch.zeros(0, dtype=torch.int64)
    numbers, places = (
        (own.tolerance.draws * is_open(own.tolerance.marks)).flatten().sort(stable=True)
    )
    is_first = numbers.diff(prepend=numbers.new_zeros(1)) > 0
    return numbers[is_first][:_MOST_DRAWS], places[is_first][:_MOST_DRAWS]


def _picked(values: Tensor | None, places: Tensor) -> Tensor:
    assert values is not None
    return widen(values.flatten()[places]).real


def _slack(run: Snapshot, places: Tensor) -> Tensor:
    """What rounding can do, so that it orders no values."""
    if run.values is None or run.tolerance is None or run.tolerance.spread is None:
        return torch.zeros(len(places), dtype=torch.float64)
    last_place = roundoff(run.values.dtype) * magnitude(_picked(run.values, places))
    return MARGIN * torch.maximum(
        magnitude(_picked(run.tolerance.spread.expand(run.values.shape), places)), last_place
    )


def telling_statistic(got: Tensor, fair: Sequence[Tensor]) -> tuple[int, float]:
    """Which of `statistics` lies furthest from that of the fair runs, and half of that distance."""
    theirs, usual = statistics(got), torch.stack(list(map(statistics, fair)))
    gaps = (theirs - usual.mean(0)).abs().nan_to_num(0)
    at = int((gaps / usual.std(0)).nan_to_num(0).argmax())
    return at, float(gaps[at]) / 2


def _order(a: Tensor, b: Tensor, slack: Tensor) -> Tensor:
    return (a > b + slack).long() - (b > a + slack).long()


def _ranks(runs: Tensor, slack: Tensor) -> tuple[Tensor, Tensor]:
    """That of the first run, with ties broken at random, and where the runs differ at all.

    Nearness is not transitive, so each run is first scored against all the others alike.
    """
    scores = torch.stack([_order(run, runs, slack).sum(0) for run in runs])
    keys = scores + torch.rand(scores.shape, generator=torch.Generator().manual_seed(0)).double()
    return (keys[1:] < keys[0]).sum(0), scores.any(0)


def _autocorrelation(rows: Tensor) -> Tensor:
    size = rows.shape[-1]
    padded = 1 << (2 * size).bit_length()
    power = torch.fft.rfft(rows, padded).abs() ** 2
    return torch.fft.irfft(power, padded)[:, :size].round()  # type: ignore[no-any-return]


def statistics(x: Tensor) -> Tensor:
    """A script cannot compare draws, and compares one of these."""
    flat = x.detach().cpu().flatten()
    flat = (flat.real if flat.is_complex() else flat).double().nan_to_num(0, 0, 0)
    power = torch.fft.rfft((flat != 0) + flat.argsort().argsort() / len(flat)).abs()[1:] ** 2
    periodicity = (power**2).sum() / power.sum() ** 2
    shares = (flat == 0).double().mean()
    return torch.stack([flat.mean(), flat.abs().mean(), flat.std(), shares, periodicity])


def summary(values: Tensor) -> str:
    zeros = (values == 0).double().mean()
    return f"mean {values.mean():.3g}, deviation {values.std():.3g} and {zeros:.0%} zeros"
