"""What a run with a budget has got out of its time.

    stridediff run --budget 1800 --no-known --seed N --out DIR
    python -m benchmarks.half_hour DIR [PYTHON]

With PYTHON, whose torch is newer, it also counts the findings whose symptom is gone there.
"""

import sys
from collections import Counter
from pathlib import Path

from harness.campaign.bisection import Health, health_of
from harness.protocol.verdict import Severity
from harness.runner.pool import Pool, default_jobs
from harness.store.finding import symptom_of
from harness.store.folder import load_run


def main(folder, python=None):
    run = load_run(Path(folder))
    findings = [f for f in run.listed_findings() if not f.duplicate_of]
    serious = [f for f in findings if f.severity != Severity.DRIFT]
    print(f"triage: {run.ending.triage_seconds:.0f} of {run.ending.seconds:.0f} s")
    print(f"{len(findings)} findings, {len(serious)} serious")
    print(f"serious and unreduced: {sum(f.signature is None for f in serious)}")
    print("executed:", dict(run.executed))

    rows = [row for row in run.verdicts.values() if row.compilations]
    calls, compilations = (
        sum(getattr(r, name) for r in rows) for name in ("calls", "compilations")
    )
    extra = sum(row.extra_seconds for row in rows)
    rest = sum(row.seconds for row in rows) - extra
    print(f"{calls / compilations:.1f} calls for each compilation, in {extra / rest:.1%} more time")
    showing = run.rows_by_finding()
    changes = {f.id: {run.entries[case].extra_call for case, _ in showing[f.id]} for f in findings}
    for f in (f for f in findings if changes[f.id] and None not in changes[f.id]):
        print(f"only by extra calls ({', '.join(changes[f.id])}): {f.id} {f.title}")

    with Pool(default_jobs(), python=([python] if python else [])) as pool:

        def is_fixed(f):
            return f, health_of(pool, f.case, f.stage, symptom_of(f.diff))[0] is Health.GOOD

        reduced = [f for f in findings if f.signature and python]
        fixed = [f for f, is_gone in pool.each(is_fixed, reduced) if is_gone]
    for f in fixed:
        print(f"fixed: {f.id} {f.severity} {f.title}")
    print(f"reduced and fixed: {len(fixed)}", dict(Counter(str(f.severity) for f in fixed)))


if __name__ == "__main__":
    main(*sys.argv[1:])
