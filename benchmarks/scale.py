"""Time and memory against the size of a run.

    python -m benchmarks.scale BACKEND ROWS ...

It keeps each run, as `reports/scale-ROWS`.
"""

import contextlib
import sys

import psutil

from benchmarks.accounting import STRIDEDIFF, measure


def run(backend, rows):
    peaks = {"coordinator": 0, "worker": 0}

    def watch(pid):
        with contextlib.suppress(psutil.Error, OSError), open(f"/proc/{pid}/status") as status:
            highest = next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), 0)
            peaks["coordinator"] = max(peaks["coordinator"], highest * 1024)
            for worker in psutil.Process(pid).children(recursive=True):
                if worker.name().startswith("python"):
                    peaks["worker"] = max(peaks["worker"], worker.memory_info().rss)

    command = [*STRIDEDIFF, "run", "-b", backend, "--cases", rows, "--no-triage"]
    cost = measure([*command, "--out", f"reports/scale-{rows}"], watch=watch)
    sizes = ", ".join(f"{name} {size / 2**20:.0f} MB" for name, size in peaks.items())
    print(f"{rows} rows: {cost.wall:.0f} s, {cost.cpu:.0f} CPU-s; at most: {sizes}", flush=True)


if __name__ == "__main__":
    for count in sys.argv[2:]:
        run(sys.argv[1], count)
