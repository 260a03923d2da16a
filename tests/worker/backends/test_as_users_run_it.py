"""A backend gets the caches, the layouts and the errors that its users' code would."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from harness.protocol.requests import PrintScript
from tests.examples import file_of

# It answers wrongly whenever a graph comes out of the cache.
STALE = """
from torch._dynamo.utils import counters
reference = lambda x: x * 2
@torch.library.custom_op("planted::hits", mutates_args=())
def hits(x: torch.Tensor) -> torch.Tensor:
    return x + counters["inductor"]["fxgraph_cache_hit"]
hits.register_fake(torch.empty_like)
"""


def test_second_compilation_comes_from_the_cases_own_cache(verdict_of, pool):
    for _ in range(2):  # the second time, the first compilation must miss again
        verdict = verdict_of("inductor", "return hits(x * 2)", extra=STALE)
        assert [(diff.kind, diff.recompiled) for diff in verdict.diffs] == [("values", True)]
    assert "after a dynamo reset" in verdict.detail
    case = file_of("return hits(x * 2)", extra=STALE)
    script = pool.ask(PrintScript(case, "inductor", verdict.worst, "", 60)).source
    if torch.__version__ >= "2.13":  # a script takes seconds; one release will do
        status, words = pool.run_script(script, "inductor", cached=True)
        assert status == 1 and "AssertionError: actual=" in words, words
    once = verdict_of("inductor", "return hits(x * 2)", extra=STALE + "RECOMPILE = False")
    assert once.status == "match"


MEMBERS = """
class Members(torch.nn.Module):
    def __init__(self):
        super().__init__()
        flat = torch.arange(12.0)
        self.register_buffer("a", flat[1:9:2])
        self.register_buffer("b", flat[3:7])
        self.w = torch.nn.Parameter(torch.arange(8.0)[::2])
    def forward(self, x):
        self.a.add_(10)
        return self.b * self.w
fn = Members()
"""


@pytest.mark.parametrize("backend", ["eager@cpu:0", "xla"])
def test_members_keep_their_sharing_on_a_device(verdict_of, backend):
    verdict = verdict_of(backend, "pass", extra=MEMBERS)
    assert verdict.status == "match", verdict.detail


def test_members_and_inputs_keep_their_layouts_on_a_device(verdict_of):
    extra = MEMBERS + "Members.forward = lambda m, x, y: (m.a.stride(), m.w.stride(), y._base is x)"
    verdict = verdict_of("eager@cpu:0", "pass", "s, s[2:]", extra)
    assert verdict.status == "match", verdict.detail


def test_users_backend_declares_nothing_by_its_words(verdict_of):
    assert verdict_of("tests.planted:asserts", "return x * 2").kinds == "error"


@pytest.mark.slow
def test_kernel_cache_does_not_hide_an_edited_header(cli, table, tmp_path):
    header = Path("include/torch/csrc/inductor/cpp_prefix.h")
    original, copy = Path(torch.__file__).parent, tmp_path / "patched/torch"
    for folder in reversed(header.parents):
        (copy / folder).mkdir(parents=True)
        for entry in (original / folder).iterdir():
            if folder / entry.name not in (header, *header.parents):
                (copy / folder / entry.name).symlink_to(entry)
    shutil.copy(original / header, copy / header)
    (tmp_path / "case.py").write_text(file_of("return x.argmax()").source)

    def run():
        path = {"PYTHONPATH": f"{copy.parent}{os.pathsep}{os.environ['PYTHONPATH']}"}
        cli("run", "case.py", "-b", "inductor", "--no-triage", "--out", "run", env=path)
        [row], facts = table("run/results.csv"), json.loads((tmp_path / "run/run.json").read_text())
        shutil.rmtree(tmp_path / "run")
        return row["status"], facts["environment"]["compiler_sources"]

    before = run()
    text = (copy / header).read_text()
    (copy / header).write_text(text.replace("(a > b);", "(a < b);"))
    after = run()
    assert (before[0], after[0]) == ("match", "diverged") and before[1] != after[1]


@pytest.mark.parametrize(
    ("body", "answer", "status"),
    [
        ("x + torch.tensor([1.0] * 6)", "x + 1", "skipped"),
        ("x.clamp(torch.tensor(1.0), torch.tensor(3.0))", "x.clamp(1, 3)", "skipped"),
        ("x * torch.tensor(2.0)", "x * 3", "diverged"),
    ],
)
@pytest.mark.xla
def test_device_of_a_constant_is_no_finding_but_its_value_is(verdict_of, body, answer, status):
    verdict = verdict_of("xla-dynamo", f"return {body}", extra=f"reference = lambda x: {answer}")
    assert verdict.status == status, verdict.detail


@pytest.mark.fresh_scripts
def test_script_output_quotes_the_first_error_of_the_cpp_compiler(pool):
    words = (
        "C++ compile error\\n\\nCommand:\\ng++\\na.cpp:1:1: error: no match\\n" + "warning\\n" * 200
    )
    _, output = pool.run_script(f"raise RuntimeError('{words}\\nlater')", "eager")
    quoted = ["a.cpp:1:1: error: no match", "warning", "warning", "", "later"]
    assert output.splitlines()[-5:] == quoted
