"""Qualifies a GPU from a bare checkout: python tools/qualify_gpu.py --out DIR

It runs the CUDA tests, and the corpus and generated cases on each CUDA backend and on both
emulations. The status is 1 if a test fails, or if a backend could not be tested.
"""

import argparse
import contextlib
import csv
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_REPORT_SECONDS = 25  # for the cases in flight to be given up, and the tables to be written
_CASE_SECONDS = 100
_HARDWARE = (
    "import platform, torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() "
    "else 'no GPU', f'torch {torch.__version__}', f'Python {platform.python_version()}', sep=', ')"
)
Row = dict[str, str]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "cases"], help="case files")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--device", default="cuda", help="cpu:0 rehearses it without a GPU")
    parser.add_argument("--cases", type=int, default=200, help="the most generated cases")
    parser.add_argument("--seconds", type=float, default=460, help="the limit for all of it")
    chosen = parser.parse_args()
    try:
        chosen.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"{chosen.out}: {error.strerror}")
    return chosen


def start(log: Path, *arguments: object) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with log.open("wb") as file:
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": path},
            stdout=file,
            stderr=file,
        )


def finish(processes: list[subprocess.Popen[bytes]], deadline: float) -> None:
    """Interrupted, both pytest and stridediff report what they have."""
    for stop, at in ((signal.SIGINT, deadline - _REPORT_SECONDS), (signal.SIGKILL, deadline)):
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, at - time.monotonic()))
        for process in processes:
            process.send_signal(stop)
    for process in processes:
        process.wait()


def compared(rows: list[Row], emulation: str, real: str) -> list[Row]:
    """One row for each case that both have a verdict on."""
    theirs = {row["case_id"]: row for row in rows if row["backend"] == real}
    pairs = (
        (r, theirs[r["case_id"]])
        for r in rows
        if r["backend"] == emulation and r["case_id"] in theirs
    )
    return [
        {
            "case_id": ours["case_id"],
            "case": ours["case"],
            "emulation": emulation,
            "real": real,
            "outcome": outcome(ours, other),
            "emulated_detail": ours["detail"],
            "real_detail": other["detail"],
        }
        for ours, other in pairs
    ]


def outcome(emulated: Row, real: Row) -> str:
    statuses = (emulated["status"], real["status"])
    if not set(statuses) <= {"match", "diverged"}:
        return "not comparable"
    if statuses[0] != statuses[1]:
        return f"only the {'emulation' if statuses[0] == 'diverged' else 'device'} diverges"
    if statuses[0] == "match":
        return "both match"
    return "diverge alike" if emulated["kinds"] == real["kinds"] else "diverge differently"


def agreement(outcomes: list[str]) -> str:
    agreeing = outcomes.count("both match") + outcomes.count("diverge alike")
    return f"agrees on {agreeing} of {len(outcomes) - outcomes.count('not comparable')} cases"


def main() -> int:
    chosen = options()
    out, device, deadline = chosen.out.resolve(), chosen.device, time.monotonic() + chosen.seconds
    real = [f"{name}@{device}" for name in ("eager", "inductor", "cudagraph-trees", "aoti")]
    pairs = {"inductor-triton": real[1], "cudagraph-trees@cpu": real[2]}
    backends, cores = [*real, *pairs], len(os.sched_getaffinity(0))
    run = ["-m", "harness", "run", *(path.resolve() for path in chosen.paths), "--seed", 0]
    run += ["-b", ",".join(backends), "--cases", chosen.cases, "--no-triage", "--no-known"]
    run += ["--budget", max(1, chosen.seconds - _CASE_SECONDS), "--timeout", _CASE_SECONDS]
    run += ["--jobs", max(2, cores * 3 // 4), "--out", out / "run"]
    tests = [
        "-m",
        "pytest",
        "tests/worker/backends",
        "-rs",
        "-m",
        "gpu" if "cuda" in device else "rehearsal",
    ]
    tests += ["-n", cores // 4, "-p", "no:cacheprovider"]
    processes = [
        start(out / "run.log", *run),
        start(out / "tests.log", *tests),
        start(out / "hardware.txt", "-W", "ignore", "-c", _HARDWARE),
    ]
    finish(processes, deadline)

    rows: list[Row] = []
    if (results := out / "run/results.csv").exists():
        with results.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
    comparison = [row for pair in pairs.items() for row in compared(rows, *pair)]
    with (out / "emulations.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(comparison[0]) if comparison else ["case_id"])
        writer.writeheader()
        writer.writerows(comparison)

    executed = {row["backend"] for row in rows if row["status"] in ("match", "diverged")}
    problems = [f"{name} executed no case" for name in backends if name not in executed]
    problems += (
        ["stridediff failed on a row"] if any(r["status"] == "harness-error" for r in rows) else []
    )
    problems += ["the tests did not pass"] if processes[1].returncode else []
    lines = [last_line(out / "hardware.txt")]
    lines += ["A rehearsal: it says nothing about a GPU."] if device.startswith("cpu") else []
    lines.append(f"tests: {last_line(out / 'tests.log').strip('= ')}")
    for name in backends:
        own = [row for row in rows if row["backend"] == name]
        label = f"{name} (emulated)" if any(row["emulated"] == "true" for row in own) else name
        lines.append(f"{label}: {counted([row['status'] for row in own])}")
    for emulation, other in pairs.items():
        outcomes = [row["outcome"] for row in comparison if row["emulation"] == emulation]
        lines.append(f"{emulation} against {other}: {agreement(outcomes)} ({counted(outcomes)})")
    lines.append(f"failed: {'; '.join(problems)}" if problems else "passed")
    (out / "summary.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")
    print(*lines, sep="\n")
    return int(bool(problems))


def last_line(path: Path) -> str:
    return path.read_text(errors="replace").strip().rpartition("\n")[2]


def counted(words: list[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common()) or "no rows"


if __name__ == "__main__":
    sys.exit(main())
