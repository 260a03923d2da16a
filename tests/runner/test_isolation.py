import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness.generate.cases import generate_case
from harness.ir.case import FileCase
from harness.protocol.requests import Compare, RunEager
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from tests.examples import case_of, file_of

BACKEND = "tests.planted:chosen"
SECOND_HANGS = """
import os
def before_call(index):
    open({!r}, "w")
    tests.planted.CHOSEN = "timeout" if os.path.exists({!r}) else "honest"
"""


def source(fault):
    return (
        f"import torch, tests.planted\ntests.planted.CHOSEN = {fault!r}\n"
        "def fn(x):\n    return x + 1\ndef make_inputs():\n    return (torch.ones(2),)\n"
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_death_is_a_verdict_and_the_run_goes_on():
    with Pool(1, Limits(seconds=30, gigabytes=1.5)) as pool:
        faults = ["crash", "abort", "memory", "memory_of_a_child", "exits", "honest"]
        verdicts = [pool.ask(Compare(FileCase(fault, source(fault)), BACKEND)) for fault in faults]
    assert [verdict.kinds for verdict in verdicts] == [*["crash"] * 5, ""]
    causes = ["SIGSEGV", "SIGABRT", *["1.5 GB of memory"] * 2, "exited with status 1 (giving up)"]
    for verdict, cause in zip(verdicts, causes, strict=False):
        assert cause in verdict.detail
    assert verdicts[-1].status == "match"


def test_backend_that_forks_does_not_answer_for_the_next_case():
    cases = [case_of(f"v0 = a.{op}", a=(4,)) for op in ("sin()", "flip(0)", "cos()")]
    with Pool(1) as pool:
        verdicts = [pool.ask(Compare(case, "tests.planted:forks")) for case in cases]
    assert [(v.case_id, v.kinds) for v in verdicts] == [
        (case.id, kinds) for case, kinds in zip(cases, ("", "values", ""), strict=True)
    ]


def test_child_in_a_session_of_its_own_ends_with_its_case(verdict_of, tmp_path):
    start = "import subprocess\nchild = subprocess.Popen(['sleep', '99'], start_new_session=True)\n"
    start += f"print(child.pid, file=open({str(tmp_path / 'pids')!r}, 'a'), flush=True)"
    assert verdict_of("dynamo", "return x + 1", extra=start).status == "match"
    wait_until(
        lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()), 10
    )


@pytest.mark.parametrize(
    "ending", ["import os; os.abort()", "import sys; sys.exit()", "raise GeneratorExit"]
)
def test_crash_of_eager_is_not_charged_to_the_backend(verdict_of, ending):
    verdict = verdict_of("dynamo", ending)
    assert (verdict.status, "eager itself failed" in verdict.reason) == ("skipped", True)


def test_reused_worker_gives_the_verdicts_of_fresh_ones(pool):
    def outcomes(isolation):
        verdicts = (
            pool.ask(Compare(generate_case(5, i), "aot_eager"), isolation) for i in range(17)
        )
        return [(verdict.status, verdict.diffs) for verdict in verdicts]

    assert outcomes("any") == outcomes("fresh")


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_no_process_outlives_the_run_and_no_verdict_is_lost(tmp_path, cli, table, number, status):
    for own, other in ("ab", "ba"):
        (tmp_path / f"{own}.py").write_text(source("honest") + SECOND_HANGS.format(own, other))
    pids = tmp_path / "pids"
    command = [
        sys.executable,
        "-m",
        "harness",
        "run",
        ".",
        "-b",
        BACKEND,
        "--jobs",
        "1",
        "--out",
        "run",
    ]
    environment = {**os.environ, "PLANTED_PIDS": str(pids)}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: pids.exists() and pids.read_text())
        process.send_signal(number)
        assert process.wait(60) == status
    wait_until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()), 10)
    assert "did not finish" in cli("report", "run", expect=0).stdout
    assert [row["status"] for row in table("run/results.csv")] == ["match"]


@pytest.mark.parametrize(
    "context",
    [
        "torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: 1 / 0)",
        "torch.autocast('cpu')",
    ],
)
def test_state_that_a_case_leaves_switched_on_does_not_reach_the_next(context):
    leaving = file_of(f"{context}.__enter__()\nraise ValueError", extra="reference = fn")
    extra = "BACKWARD = True\nreference = fn"
    plain = file_of("return x @ x", "torch.eye(2).requires_grad_(),", extra)
    with Pool(1) as pool:
        assert pool.ask(Compare(leaving, "eager"), "warm").reference_raised
        eager = pool.ask(RunEager(plain, "eager"), "warm")
    assert not eager.error and eager.outputs[0].dtype == "float32", eager
