"""The share of a 15-minute run that goes into triage, with the shipped known findings.

    python -m benchmarks.triage_share OUT SEED

It exits 1 above 30%.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF
from harness.store.folder import load_run


def main(out, seed):
    command = [*STRIDEDIFF, "run", "--budget", "900", "--seed", seed, "--out", out]
    subprocess.run(command, capture_output=True)
    run = load_run(Path(out))
    new = [finding for finding in run.listed_findings() if finding.state == "new"]
    share = run.ending.triage_seconds / run.ending.seconds
    print(f"triage: {run.ending.triage_seconds:.0f} of {run.ending.seconds:.0f} s ({share:.0%})")
    print(f"{len(run.verdicts)} rows, {len(run.diverged)} of them divergent")
    print(f"{len(new)} new findings, {sum(f.signature is None for f in new)} of them not reduced")
    return share > 0.3


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
