"""Plants a fault for each feature, and reduces the first of 1,000 default cases that exposes it.

    python -m benchmarks.features [FEATURE ...]

Exits 1 if a fault survives, if reduction loses its feature, or if its script does not reproduce.
"""

import sys

from harness.generate.cases import generate_case
from harness.ir.properties.registry import FEATURES, features_in
from harness.protocol.requests import Compare
from harness.runner.pool import Pool, default_jobs
from harness.triage.investigate import investigate
from harness.triage.repros import with_tried_script
from harness.triage.trials import Trials
from tests.planted_features import TRIGGERS

CASES = 1000


def exposed(pool, name, cases):
    """The index of the first case that shows the fault, and its finding."""
    backend = f"tests.planted_features:needs_{name.replace('-', '_')}"
    trials = Trials(pool).limited(lambda: None, width=1)
    try:
        for index, case in enumerate(cases):
            if not FEATURES[name].is_in(case):  # to save time: the others could only find it sooner
                continue
            verdict = pool.ask_again(Compare(case, backend, needs_result=True))
            if verdict.severity == "wrong" and not pool.ask_again(Compare(case, "dynamo")).diffs:
                finding = investigate(trials, case, verdict)
                return index, finding and with_tried_script(pool, finding)
        return None, None
    finally:
        pool.stop(backend)


def report(pool, name, cases):
    index, finding = exposed(pool, name, cases)
    if finding is None:
        print(
            f"{name:22} FAILED: {'never exposed' if index is None else 'not reduced'}", flush=True
        )
        return False
    kept = features_in(finding.case)
    is_good = name in kept and finding.script_state == "reproduces"
    others = [other for other in kept if other not in (name, "long-dim")]
    print(
        f"{name:22} case {index:3}, {len(finding.case.ops):2} steps, "
        f"{len(finding.script.splitlines()):3} lines, {finding.script_state}; "
        f"{'also' if name in kept else 'LOST; it has'} {' '.join(others) or 'nothing'}",
        flush=True,
    )
    return is_good


def main(*names):
    cases = [generate_case(0, index) for index in range(CASES)]
    with Pool(default_jobs()) as pool:
        return not all([*pool.each(lambda name: report(pool, name, cases), names or TRIGGERS)])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
