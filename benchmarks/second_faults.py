"""Plants a second fault in the op of each of 30 shipped findings, and sees whether it fails the run.

    python -m benchmarks.second_faults OUT [SEED [COUNT]]

The findings are those of wrong results under `aot_eager` or `inductor` that this torch still has.
The fault needs an argument, dtype or layout that the finding's case lacks, and adds 1 to the op's
result. Each run has only the first four generated cases that it affects. Every second fault also
goes through pytest and `--against`. It exits 1 if more than one in 30 is missed, or any of those,
or if they are fewer than a third of the faults that count.
"""

import itertools
import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF
from harness.codec import encode
from harness.generate.narrowed import narrowed_case
from harness.ir.filter import Filter, FilterError
from harness.ir.programs.labels import labels_of
from harness.ir.programs.node import Const
from harness.ir.properties.traits import dtypes_in
from harness.protocol.requests import Compare
from harness.protocol.verdict import Severity
from harness.runner.pool import Pool, default_jobs
from harness.store.folder import load_run
from harness.store.known import applies, known_for
from harness.store.migrations import CASE_VERSION
from harness.store.results import results_of, uncovered
from harness.triage.ablation import named_ops

PLANT, DRAWN, KEPT = "benchmarks.second_fault", 300, 4
LAYOUTS = {
    "offset": lambda x: x.offset > 0,
    "expanded": lambda x: any(s == 0 and n > 1 for n, s in zip(x.shape, x.stride, strict=True)),
    "stepped": lambda x: x.shape and x.shape[-1] > 1 and min(x.stride) > 1,
    "permuted": lambda x: (
        len(x.shape) > 1 and min(x.shape[-2:]) > 1 and 0 < x.stride[-2] < x.stride[-1]
    ),
}


def triggers(case, op):
    """Each that one of its steps has, with the name that dynamo's graph gives the step."""
    inputs = dict(zip(case.program.inputs, case.placed[0], strict=False))
    for step in case.program.nodes:
        name = step.spelling.rpartition(".")[2]
        if op not in labels_of(step) or not name.isidentifier():
            continue
        for key, value in step.kwargs:
            if key not in ("out", "inplace") and value not in (Const(None), Const(False), Const(0)):
                yield name, f"argument:{key}"
        if (operand := inputs.get(next(iter(step.reads), ""))) and operand.layout.numel:
            yield name, f"dtype:{operand.dtype}"
            yield from (
                (name, f"layout:{key}") for key, has in LAYOUTS.items() if has(operand.layout)
            )


def fault_for(entry, rng, seed):
    """The setting of the fault, and the cases that it affects."""
    op = rng.choice(named_ops(entry.signature))
    own = {trigger for _, trigger in triggers(entry.case, op)}
    own |= {f"dtype:{name}" for name in dtypes_in(entry.case)}
    own |= {f"layout:{name}" for name in entry.case.traits}
    try:
        wanted = Filter(wanted=Filter.parse(ops=[op]).all_required)
    except FilterError:
        return None
    found = defaultdict(list)
    for case in (narrowed_case(wanted, {}, seed, index) for index in range(DRAWN)):
        for name, trigger in () if case.dynamic else dict.fromkeys(triggers(case, op)):
            found[name, trigger].append(case)
    usable = sorted(key for key, cases in found.items() if key[1] not in own and len(cases) >= KEPT)
    if not (kinds := sorted({trigger.partition(":")[0] for _, trigger in usable})):
        return None
    kind = rng.choice(kinds)
    key = rng.choice([key for key in usable if key[1].startswith(kind)])
    return " ".join([entry.signature.stage, *key]), found[key][:KEPT]


def faults(pool, seed):
    rng, torch = random.Random(seed), pool.availability("aot_eager").environment["torch"]
    entries = [
        entry
        for entry in known_for(None).findings
        if entry.signature.stage in ("aot_eager", "inductor") and applies(entry, torch)
        if entry.signature.kind in ("values", "alias", "dtype", "shape")
        and named_ops(entry.signature)
    ]
    for entry in rng.sample(entries, len(entries)):
        is_there = pool.ask(Compare(entry.case, entry.signature.stage, batched=True)).diffs
        if is_there and (fault := fault_for(entry, rng, seed)):
            yield entry, *fault


