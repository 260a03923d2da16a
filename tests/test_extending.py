"""The examples in docs/extending.md, applied to a copy of the package."""

import re
import shutil

import pytest

from tests.test_docs import DOCS, ROOT, shell
from tests.warm import run_commands_afresh

PAGE = (DOCS / "extending.md").read_text()
AT_FAULT = """\
import torch
def backend(graph, _):
    def run(*args):
        is_far = any(torch.is_tensor(x) and x.storage_offset() >= 4096 for x in args)
        return [y + 1 if is_far else y for y in graph(*args)]
    return run
"""
ONLY_IN_A_TRACE = """\
import torch
fn = lambda x: x + isinstance(x, torch._subclasses.FakeTensor)
make_inputs = lambda: (torch.ones(2),)
"""


@pytest.mark.slow
def test_one_new_file_adds_a_layout_an_op_a_backend_or_a_construct(tmp_path, table):
    for part in ("harness", "cases"):
        shutil.copytree(ROOT / part, tmp_path / part)
    for path, source in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / path).write_text(source)
    (tmp_path / "faulty.py").write_text(AT_FAULT)
    (tmp_path / "case.py").write_text(ONLY_IN_A_TRACE)
    layout, op, conformance, construct = re.findall(r"```sh\n(.*)\n", PAGE)
    statuses = {
        f"{layout} --out traits": 0,
        f"{op} --out ops": 0,
        f"{construct} --out features": 0,
        conformance: 0,
        "stridediff run -b faulty:backend --traits far --only sin,float32 --cases 3 --no-known --out far": 1,
        "stridediff run case.py -b make-fx --out traced": 1,
    }

    done = run_commands_afresh(statuses, tmp_path)

    assert {each.args: each.returncode for each in done} == statuses, done
    for column, word in {"traits": "far", "ops": "special.expit", "features": "try-block"}.items():
        results = table(f"{column}/results.csv")
        assert len(results) == 5 and all(word in row[column].split("+") for row in results)
        assert sum(row["status"] == "match" for row in results) >= 3
    assert any("far into its storage" in row["explanation"] for row in table("far/findings.csv"))
    [script] = tmp_path.glob("traced/repros/*.py")
    assert "def traced(fn)" in script.read_text()
    assert "AssertionError" in shell(f"python {script}", tmp_path).stderr
