"""How fast inductor gets tested, and whether speed costs truth.

    python -m benchmarks.throughput ratio [CASES [SEED]]    against a plain compile loop
    python -m benchmarks.throughput recall [CASES [SEED]]   the verdicts with batching, and without
    python -m benchmarks.throughput jobs [CASES]            one worker against two
    python -m benchmarks.throughput pytest                  `pytest -n 2 cases`
    python -m benchmarks.throughput latency                 `--help` and `repro`

Every measured command starts with warm headers and no kernels.
"""

import csv
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.accounting import STRIDEDIFF, measure

ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def cold_kernels(folder):
    """Inductor keeps its precompiled headers elsewhere, and the warm-up makes sure of them."""
    environment = {**ONE_THREAD, "TORCHINDUCTOR_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    measure([*STRIDEDIFF, "backends", "-b", "inductor"], environment)
    return environment


def run(folder, cases, *options):
    out = Path(tempfile.mkdtemp(dir=folder))
    command = [*STRIDEDIFF, "run", "-b", "inductor", "--no-triage", "--cases", cases, "--out", out]
    cost = measure([*command, *options], cold_kernels(folder))
    with (out / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == int(cases)
    print(f"run {' '.join(options)}: {cost.cpu:.0f} CPU-s, {cost.wall:.0f} s", flush=True)
    return cost, rows


def ratio(folder, cases="400", seed="0"):
    ours, _ = run(folder, cases, "--jobs", "1", "--seed", seed)
    measure([*STRIDEDIFF, "generate", "--seed", seed, "--cases", cases, "--out", folder / "files"])
    loop = [sys.executable, "-m", "benchmarks.plain_loop", folder / "files"]
    plain = float(measure(loop, cold_kernels(folder)).output.split()[-1])
    print(f"plain loop: {plain:.0f} CPU-s\nratio: {plain / ours.cpu:.2f}")


def jobs(folder, cases="400"):
    one, two = (run(folder, cases, "--jobs", count)[0].wall for count in "12")
    print(f"speed-up: {one / two:.2f}")


def recall(folder, cases="400", seed="0"):
    on, off = (
        {
            row["case_id"]: (row["status"], row["kinds"])
            for row in run(folder, cases, "--seed", seed, *options)[1]
        }
        for options in ([], ["--no-batch"])
    )
    diverged = [name for name, (status, _) in off.items() if status == "diverged"]
    print(f"{sum(on[name] == off[name] for name in diverged)} of {len(diverged)} divergences found")
    print(
        "rows that differ:", {name: (off[name], on[name]) for name in off if on[name] != off[name]}
    )


def corpus(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "cases"]
    cost = measure(command, cold_kernels(folder))
    print(f"{cost.wall:.0f} s, {cost.cpu:.0f} CPU-s: {cost.output.splitlines()[-1]}")


def latency(folder):
    def median(command, environment=lambda: None, times=5):
        return statistics.median(measure(command, environment()).wall for _ in range(times))

    shown, imported = (
        median([*STRIDEDIFF, "--help"]),
        median([sys.executable, "-c", "import torch"]),
    )
    print(f"--help {shown:.2f} s, import torch {imported:.2f} s: {shown / imported:.2f}")
    case = Path(__file__).parents[1] / "cases/bugs/negative_bit_input_ignored.py"
    measure([*STRIDEDIFF, "run", case, "-b", "inductor", "--out", folder / "run"])
    (script,) = folder.glob("run/repros/*.py")
    commands = (
        [*STRIDEDIFF, "repro", script.stem, "--from", folder / "run"],
        [sys.executable, script],
    )
    again, alone = (median(command, lambda: cold_kernels(folder), 3) for command in commands)
    print(f"repro {again:.1f} s, its script {alone:.1f} s: {again / alone:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        chosen = {
            "ratio": ratio,
            "jobs": jobs,
            "recall": recall,
            "pytest": corpus,
            "latency": latency,
        }[sys.argv[1]]
        chosen(Path(scratch), *sys.argv[2:])
