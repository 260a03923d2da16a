"""What the machine does to a run is not blamed on PyTorch, and the reverse."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.protocol.requests import Compare
from harness.runner.pool import Pool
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


@pytest.mark.parametrize("batched", [False, True])
def test_damaged_files_in_the_kernel_cache_are_built_again(pool, tmp_path, batched):
    number = int.from_bytes(os.urandom(2))  # so that no other test needs these files
    request = Compare(file_of(f"return x * {number}.25"), "inductor", batched=batched)
    cache = Path(pool.availability("inductor").kernel_cache)
    assert pool.ask(request).status == "match"
    began = tmp_path.stat().st_mtime - 1
    recent = (path for path in cache.glob("??/*") if path.stat().st_mtime > began)
    sources = [p for p in recent if p.suffix in (".cpp", ".py") and f"{number}.25" in p.read_text()]
    files = [*sources, *(p.with_suffix(".so") for p in sources if p.suffix == ".cpp")]
    sizes = [path.stat().st_size for path in files]
    assert {path.suffix for path in files} == {".cpp", ".py", ".so"}
    for path, size in zip(files, sizes, strict=True):
        os.truncate(path, size // 3)
    verdict = pool.ask(request)
    assert (verdict.status, verdict.batched) == ("match", batched), verdict.detail
    assert all(path.stat().st_size > size // 2 for path, size in zip(files, sizes, strict=True))


def test_compiler_that_runs_out_of_memory_is_quoted_and_is_no_finding(monkeypatch, tmp_path):
    compiler, said = tmp_path / "g++", "cc1plus: out of memory allocating 65536 bytes"
    compiler.write_text(
        f'#!/bin/sh\nfor word; do case $word in *.cpp) grep -q 417.125 "$word" && '
        f'{{ echo "{said}"; exit 1; }};; esac; done\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    extra = "import torch._inductor.cpp_builder as b, shlex, subprocess\nrun = subprocess.run\n"
    extra += f"subprocess.run = lambda c, **k: run([{str(compiler)!r}, *c[1:]] if c[0] == 'g++' else c, **k)"
    with Pool(1) as pool:
        verdict = pool.ask(Compare(file_of("return x * 417.125", extra=extra), "inductor"))
    assert (verdict.status, said in verdict.reason) == ("harness-error", True), verdict.detail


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


def test_two_rounds_of_the_benchmark_end_with_the_three_bugs(tmp_path):
    command = [sys.executable, "-m", "benchmarks.mishaps", tmp_path, "0", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "2 of 2 rounds are right" in done.stdout, done.stdout + done.stderr
