"""Spoils eager's own answer to generated cases in four ways, and counts what the oracle calls wrong.

    python -m benchmarks.spoiled [SEED [CASES]]

A spoil counts if it changes a value by more than rounding could. That is decided apart from the
oracle: by more than 8 times what moving each float of the inputs by its last place does to that
element. It prints every spoil that passes, and exits 1 if under 99% of a kind are caught.
"""

import functools
import random
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import torch

from harness.errors import SkipError
from harness.generate.cases import generate_case
from harness.protocol.names import BackendName
from harness.runner.pool import default_jobs
from harness.worker.backends.eager import Eager
from harness.worker.judging import judge_calls
from harness.worker.oracle.arithmetic import (
    differing,
    distance,
    is_inexact,
    magnitude,
    underflow,
    widen,
)
from harness.worker.oracle.shadow.operators import ShadowRunError
from harness.worker.reference import Reference

NUDGES, MARGIN = 4, 8


def one_of(places, rng):
    return rng.choice(places.flatten().nonzero().flatten().tolist())


def doubled(x, rng):
    wrong, at = x.clone(), one_of(magnitude(x) > 0, rng)
    wrong.view(-1)[at] = False if x.dtype == torch.bool else x.view(-1)[at] * 2
    return wrong


def zeroed(x, rng):
    wrong, sizes = x.clone(), magnitude(x)
    wrong.view(-1)[one_of(sizes == sizes[sizes > 0].min(), rng)] = 0
    return wrong


def scaled(x, rng):
    return x * 1.01


def is_result(key, snapshot):
    return key[0] in ("outputs", "gradients")


def is_wide_result(key, snapshot):
    x = snapshot.values
    return is_result(key, snapshot) and is_inexact(x) and x.dtype.to_real().itemsize >= 4


def is_state(key, snapshot):
    return key[0] in ("inputs", "state") and not snapshot.is_unchanged


SPOILS = {
    "one element doubled": (doubled, is_result),
    "the smallest element zeroed": (zeroed, is_result),
    "a whole result times 1.01": (scaled, is_wide_result),
    "an element of state doubled": (doubled, is_state),
}


def nudged_runs(reference):
    """Eager, with each float of the inputs moved by the last place of the case's coarsest type."""
    schedule, code = reference.schedule, reference.case.code
    exact, runs = schedule.contents, []
    halves = [torch.finfo(t).eps for t in (torch.bfloat16, torch.float16) if str(t) in code]
    for number in range(NUDGES):
        generator = torch.Generator().manual_seed(number)

        def nudged(flat, generator=generator):
            if not is_inexact(flat):
                return flat
            signs = 2.0 * torch.randint(2, flat.shape, generator=generator).double() - 1
            return (widen(flat) * (1 + signs * max(*halves, torch.finfo(flat.dtype).eps, 0))).to(
                flat.dtype
            )

        schedule.contents = [list(map(nudged, flats)) for flats in exact]
        runs.append([dict(seen.fields) for seen in reference.run()])
    schedule.contents = exact
    return runs


def is_beyond_rounding(right, wrong, others):
    moves = torch.zeros(right.shape, dtype=torch.float64)
    for other in others:
        if other.shape == right.shape:
            moves = moves.maximum(distance(widen(other), widen(right)))
    return (distance(widen(wrong), widen(right)) > MARGIN * moves + underflow(right.dtype)).any()


def outcomes(seed, index):
    """For each kind of spoil that this case has a place for."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    case, backend = generate_case(seed, index), Eager(BackendName.parse("eager"))
    backend.begin(case)
    reference, rng, found = Reference(case, backend), random.Random(index), []
    try:
        expected = reference.expected()
    except SkipError:
        return []
    runs = nudged_runs(reference)
    for name, (spoil, applies) in SPOILS.items():
        places = [
            (call, key, s.values)
            for call, seen in enumerate(expected)
            for key, s in seen.fields
            if not seen.error
            and s.values is not None
            and applies(key, s)
            and magnitude(s.values).any()
        ]
        if not places:
            continue
        call, key, right = rng.choice(places)
        wrong, actual = spoil(right, rng), list(expected)
        others = [run[call][key].values for run in runs if run[call:] and key in run[call]]
        if not is_beyond_rounding(right, wrong, others):
            found.append((name, "within rounding"))
            continue
        actual[call] = expected[call].changed(
            lambda k, s, key=key, wrong=wrong: replace(s, values=wrong) if k == key else s
        )
        actual[call].later = {}
        try:
            outcome = judge_calls(reference, expected, actual).outcome
        except (Exception, ShadowRunError) as error:
            found.append((name, "missed"))
            print(f"case {index}, {name}: the oracle fails: {error!r}: {error.__cause__!r:.200}")
            continue
        if outcome.wrong:
            found.append((name, "caught"))
            continue
        found.append((name, "missed"))
        where = differing(wrong, right)
        why = "; ".join([*map(str, outcome.diffs), *{why for why, _ in outcome.left_out}])
        shown = f"{key[1]} of {key[0]}, {right.dtype}, {right[where][0].item():.3g}"
        print(f"case {index}, {name}: {shown}; {why}", flush=True)
    return found


def main(seed="0", cases="2000"):
    with ProcessPoolExecutor(default_jobs()) as pool:
        found = pool.map(functools.partial(outcomes, int(seed)), range(int(cases)))
        counts = Counter(outcome for some in found for outcome in some)
    shares = []
    for name in SPOILS:
        caught, missed, small = (counts[name, o] for o in ("caught", "missed", "within rounding"))
        shares.append(caught / max(caught + missed, 1))
        print(
            f"{name}: {caught} of {caught + missed} ({shares[-1]:.2%}); {small} more are within rounding"
        )
    return min(shares) < 0.99


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
