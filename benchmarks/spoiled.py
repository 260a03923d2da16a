"""Spoils one element of one of eager's results in each generated case, and counts what is caught.

    python -m benchmarks.spoiled [SEED [CASES]]

A float moves by a quarter of its size, and at least by 0.25. An integer moves by 1, and a bool
flips. Only a `values` diff counts. It exits 1 if under 99% of the cases with a result are caught.
"""

import random
import sys
from collections import Counter

from harness.generate.cases import generate_case
from harness.ir.case import FileCase
from harness.protocol.requests import Compare, RunEager
from harness.runner.pool import Pool, default_jobs

BACKEND = """
import benchmarks.spoiled
reference = fn
fn = benchmarks.spoiled.spoiling(fn, {index})
"""


def spoiling(fn, seed):
    import torch
    from torch.utils import _pytree as pytree

    def call(*args):
        leaves, tree = pytree.tree_flatten(fn(*args))
        places = [at for at, x in enumerate(leaves) if x is not None and torch.as_tensor(x).numel()]
        if places:
            rng = random.Random(seed)
            at = rng.choice(places)
            x = torch.as_tensor(leaves[at])
            wrong = spoiled(x, tuple(map(rng.randrange, x.shape)))
            leaves[at] = wrong if x is leaves[at] else wrong.item()
        return pytree.tree_unflatten(leaves, tree)

    return call


def spoiled(x, index):
    wrong = x.new_zeros(x.shape).copy_(x)
    value = wrong.detach()[index]
    if x.is_floating_point() or x.is_complex():
        value.copy_(value + max(abs(value.item()), 1) / 4 if value.isfinite() else 1)
    else:
        value.copy_(~value if str(x.dtype) == "torch.bool" else value + 1)
    return wrong


def outcome(pool, seed, index):
    case = FileCase(str(index), generate_case(seed, index).code + BACKEND.format(index=index))
    verdict = pool.ask(Compare(case, "eager"))
    has_result = any(output.layout.numel for output in pool.ask(RunEager(case, "eager")).outputs)
    if any(diff.kind == "values" for diff in verdict.diffs):
        return "caught"
    if not has_result:
        return "no result"
    print(f"case {index}: {verdict.status}; {verdict.detail}", flush=True)
    return "skipped" if verdict.status == "skipped" else "missed"


def main(seed="0", cases="2000"):
    with Pool(default_jobs()) as pool:
        counts = Counter(pool.each(lambda i: outcome(pool, int(seed), i), range(int(cases))))
    share = counts["caught"] / (counts.total() - counts["no result"])
    print(f"{share:.2%} of those with a result are caught: {dict(counts)}")
    return share < 0.99


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
