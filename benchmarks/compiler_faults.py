"""Counts the findings that ten faults inside inductor give, and those that name the right place.

    python -m benchmarks.compiler_faults OUT [SEED [FAULT ...]]

Each run has six generated cases for each of three ops, and `--against` the torch without the fault.
It exits 1 unless each fault shows through three ops, they give at most 12 findings, and 8 are located.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF
from benchmarks.compiler_fault import FAULTS
from harness.campaign.generation import Generation
from harness.codec import encode
from harness.runner.pool import Pool, default_jobs
from harness.store.folder import load_run
from harness.store.migrations import CASE_VERSION
from harness.store.options import Options

CASES = 6  # some are empty or complex, and never reach the fault


def attempt(folder, fault, seed):
    (location, ops), drawn = FAULTS[fault], {}
    (folder / "cases").mkdir(parents=True)
    for op in ops.split():
        options = Options().but(ops=(op,), seed=seed, cases=CASES)
        for entry in Generation.of(options, Pool()).entries():
            text = json.dumps({"version": CASE_VERSION, "case": encode(entry.case)})
            (folder / f"cases/{entry.case.id}.json").write_text(text)
            drawn[entry.case.id] = op
    command = [*STRIDEDIFF, "run", folder / "cases", "-b", "inductor", "--out", folder / "run"]
    command += ["--jobs", "1", "--import", "benchmarks.compiler_fault", "--against", sys.executable]
    subprocess.run(command, env={**os.environ, "COMPILER_FAULT": fault}, capture_output=True)
    run = load_run(folder / "run")
    found = [f for f in run.listed_findings() if f.standing == "regression"]
    rows = (row for f in found for row in run.rows_by_finding()[f.id])
    through = {drawn[Path(run.entries[case].case.name).stem] for case, _ in rows}
    print(f"{fault}, through {len(through)} ops, in {run.ending.seconds:.0f} s:", flush=True)
    for finding in found:
        print(f"  {finding.id} [{finding.location}] {finding.title}", flush=True)
    return len(through), len(found), any(f.location == location for f in found)


def main(out, seed="0", *faults):
    with ThreadPoolExecutor(default_jobs()) as threads:
        done = threads.map(lambda name: attempt(Path(out, name), name, int(seed)), faults or FAULTS)
        through, findings, located = zip(*done, strict=True)
    print(f"{sum(findings)} findings for {len(findings)} faults, {sum(located)} located")
    return min(through) < 3 or sum(findings) > 12 or sum(located) < 8


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
