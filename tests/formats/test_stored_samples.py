"""What a release has stored opens in every later one. The samples in `v1/` must never change."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from harness.codec import encode
from harness.store.case_files import read_any_case
from harness.store.folder import load_run
from harness.triage.known import load_known

SAMPLES = Path(__file__).with_name("v1")


@pytest.fixture
def samples(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("run", ["first", "second"])
def test_run_folder_gives_the_tables_that_it_had(samples, cli, table, run):
    cli("report", run, expect=0)
    for name in ("results.csv", "findings.csv"):
        with (SAMPLES / run / name).open(encoding="utf-8", newline="") as file:
            then = list(csv.DictReader(file))
        assert (
            then and [{key: row[key] for key in then[0]} for row in table(f"{run}/{name}")] == then
        )


def test_stored_cases_and_keys_keep_their_ids():
    run = load_run(SAMPLES / "first")
    assert {case_id for case_id, _ in run.verdicts} == {e.case.id for e in run.entries.values()}
    assert all(finding.key.id == finding.id for finding in run.findings.values())
    assert read_any_case(SAMPLES / "_case.py").id in run.entries


def test_json_case_is_read_whole():
    stored = json.loads((SAMPLES / "case.json").read_text())
    assert encode(read_any_case(SAMPLES / "case.json")) == stored["case"]


def test_known_file_still_covers_its_cases(samples, cli, table):
    known = load_known(SAMPLES / "known.toml")
    arguments = ("-b", "tests.planted:wrong_flip", "--known", "known.toml", "--out", "now")
    cli("run", "_case.py", "case.json", *arguments, expect=0)
    listed = {known.findings[0].id, known.cases[0].finding}
    assert {row["finding"] for row in table("now/results.csv")} == listed


def test_run_folder_serves_as_a_baseline(samples, cli, table):
    arguments = ("-b", "tests.planted:wrong_flip", "--baseline", "second", "--out", "now")
    cli("run", "_case.py", *arguments, expect=0)
    assert {row["standing"] for row in table("now/findings.csv")} == {"still there"}
