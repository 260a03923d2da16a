"""Odd names, streams and files cost a run neither its results nor its exit status."""

import json
import os
import subprocess
import sys
import time

import pytest

from harness.cli import progress
from harness.codec import digest, encode
from harness.errors import InputError
from harness.generate.helper_cases import helper_case
from harness.protocol.verdict import Status, Verdict
from harness.store.accept import accept
from harness.store.case_files import StoredCase, read_cases
from harness.store.folder import Store, load_run, new_run
from harness.store.options import Options
from harness.store.records import Ending, Entry, Record
from tests.examples import NESTED, file_of
from tests.report.nights import night

RAISES = file_of("raise ValueError('half a pair: \\ud800')", extra="reference = lambda x: x").source
COMMAND = [sys.executable, "-m", "harness"]


def test_name_in_latin_1_and_a_lone_surrogate_reach_every_report_and_the_known_file(
    cli, table, tmp_path
):
    path = tmp_path / os.fsdecode(b"lat\xe9n.py")
    path.write_text(RAISES)
    run = ["run", path.name, "-b", "eager"]
    cli(*run, "--out", "first", expect=1)
    [row], [finding] = table("first/results.csv"), table("first/findings.csv")
    assert row["case"] == "lat\\udce9n" and "\\ud800" in row["detail"]
    assert finding["repro_state"] == "reproduces"
    cli("accept", "first", "--known", "known.toml", expect=0)
    cli(*run, "--known", "known.toml", "--out", "second", expect=0)
    cli("history", ".", "--out", "history", expect=0)


def test_case_file_that_has_changed_points_at_its_stale_entry(cli, tmp_path):
    (tmp_path / "a.py").write_text(RAISES + " ")
    entry = 'id = "0123456789ab"\nname = "a"\nfinding = "abc"\nstage = "eager"\n'
    entry += 'backends = ["eager"]\nkinds = ["error"]'
    (tmp_path / "known.toml").write_text(f"version = 1\n[[case]]\n{entry}")
    done = cli("run", "a.py", "-b", "eager", "--known", "known.toml", "--no-triage", expect=1)
    assert "The known entry abc does not cover a: the file has changed since" in done.stdout


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full", "| true; exit ${PIPESTATUS[0]}"])
def test_output_that_nobody_reads_leaves_the_status_as_it_is(tmp_path, redirection):
    folder = night(tmp_path / "run", 1, [])
    script = f'"$@" {redirection}'
    done = subprocess.run(
        ["bash", "-c", script, "-", *COMMAND, "compare", folder, folder], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("sabotage", "said"),
    [
        ("import tempfile; tempfile.tempdir = '/dev/null/tmp'", "/dev/null/tmp"),
        ("from harness.campaign import plan; plan.read_files = 5", "it failed itself"),
    ],
)
def test_our_own_failure_is_status_3_in_one_line(tmp_path, sabotage, said):
    code = f"{sabotage}; from harness.cli.app import main; main()"
    command = [sys.executable, "-c", code, "run", "-b", "fake", "--cases", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert said in done.stderr.splitlines()[-1]


def test_resumed_budget_runs_the_case_that_was_under_way(cli, table, tmp_path):
    options = Options(("helper/deepcopy",), budget=5)
    store = Store.create(tmp_path / "run", new_run(options, digest([])).header)
    case = helper_case(7, 0)
    started = Record(started=(case.id, "helper/deepcopy"))
    for record in (started, Record(entry=Entry(case, 7, 0)), Record(clock=5)):
        store.add(record)
    store.close()
    done = cli("run", "--resume", "--out", "run", "--trust", expect=0)
    rows = table("run/results.csv")
    assert (tmp_path / "run/records.jsonl").read_text().count('{"started": [') == len(rows) + 1
    assert case.id in [row["case_id"] for row in rows] and f"{len(rows)} case" in done.stdout


@pytest.mark.unit
def test_folder_gives_every_file_that_loads_when_it_is_named(tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "cases/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "cases")
    (tmp_path / "elsewhere/far.py").write_text(file_of("return -x").source)
    (tmp_path / "cases/OTHER.PY").write_text(RAISES)
    (tmp_path / "cases/c.json").write_text(json.dumps(encode(StoredCase(2, NESTED))))
    (tmp_path / "cases/weights.json").write_text('{"program": "x.py", "args": ["case"]}')
    assert [case.name for case in read_cases([tmp_path / "cases"])] == ["OTHER", NESTED.id, "far"]


@pytest.mark.unit
def test_accept_leaves_a_file_alone_if_it_adds_nothing(tmp_path):
    path, content = tmp_path / "known.toml", b"\xef\xbb\xbfversion = 1\r\n\r\n\r\n"
    path.write_bytes(content)
    assert accept(new_run(Options()), path).added == 0 and path.read_bytes() == content


@pytest.mark.unit
@pytest.mark.parametrize("ending", [b"", b"\n\n", b"\r\n  \r\n", b'\n{"verd'])
def test_records_as_an_editor_or_a_kill_leaves_them_lose_nothing(tmp_path, ending):
    store = Store.create(tmp_path, new_run(Options()).header)
    store.add(Record(ending=Ending(1, 0)))
    store.close()
    path = tmp_path / "records.jsonl"
    path.write_bytes(path.read_bytes().rstrip() + ending)
    store = Store.reopen(tmp_path)
    store.add(Record(fault="later"))
    store.close()
    assert (load_run(tmp_path).is_finished, load_run(tmp_path).faults) == (True, ["later"])
    path.write_bytes(path.read_bytes() + b"<<<<<<< HEAD\n")
    with pytest.raises(InputError, match=r"records.jsonl:\d: this line is damaged"):
        load_run(tmp_path)


@pytest.mark.unit
def test_progress_counts_the_rows_of_its_own_stage_and_is_never_silent(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.05)
    row, lines = Verdict("a", "a", "fake", Status.MATCH), ""
    with progress.Display() as display:
        for stage, total in (("replaying the baseline", None), ("running", 1)):
            display.stage(stage, total)
            display.row(row)
        for _ in range(200):
            time.sleep(0.05)
            if (lines := lines + capsys.readouterr().err).count("1 of 1 rows") > 1:
                return
    pytest.fail(lines)
