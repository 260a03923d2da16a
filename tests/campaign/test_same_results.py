"""However a run is cut up or interrupted, it ends with the verdicts and findings of a plain one."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness.store.folder import load_run
from harness.store.outcome import exit_status

FAULTS = "empty complex bool"
RUN = [
    sys.executable,
    "-m",
    "harness",
    "run",
    "-b",
    "helper/tests.planted_helpers:rebuild",
    "--cases",
    "60",
]


def outcome(folder):
    run = load_run(folder)
    rows = {row: (v.status, v.kinds, run.assignments.get(row)) for row, v in run.verdicts.items()}
    return (
        rows,
        {(f.id, f.state, f.case, f.script) for f in run.listed_findings()},
        exit_status(run),
    )


def start(folder, *arguments, pause="0", **options):
    environment = {**os.environ, "FAULTS": FAULTS, "PAUSE": pause}
    command = [*RUN, "--out", folder, *arguments]
    return subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_records(folder, kind, count):
    path = folder / "records.jsonl"
    wait_for(lambda: path.exists() and path.read_text().count(f'{{"{kind}"') >= count)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / "run"
    start(folder).communicate()
    expected = outcome(folder)
    assert len(expected[1]) == 3
    return expected


@pytest.mark.slow
def test_merged_shards(plain, night, cli, tmp_path):
    for number in (1, 2, 3):
        night(f"s{number}", FAULTS, "--shard", f"{number}/3", cases=60)
    cli("merge", "s3", "s1", "s2", "--out", "all", env={"FAULTS": FAULTS}, expect=1)
    assert outcome(tmp_path / "all") == plain

    night("odd", "", "--shard", "2/3", "--seed", 1, cases=60)
    said = cli("merge", "s1", "s1", "odd", "--out", "bad", expect=2).stderr
    assert all(
        part in said
        for part in ("1/3 is repeated", "3/3 is missing", "odd does not match s1: seed 1, not 0")
    )
    assert not (tmp_path / "bad").exists()


@pytest.mark.slow
def test_run_that_is_stopped_again_and_again(plain, night, cli, tmp_path):
    folder = tmp_path / "run"

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    def heed_ctrl_c():  # a shell's background jobs inherit an order to ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    full = start(folder, preexec_fn=fill_the_disk)
    assert "--resume" in full.communicate()[1] and full.returncode == 3

    for number, rows, status in ((signal.SIGINT, 12, 130), (signal.SIGTERM, 22, 130)):
        running = start(folder, "--resume", pause="0.1", preexec_fn=heed_ctrl_c)
        wait_for_records(folder, "verdict", rows)
        running.send_signal(signal.SIGSTOP)
        second = night("run", FAULTS, *["--resume"] * (number == signal.SIGINT), cases=60, expect=2)
        assert "another run is writing" in second.stderr
        running.send_signal(signal.SIGCONT)
        running.send_signal(number)
        running.communicate()
        assert running.returncode == status

    running = start(folder, "--resume")
    wait_for_records(folder, "finding", 1)
    running.kill()
    running.communicate()
    with (folder / "records.jsonl").open("a") as records:
        records.write('{"verdict": {"case_')
    assert "did not finish" in cli("report", "run", expect=0).stdout
    assert "cases 60, not 61" in night("run", FAULTS, "--resume", cases=61, expect=2).stderr

    cli("run", "--resume", "--out", "run", env={"FAULTS": FAULTS}, expect=1)
    assert outcome(folder) == plain


@pytest.mark.slow
def test_dask_cluster_that_loses_a_worker(plain, cli, tmp_path):
    import distributed

    environment = {**os.environ, "FAULTS": FAULTS, "PAUSE": "0.02"}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--host=127.0.0.1",
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
        ]
        (tmp_path / "second").mkdir()
        (tmp_path / "second/only_here.py").write_text("from copy import deepcopy")
        workers = [
            subprocess.Popen(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL)
            for folder in (tmp_path, tmp_path / "second")
        ]
        try:
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            arguments = ["-b", "helper/only_here:deepcopy", "--cases", 12, "--scheduler", address]
            cli("run", *arguments, "--out", "routed", expect=0)
            assert load_run(tmp_path / "routed").executed.total() == 12

            running = start(tmp_path / "run", "--scheduler", address)
            wait_for_records(tmp_path / "run", "verdict", 10)
            assert all(psutil.Process(worker.pid).children() for worker in workers)
            workers[0].kill()
            assert "Traceback" not in running.communicate()[1]
            assert not psutil.Process(workers[1].pid).children()

            killed = start(tmp_path / "killed", "--scheduler", address)
            wait_for_records(tmp_path / "killed", "verdict", 2)
            killed.kill()
            killed.communicate()
            wait_for(lambda: not psutil.Process(workers[1].pid).children())
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert outcome(tmp_path / "run") == plain
