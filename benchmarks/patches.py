"""Ten wrong one-line edits to inductor of torch 2.13, each given to `--changed` on one core.

python -m benchmarks.patches OUT [NAME ...]

Each is applied to a copy of torch that is made of links.
"""

import csv
import difflib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

SECONDS = int(os.environ.get("SECONDS_FOR_EACH", 300))
# The file below torch/_inductor, the function, a text in it and its replacement, and the right ops.
EDITS = {
    "slice_scatter": ("lowering.py", "def slice_scatter(", "ops.lt(", "ops.le(", "slice_scatter setitem"),
    "pad": ("lowering.py", "def constant_pad_nd(", "range_mask_low(idx, 0)", "range_mask_low(idx, 1)", "pad"),
    "repeat": ("lowering.py", "def repeat(", "ModularIndexing(index[i], 1, old_size[i])", "FloorDiv(index[i], repeats[i])", "repeat tile"),
    "fmin": ("decomposition.py", "def fmin(", "other > self", "other < self", "fmin"),
    "clamp": ("decomposition.py", "def clamp(", "clamp_max(max)", "clamp_max(max + 1)", "clamp clip"),
    "pow": ("fx_passes/post_grad.py", "def pow_noop(", "b == 1", "b in (1, 2)", "pow square"),
    "permute": ("fx_passes/joint_graph.py", "def pointless_permute_pair(", "perm1[perm2[i]] != i", "perm1[perm2[i]] < 0", "transpose"),
    "expm1": ("codegen/cpp.py", "class CppVecOverrides", "{x}.exp() - {vec_one}", "{x}.exp() + {vec_one}", "expm1 elu"),
    "truncdiv": ("codegen/cpp.py", "def truncdiv(", "{a} / {b}", "{a} % {b}", "div"),
    "prod": ("codegen/cpp.py", "def reduction_combine(", "{var} * {next_value}", "{var} + {next_value}", "prod"),
}  # fmt: skip


def patched(folder, file, function, old, new):
    """The diff. `folder` then holds the patched torch."""
    original = Path(importlib.util.find_spec("torch").origin).parent
    copy = folder / "torch"
    shutil.copytree(original, copy, copy_function=os.symlink)
    path = copy / "_inductor" / file
    before = path.read_text()
    at = before.index(old, before.index(function))
    after = before[:at] + new + before[at + len(old) :]
    path.unlink()
    path.write_text(after)
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
        compiled.unlink()
    names = (f"{side}/torch/_inductor/{file}" for side in "ab")
    return "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), *names))


def measure(out, name):
    *edit, ops = EDITS[name]
    folder = out.absolute() / name
    diff = patched(folder, *edit)
    (folder / "patch.diff").write_text(diff)
    path = os.pathsep.join([str(folder), os.getcwd()])
    command = f"-m harness run --changed patch.diff --jobs 1 --seed 0 --budget {SECONDS} --out run"
    with (folder / "log").open("w") as log:
        environment = os.environ | {"PYTHONPATH": path}
        words = [sys.executable, *command.split()]
        subprocess.run(words, cwd=folder, env=environment, stdout=log, stderr=log)
    report(folder, name, ops)


def report(folder, name, ops):
    """A finding counts if it names the op, and its script fails with the patch and passes without."""
    clock, first, last = 0, {}, {}
    for record in map(json.loads, (folder / "run/records.jsonl").read_text().splitlines()):
        clock, finding = record.get("clock", clock), record.get("finding", {})
        if finding.get("state") == "new" and finding.get("script_state") == "reproduces":
            first.setdefault(finding["id"], clock)
            last[finding["id"]] = finding
    found = []
    for key, finding in last.items():
        named = finding.get("signature", {}).get("ops", ())
        if any(op in label for label in named for op in ops.split()):
            script = [sys.executable, folder / f"run/repros/{key}.py"]
            if not subprocess.run(script, capture_output=True).returncode:
                found.append(f"after about {first[key]:.0f} s: {finding['explanation']}")
                break
    with (folder / "run/changed.csv").open() as table:
        reached = [row["cases"] for row in csv.DictReader(table)]
    print(
        name, f"reached by {'+'.join(reached)} cases;", found[0] if found else "missed", flush=True
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or EDITS:
        measure(Path(sys.argv[1]), name)
