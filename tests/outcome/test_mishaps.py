"""What the machine does to a run is not blamed on PyTorch, and the reverse."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import file_of

KILLED = """
import os, tests.planted
tests.planted.CHOSEN = "values"
def before_call(index):
    with open({log!r}, "a") as log:
        log.write("x")
        if log.tell() in {moments}:
            log.flush()
            os.kill(os.getpid(), 9)
"""
SHORT_OF_MEMORY = """
import functools, resource, subprocess
limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (100 << 20,) * 2)
subprocess.run = functools.partial(subprocess.run, preexec_fn=limit)
"""
WARM_UP_BUG = """
import os
from torch._dynamo.backends import common

def broken(graph, *args, own=common.aot_module_simplified, **kwargs):
    if "sum" in graph.code:
        {}
    return own(graph, *args, **kwargs)

common.aot_module_simplified = broken
"""


@pytest.mark.parametrize(
    ("moments", "code", "status", "kinds"),
    [
        ([1], 1, "diverged", "values"),
        ([2], 1, "diverged", "values"),
        (range(4, 9), 1, "diverged", "values"),
        (range(99), 3, "harness-error", ""),
    ],
    ids=["eager", "the backend", "the confirmation", "always"],
)
def test_worker_that_is_killed_is_replaced(cli, table, tmp_path, moments, code, status, kinds):
    extra = KILLED.format(log=str(tmp_path / "log"), moments=moments)
    (tmp_path / "a.py").write_text(file_of("return x + 1", extra=extra).source)
    command = ["run", "a.py", "-b", "tests.planted:chosen", "--no-triage", "--out", "run"]
    cli(*command, expect=code)
    assert [(row["status"], row["kinds"]) for row in table("run/results.csv")] == [(status, kinds)]
    if code == 3:
        (tmp_path / "log").write_text("x" * 99)
        cli(*command, "--resume", expect=1)


@pytest.mark.parametrize("options", [["--no-batch"], []], ids=["alone", "batched"])
def test_damaged_files_in_the_kernel_cache_are_built_again(cli, table, pool, tmp_path, options):
    number = f"{int.from_bytes(os.urandom(2), 'big')}.25"  # so that no other test needs these files
    (tmp_path / "a.py").write_text(file_of(f"return x * {number}").source)
    cache = Path(pool.availability("inductor").kernel_cache)
    began = (tmp_path / "a.py").stat().st_mtime
    cli("run", "a.py", "-b", "inductor", *options, expect=0)
    recent = (path for path in cache.glob("??/*") if path.stat().st_mtime >= began)
    sources = [p for p in recent if p.suffix in (".cpp", ".py") and number in p.read_text()]
    libraries = [path.with_suffix(".so") for path in sources if path.suffix == ".cpp"]
    sizes = {path: path.stat().st_size for path in (*sources, *libraries)}
    assert {path.suffix for path in sizes} == {".cpp", ".py", ".so"}
    for path, size in sizes.items():
        os.truncate(path, size // 3)
    cli("run", "a.py", "-b", "inductor", *options, "--no-triage", "--out", "run", expect=0)
    [row] = table("run/results.csv")
    assert (row["status"], row["batched"]) == ("match", "false" if options else "true")
    assert all(path.stat().st_size > size // 2 for path, size in sizes.items())


def test_worker_whose_every_write_fails_has_not_crashed(cli, table, tmp_path):
    body = "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\nprint(x, flush=True)"
    case = file_of(body, extra="import resource\nreference = torch.neg")
    (tmp_path / "a.py").write_text(case.source)
    said = cli("run", "a.py", "-b", "eager", "--out", "run", expect=3).stdout
    assert "File too large" in said and table("run/findings.csv") == []


def test_compiler_that_runs_out_of_memory_is_quoted_and_is_no_finding(cli, table, tmp_path):
    (tmp_path / "a.py").write_text(file_of("return x * 417.125", extra=SHORT_OF_MEMORY).source)
    options = ["-b", "inductor", "--no-triage", "--out", "run"]
    assert re.search(
        "compiler has failed.*(memory|alloc|map segment)",
        cli("run", "a.py", *options, expect=3).stdout,
    )
    assert table("run/findings.csv") == []


@pytest.mark.parametrize(
    ("fault", "kind"), [("raise KeyError(3)", "error"), ("os.abort()", "crash")]
)
def test_bug_that_breaks_the_warm_up_is_a_finding(cli, table, tmp_path, fault, kind):
    (tmp_path / "broken_sum.py").write_text(WARM_UP_BUG.format(fault))
    (tmp_path / "a.py").write_text(file_of("return x + 1").source)
    options = ["-b", "aot_eager", "--import", "broken_sum", "--no-triage", "--out", "run"]
    cli("run", "a.py", *options, expect=1)
    assert ("a", "match") in [(row["case"], row["status"]) for row in table("run/results.csv")]
    assert {finding["kinds"] for finding in table("run/findings.csv")} == {kind}


@pytest.mark.slow
def test_two_rounds_of_the_benchmark_end_with_the_three_bugs(tmp_path):
    command = [sys.executable, "-m", "benchmarks.mishaps", tmp_path, "0", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "2 of 2 rounds are right" in done.stdout, done.stdout + done.stderr
