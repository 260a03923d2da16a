"""Of one run's serious rows, the share that has the id of a finding in another run.

    stridediff run --cases 2000 -b aot_eager --no-known --seed 0 --triage-budget 1800 --out first
    stridediff run --cases 2000 -b aot_eager --no-known --seed 1 --triage-budget 1800 --out second
    python -m benchmarks.stable_ids first second

A row with several findings counts only if the first run had them all. It exits 1 below 85%.
"""

import sys
from pathlib import Path

from harness.store.folder import load_run


def main(first, second):
    ids = {finding.id for finding in load_run(Path(first)).listed_findings()}
    run = load_run(Path(second))
    serious = [
        [name for name in names if run.findings[name].severity != "drift"] or names
        for row, names in run.assignments.items()
        if names and run.verdicts[row].severity != "drift"
    ]
    found = sum(ids.issuperset(names) for names in serious)
    print(f"{found} of {len(serious)} serious rows ({found / len(serious):.0%})")
    return found < 0.85 * len(serious)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
