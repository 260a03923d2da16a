"""Runs 1,000 version-1 cases, and lists the rows whose verdict is not the one stored with them.

    python -m benchmarks.stored_verdicts

The first release gave those verdicts on torch 2.13, with AVX-512. It exits 1 if any differs,
other than those in `CORRECTED`. Whether inductor crashes on case c7d9240bbdf6 or
gives wrong values depends on the machine.
"""

import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path

from harness.codec import decode
from harness.ir.case import GeneratedCase
from harness.protocol.requests import Compare
from harness.runner.pool import Pool, default_jobs

PATH = Path(__file__).parents[1] / "tests/formats/v1/verdicts.jsonl.gz"
# That release let argmax give any of the equal values, where PyTorch promises the first.
CORRECTED = {
    ("54761b5bd142", "inductor"): ["diverged", "values"],
    ("853a08d4d6fd", "inductor"): ["diverged", "values"],
}


def load():
    return [json.loads(line) for line in gzip.decompress(PATH.read_bytes()).splitlines()]


def main():
    stored, jobs = {}, defaultdict(list)
    for row in load():
        for backend, verdict in row["verdicts"].items():
            stored[row["id"], backend] = verdict
            jobs[backend].append(Compare(decode(GeneratedCase, row["case"]), backend))
    stored |= CORRECTED
    changed = 0
    with Pool(default_jobs()) as pool:
        for backend, todo in jobs.items():
            size = 75 if pool.availability(backend).batches else 1
            batches = (todo[at : at + size] for at in range(0, len(todo), size))
            for verdict in (v for batch in pool.each(pool.verdicts, batches) for v in batch):
                if (then := stored[verdict.case_id, backend]) != [verdict.status, verdict.kinds]:
                    changed += 1
                    print(
                        verdict.case_id, backend, "was", *then, "is", verdict.status, verdict.detail
                    )
    print(f"{len(stored) - changed} of {len(stored)} rows have their stored verdict")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
