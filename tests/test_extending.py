"""The examples in docs/extending.md, applied to a copy of the package."""

import csv
import functools
import re
import shutil
import subprocess
import sys

import pytest

from tests.test_docs import DOCS, ROOT
from tests.test_docs import shell as shell_here

shell = functools.partial(shell_here, fresh=True)  # so that it imports the copy
SECTIONS = dict(
    re.findall(
        r"^## An? (\w+)\n(.*?)(?=^## |\Z)",
        (DOCS / "extending.md").read_text(),
        re.MULTILINE | re.DOTALL,
    )
)
AT_FAULT = """\
import torch
def backend(graph, _):
    def run(*args):
        is_far = any(torch.is_tensor(x) and x.storage_offset() >= 4096 for x in args)
        return [y + 1 if is_far else y for y in graph(*args)]
    return run
"""


def extended(name, folder):
    """Adds the section's one file, and runs its command."""
    for part in ("harness", "cases"):
        shutil.copytree(ROOT / part, folder / part)
    [(path, source)] = re.findall(r"```python\n# (\S+)\n(.*?)```", SECTIONS[name], re.DOTALL)
    (folder / path).write_text(source)
    done = shell(re.search(r"```sh\n(.*)\n", SECTIONS[name])[1], folder)
    assert done.returncode == 0, done.stdout + done.stderr


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "column", "word"),
    [
        ("layout", "traits", "far"),
        ("op", "ops", "special.expit"),
        ("construct", "features", "try-block"),
    ],
)
def test_new_layout_op_or_construct_is_drawn_and_executed(tmp_path, name, column, word):
    extended(name, tmp_path)
    results = rows(tmp_path / "reports/latest/results.csv")
    assert len(results) == 5 and all(word in row[column].split("+") for row in results)
    assert sum(row["status"] == "match" for row in results) >= 3
    if name == "layout":
        (tmp_path / "faulty.py").write_text(AT_FAULT)
        shell(
            "stridediff run -b faulty:backend --traits far --only sin,float32 --cases 3 --no-known --out run",
            tmp_path,
        )
        assert any(
            "far into its storage" in row["explanation"]
            for row in rows(tmp_path / "run/findings.csv")
        )


def test_new_backend_conforms_and_its_script_quotes_its_route(tmp_path):
    extended("backend", tmp_path)
    (tmp_path / "case.py").write_text(
        "import torch\nfn = lambda x: x + isinstance(x, torch._subclasses.FakeTensor)\nmake_inputs = lambda: (torch.ones(2),)"
    )
    assert shell("stridediff run case.py -b make-fx --out run", tmp_path).returncode == 1
    [script] = tmp_path.glob("run/repros/*.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "AssertionError" in done.stderr and "def traced(fn)" in script.read_text()