def status(command, setting, folder=None):
    path = os.pathsep.join(map(str, filter(None, [os.getcwd(), folder])))
    environment = {**os.environ, "SECOND_FAULT": setting, "PYTHONPATH": path}
    return subprocess.run([*map(str, command)], env=environment, capture_output=True).returncode


def under_pytest(folder, stage, setting):
    """pytest has no `--import`, so torch loads the fault as it would a device's extension."""
    (info := folder / "site/fault-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: fault\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[torch.backends]\nfault = fault:load\n")
    (info.parent / "fault.py").write_text(f"def load():\n    import {PLANT}\n")
    command = [sys.executable, "-m", "pytest", "-p", "harness.pytest_plugin", folder / "cases"]
    command += ["--stridediff-backend", stage, "--stridediff-out", folder / "pytest"]
    return status(command, setting, info.parent)


def is_planted(pool, case, backend, diffs):
    """Whether torch without the fault has none of this."""
    usual = pool.ask(Compare(case, backend, batched=True))
    return any(d.severity != Severity.DRIFT for d in uncovered(diffs, results_of(usual.diffs)))


def planted_rows(pool, folder):
    """For each row that the fault has changed, whether it fails the run."""
    run = load_run(folder)
    return [
        any(run.fails(run.findings[name]) for name in names)
        for row, names in run.assignments.items()
        if is_planted(pool, run.entries[row[0]].case, row[1], run.verdicts[row].diffs)
    ]


def attempt(pool, out, number, entry, setting, cases):
    folder, stage = out / f"{number}", entry.signature.stage
    (folder / "cases").mkdir(parents=True)
    for case in cases:
        text = json.dumps({"version": CASE_VERSION, "case": encode(case)})
        (folder / f"cases/{case.id}.json").write_text(text)
    command = [*STRIDEDIFF, "run", folder / "cases", "-b", stage, "--jobs", 1, "--import", PLANT]
    failed = status([*command, "--out", folder / "run"], setting) == 1
    if not (rows := planted_rows(pool, folder / "run")):
        print(f"{entry.id} {setting}: it changed no row, and is not counted", flush=True)
        return None
    run = load_run(folder / "run")
    scripts = (f for f in run.listed_findings() if run.fails(f) and f.script_state == "reproduces")
    found = {"run": failed and any(is_planted(pool, f.case, f.stage, [f.diff]) for f in scripts)}
    if number % 2 == 0:
        failed = under_pytest(folder, stage, setting) == 1
        found["pytest"] = failed and any(planted_rows(pool, folder / "pytest"))
        against = [
            *command,
            "--no-triage",
            "--against",
            sys.executable,
            "--out",
            folder / "against",
        ]
        found["against"] = status(against, setting) == 1
    print(f"{entry.id} {setting}: {found}; {sum(rows)} of {len(rows)} rows fail", flush=True)
    return found | {"rows": rows}


def main(out, seed="0", count="30"):
    results = []
    with Pool(default_jobs()) as pool:
        numbered = enumerate(faults(pool, int(seed)))
        while chosen := list(itertools.islice(numbered, int(count) - len(results))):
            done = pool.each(lambda pair: attempt(pool, Path(out), pair[0], *pair[1]), chosen)
            results += filter(None, done)
    caught = {way: [r[way] for r in results if way in r] for way in ("run", "pytest", "against")}
    caught["rows"] = [fails for result in results for fails in result["rows"]]
    print(", ".join(f"{way}: {sum(each)} of {len(each)}" for way, each in caught.items()))
    return (
        sum(caught["run"]) < int(count) * 29 / 30
        or len(caught["pytest"]) < int(count) / 3
        or not all(caught["pytest"] + caught["against"])
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
