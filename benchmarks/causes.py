"""Counts the findings that planted faults give: each of ten alone, and pairs with one kind of symptom.

    python -m benchmarks.causes [SEED [FAULT ...]]

It exits 1 unless the ten give at most 12 findings, none gives 0, and each pair gives 2.
"""

import csv
import subprocess
import sys
import tempfile

CASES = 120
ALONE = [
    *("mutation", "alias", "stride", "dense_inputs"),  # these have many effects, as the next two do
    *(
        "ignores_strides",
        "ignores_offset",
        "second_call",
        "crash_on_empty",
        "wrong_flip",
        "no_complex",
    ),
]
PAIRS = ["flip_and_offset", "flip_and_half", "offset_and_half", "complex_and_add"]


def findings(fault, seed):
    with tempfile.TemporaryDirectory() as folder:
        command = (
            f"run --cases {CASES} --seed {seed} -b tests.planted:{fault} --no-known --out {folder}"
        )
        subprocess.run([sys.executable, "-m", "harness", *command.split()], capture_output=True)
        with open(f"{folder}/findings.csv", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
    for row in rows:
        print(row["finding"], row["cases"], row["repro_state"], row["title"], flush=True)
    return len(rows)


def main(seed="0", *faults):
    counts = {fault: findings(fault, seed) for fault in faults or (*ALONE, *PAIRS)}
    print(counts)
    alone = [count for fault, count in counts.items() if fault in ALONE]
    return sum(alone) > 12 or 0 in alone or any(counts.get(pair, 2) != 2 for pair in PAIRS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
