"""Calls both sides many times with other seeds, and compares the distributions of their results.

One call says little about a few draws, or about a sum of many.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.protocol.verdict import Diff
from harness.worker.errors import raise_if_ours
from harness.worker.oracle.answers.distribution import FAIR_DRAWS, summary
from harness.worker.oracle.answers.draws import identity_of, is_coarse
from harness.worker.oracle.answers.randomness import Drawn
from harness.worker.oracle.answers.two_sample import from_one_state, picked, surprise
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.objects import state_of
from harness.worker.oracle.calls.observe import Observer
from harness.worker.oracle.comparison import KINDS
from harness.worker.oracle.shadow.higher_order import uncompiled
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import tensors_in
from harness.worker.reference import Reference

_FALSE_ALARMS = 1e-7  # the chance in one row, which its fields and both counts of runs share
_RUNS, _MOST_RUNS, _FEWEST_RUNS = 128, 640, 60  # on each side
_DOUBT = 0.1  # a chance below this is worth more runs
_SEEDS = 10**6  # that each side has to itself


class NotRepeatableError(Exception):
    """Further calls would be no fair sample. The message says why."""


class Resampling:
    """`backend` has made the case's calls. It makes them again, so nothing is compiled afresh."""

    def __init__(self, reference: Reference, backend: Observer, fields: Sequence[Drawn]) -> None:
        self._reference, self._backend, self._fields = reference, backend, fields
        self._start: dict[str, Tensor] = {}
        self.tested: list[Drawn] = []

    def diffs(self, *, is_costly: bool) -> list[Diff]:
        """Where eager's draws are coarse, a backend may have those or exact ones."""
        is_coarse = self._watch_draws()
        counts = (_FEWEST_RUNS,) if is_costly else (_RUNS, _MOST_RUNS)
        found = self._against(self._reference.observer, counts)
        if found and is_coarse:
            modes = _Draws().modes  # type: ignore[no-untyped-call]
            exact = functools.partial(self._reference.observer, modes, plain_tensors=True)
            return found if self._against(exact, counts) else []
        return found

    def _against(self, observer: Callable[[], Observer], counts: Sequence[int]) -> list[Diff]:
        eager = observer()
        expected: list[list[Tensor]] = []
        actual: list[list[Tensor]] = []
        for count in counts:
            more = count - len(expected)
            expected += self._runs(eager, more, count * _SEEDS)
            groups = self._groups(self._repeatable(eager, observer()))
            actual += self._runs(self._backend, more, (count + 1) * _SEEDS)
            found = {group: self._surprise(group, expected, actual) for group in groups}
            for group, amount in found.items():
                if amount > math.log(2 * len(groups) / _FALSE_ALARMS):
                    return [self._diff(group, expected, actual)]
            if max(found.values()) < math.log(len(groups) / _DOUBT):
                break
        return []

    def _watch_draws(self) -> bool:
        """Whether any are coarse. A `reference` and an `fn` may each seed a generator."""
        watch = _Draws()  # type: ignore[no-untyped-call]
        for of_fn in {False, self._reference.loaded.reference is not None}:
            side = self._reference.observer(watch.modes, plain_tensors=True, of_fn=of_fn)
            drawn = []
            for seed in (_SEEDS, 2 * _SEEDS):
                watch.identities = set()
                self._once(side, itertools.count(seed))
                drawn.append(watch.identities)
            if drawn[0] & drawn[1]:
                raise NotRepeatableError("the case seeds a generator itself")
        return watch.is_coarse

    def _repeatable(self, used: Observer, fresh: Observer) -> list[int]:
        """The fields that depend on nothing but the seed, whichever calls came before."""
        runs: list[list[Tensor]] = []
        for side in (used, fresh):
            self._runs(side, 0, (3 + len(runs)) * _SEEDS)
            runs += self._runs(side, 1, 5 * _SEEDS)
        pairs = enumerate(zip(*runs, strict=True))
        found = [at for at, (a, b) in pairs if len(a) and a.nan_to_num().equal(b.nan_to_num())]
        if not found:
            raise NotRepeatableError("its results depend on earlier calls")
        self.tested = [self._fields[at] for at in found]
        return found

    def _groups(self, positions: list[int]) -> list[tuple[int, ...]]:
        """Each field alone, and then with the first output, since one draw may decide both."""
        firsts: dict[int, int] = {}
        for at in positions:
            if self._fields[at].key[0] == "outputs":
                firsts.setdefault(self._fields[at].call, at)
        pairs = ((at, firsts.get(self._fields[at].call, at)) for at in positions)
        return [*((at,) for at in positions), *(pair for pair in pairs if pair[0] != pair[1])]

    def _runs(self, side: Observer, count: int, seed: int) -> list[list[Tensor]]:
        seeds, shares_state = itertools.count(seed), side.contract.shares_state
        return from_one_state(
            lambda: self._once(side, seeds),
            count,
            lambda: state_of(side.fn, (), side.loaded.namespace) if shares_state else {},
            self._start,
        )

    def _once(self, side: Observer, seeds: Iterator[int]) -> list[Tensor]:
        reference, once = self._reference, replace(side.contract, repeats=1)
        placement = reference.backend.placement
        place = (placement if side is self._backend else placement.of_reference).frames
        calls = side.again(seeds).observe(reference.schedule.turns(side.loaded, once, place))
        if error := calls[-1].error:
            raise_if_ours(error)
            raise NotRepeatableError(f"another call raises {describe_error(error)}")
        seen = [{key: snapshot.values for key, snapshot in call.fields} for call in calls]
        values = (seen[field.call].get(field.key) for field in self._fields)
        return [picked([] if found is None else found) for found in values]

    def _rounding(self, group: tuple[int, ...], expected: list[list[Tensor]]) -> float:
        def relative(at: int) -> float:
            peak = torch.cat([run[at] for run in expected]).nan_to_num(0, 0, 0).abs().max()
            return self._fields[at].relative_rounding(float(peak))

        return max(map(relative, group))

    def _surprise(
        self, group: tuple[int, ...], expected: list[list[Tensor]], actual: list[list[Tensor]]
    ) -> float:
        ours, theirs = ([[run[at] for at in group] for run in side] for side in (expected, actual))
        return surprise(ours, theirs, self._rounding(group, expected))

    def _diff(
        self, group: tuple[int, ...], expected: list[list[Tensor]], actual: list[list[Tensor]]
    ) -> Diff:
        first, *others = fields = [self._fields[at] for at in group]
        ours, theirs = (
            summary(torch.cat([run[group[0]] for run in s])) for s in (expected, actual)
        )
        if others:
            what = f"it does not go with {others[0].name} as it does in eager"
        else:
            what = f"its elements have another joint distribution: {theirs}, where eager has {ours}"
        return Diff(
            KINDS[first.key[0]],
            first.name,
            FAIR_DRAWS,
            "others",
            first.call * self._backend.contract.repeats + 1,
            f"over {len(actual)} calls with other seeds, {what}",
            spots=tuple(field.spot for field in fields),
            allowed=self._rounding(group, expected),
            runs=len(actual),
        )


class _Draws(TorchDispatchMode):
    """Notes which numbers are drawn, and draws the coarse ones again in float32."""

    identities: set[object] | None = None
    is_coarse = False

    def modes(self) -> Sequence[Any]:
        return self, uncompiled()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Invocation.bind(op, args, kwargs or {})
        if call.has_wrapper:
            return NotImplemented
        if call.is_random and self.identities is not None:
            self.identities.add(identity_of(call))
        result = op(*args, **(kwargs or {}))
        if call.is_random and is_coarse(call, outputs := tensors_in(result)):
            self.is_coarse = True
            outputs[0].copy_(tensors_in(call(_in_float32))[0])
        return result


def _in_float32(_: str, leaf: Any) -> Any:
    if isinstance(leaf, Tensor) and leaf.is_floating_point():
        return leaf.float()
    return torch.float32 if isinstance(leaf, torch.dtype) else leaf
