"""Whether a run ends with its three real bugs, and nothing else, whatever the machine does to it.

    python -m benchmarks.mishaps OUT SEED [ROUNDS]

Each round runs five files of the corpus on inductor, from a kernel cache that is full or has only
the warm-up's kernels. At random moments it kills a process of the run, truncates a file in that
cache, or has a process's writes fail for a second: one to three of those. A round that does not
end with status 1 is resumed once. Every tenth round has triage. It exits 1 if a round is wrong.
"""

import contextlib
import csv
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.accounting import STRIDEDIFF

CORPUS = Path(__file__).parents[1] / "cases"
BUGS = ("argmin_of_transposed_pointwise", "gapped_unfold_zeroes_base", "shift_rows_clone_dropped")
CLEAN = ("inplace_on_padded_slice", "nan_and_inf_results")
FILES = [*(CORPUS / f"bugs/{n}.py" for n in BUGS), *(CORPUS / f"clean/{n}.py" for n in CLEAN)]


def one_of_the_family(rng, pid):
    """A later process is likelier, since workers and compilers do not last."""
    head = psutil.Process(pid)
    family = sorted([head, *head.children(recursive=True)], key=psutil.Process.create_time)
    return rng.choices(family, range(1, len(family) + 1))[0]


def kill(rng, pid, cache):
    victim = one_of_the_family(rng, pid)
    name = "the coordinator" if victim.pid == pid else victim.name()
    victim.kill()
    return f"killed {name}"


def truncate(rng, pid, cache):
    files = [path for path in sorted(cache.rglob("*")) if path.is_file() and path.stat().st_size]
    libraries = [path for path in files if path.suffix == ".so"]
    path = rng.choice(rng.choice([files, libraries]))
    os.truncate(path, rng.randrange(path.stat().st_size))
    return f"truncated a {path.resolve().suffix or 'plain'} file"


def fail_writes(rng, pid, cache):
    victim = one_of_the_family(rng, pid)
    usual = victim.rlimit(resource.RLIMIT_FSIZE)
    victim.rlimit(resource.RLIMIT_FSIZE, (rng.randrange(2000), usual[1]))
    time.sleep(1)
    with contextlib.suppress(psutil.Error):
        victim.rlimit(resource.RLIMIT_FSIZE, usual)
    return f"failed the writes of {'the coordinator' if victim.pid == pid else 'another process'}"


def start(folder, *options):
    # Python leaves half a .pyc file behind if that write fails.
    own = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*STRIDEDIFF, "run", "-b", "inductor", "--no-known", "--jobs", "1", *options]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("ab") as log:
        command += ["--out", folder / "run"]
        return subprocess.Popen(command, env=os.environ | own, stdout=log, stderr=log)


def outcome(folder):
    """Its findings, and the status of each row."""

    def column(table, *names):
        with (folder / "run" / table).open() as file:
            return sorted(tuple(map(row.get, names)) for row in csv.DictReader(file))

    return column("findings.csv", "finding", "kinds"), column("results.csv", "case", "status")


@dataclass(frozen=True)
class Undisturbed:
    folder: Path
    options: tuple
    seconds: float

    @classmethod
    def run(cls, folder, cache, *options):
        shutil.copytree(cache, folder / "cache", symlinks=True)
        began = time.monotonic()
        assert start(folder, *FILES, *options).wait() == 1, (folder / "log").read_text()
        assert len(outcome(folder)[0]) == len(BUGS), outcome(folder)
        return cls(folder, (*FILES, *options), time.monotonic() - began)


def play(folder, seed, usual, bare):
    """Whether it ends as `usual` did, whether it was resumed, and what happened to it."""
    rng, cache, mishaps = random.Random(seed), folder / "cache", []
    is_full = rng.random() < 0.6
    shutil.copytree(usual.folder / "cache" if is_full else bare, cache, symlinks=True)
    for link in [path for path in cache.rglob("*") if path.is_symlink()]:
        target = cache / link.readlink().relative_to(usual.folder / "cache")
        link.unlink()
        link.symlink_to(target)
    length = usual.seconds * (0.7 if is_full else 1)
    plan = [
        (rng.uniform(0.2, 1) * length, rng.choice([kill, kill, truncate, fail_writes]))
        for _ in "123"
    ]
    process, began = start(folder, *usual.options), time.monotonic()
    for moment, mishap in sorted(plan[: rng.randint(1, 3)], key=lambda pair: pair[0]):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(began + moment - time.monotonic(), 0))
        with contextlib.suppress(psutil.Error, OSError):  # its victim has just gone
            mishaps += [mishap(rng, process.pid, cache)] if process.poll() is None else []
    status = process.wait()
    if is_resumed := status not in (0, 1):
        status = start(folder, *usual.options, "--resume").wait()
    shutil.rmtree(cache, ignore_errors=True)
    return status == 1 and outcome(folder) == outcome(usual.folder), is_resumed, mishaps


def main(out, seed, rounds="100"):
    out, rounds = Path(out).absolute(), int(rounds)
    start(out / "bare", "--cases", "0").wait()
    bare = out / "bare/cache"
    quick = Undisturbed.run(out / "quick", bare, "--no-triage")
    whole = Undisturbed.run(out / "whole", bare) if rounds >= 10 else None

    def numbered(number):
        usual = quick if number % 10 else whole
        is_right, is_resumed, mishaps = play(out / str(number), f"{seed}/{number}", usual, bare)
        print(number, "right" if is_right else "WRONG", "resumed" * is_resumed, mishaps, flush=True)
        return is_right, is_resumed, mishaps

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        right, resumed, mishaps = zip(*threads.map(numbered, range(1, rounds + 1)), strict=True)
    print(f"{sum(right)} of {rounds} rounds are right, and {sum(resumed)} were resumed")
    print(f"{sum(not some for some in mishaps)} had ended before their first mishap")
    print(dict(Counter(text for some in mishaps for text in some).most_common()))
    return not all(right)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
