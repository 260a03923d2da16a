"""With nothing planted: how many new findings repeat a shipped one, and whether the gates stay green.

    python -m benchmarks.duplicates OUT SEED

It runs 300 cases on inductor, the same `--against` this build, and the README's first command.
A new finding counts as a duplicate if its case has the symptom and all the ops and traits of a
shipped finding that the run met. It exits 1 for more than one, or if either of the others fails.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF
from harness.store.folder import load_run
from harness.triage.ablation import could_have


def status(out, *options):
    return subprocess.run(
        [*STRIDEDIFF, "run", "--out", out, *options], capture_output=True
    ).returncode


def main(out, seed):
    cases = ("-b", "inductor", "--cases", "300", "--seed", seed)
    status(Path(out, "cases"), *cases, "--triage-budget", "900")
    run, duplicates = load_run(Path(out, "cases")), 0
    known = [f for f in run.findings.values() if f.state == "known" and f.signature]
    for new in (f for f in run.listed_findings() if f.state == "new"):
        alike = (
            f for f in known if new.signature is None or f.signature.kind == new.signature.kind
        )
        twins = [f.id for f in alike if f.stage == new.stage and could_have(f.signature, new.case)]
        duplicates += bool(twins)
        print(new.id, new.title, *twins, flush=True)
    against = status(Path(out, "against"), *cases, "--no-triage", "--against", sys.executable)
    readme = status(Path(out, "readme"))
    print(f"{duplicates} duplicates; exit status {against} with --against, {readme} for the README")
    return duplicates > 1 or bool(against or readme)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
