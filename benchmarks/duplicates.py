"""With nothing planted: how many new findings repeat a shipped one, and whether the gates stay green.

    python -m benchmarks.duplicates OUT SEED

It runs 300 cases on inductor, the same `--against` this build, and the README's first command.
A new finding counts as a duplicate if a shipped one of its stage and kind has one of its ops, its
location, or two of its traits, unless the two raise different errors. That errs towards too many,
so read the pairs that it prints. It exits 1 for more than one, or if another run fails.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF
from harness.protocol.error_text import are_alike
from harness.store.folder import load_run
from harness.store.known import applies, known_for
from harness.triage.ablation import named_ops
from harness.triage.locate import is_narrow


def status(out, *options):
    command = [*STRIDEDIFF, "run", "--out", out, *options]
    return subprocess.run(command, capture_output=True).returncode


def resembles(new, entry):
    ours, theirs = new.signature, entry.signature
    if ours.error and theirs.error and not are_alike(ours.error, theirs.error):
        return False
    return (ours.stage, ours.kind) == (theirs.stage, theirs.kind) and (
        not {*named_ops(ours)}.isdisjoint(theirs.ops)
        or (is_narrow(new.location) and new.location == entry.location)
        or len({*ours.traits} & {*theirs.traits}) > 1
    )


def main(out, seed):
    cases = ("-b", "inductor", "--cases", "300", "--seed", seed)
    status(Path(out, "cases"), *cases, "--triage-budget", "900")
    run, duplicates = load_run(Path(out, "cases")), 0
    torch, entries = run.torch_for("inductor"), known_for(None).findings
    shipped = [entry for entry in entries if applies(entry, torch) or entry.id in run.findings]
    for new in (f for f in run.listed_findings() if f.state == "new"):
        twins = [entry.id for entry in shipped if new.signature is None or resembles(new, entry)]
        duplicates += bool(twins)
        print(new.id, new.title, *twins[:5], flush=True)
    against = status(Path(out, "against"), *cases, "--no-triage", "--against", sys.executable)
    readme = status(Path(out, "readme"))
    print(f"{duplicates} duplicates; exit status {against} with --against, {readme} for the README")
    return duplicates > 1 or bool(against or readme)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
