"""What a release has stored opens in every later one. The samples in `v1/` and `v2/` must never change."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from benchmarks import stored_verdicts
from harness.codec import decode, encode
from harness.ir.case import GeneratedCase
from harness.ir.programs.program import Program
from harness.store.case_files import read_any_case
from harness.store.folder import load_run
from harness.store.known import load_known
from harness.store.records import Record
from tests.examples import NESTED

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
    assert all(finding.signature.id == finding.id for finding in run.findings.values())
    assert read_any_case(SAMPLES / "_case.py").id in run.entries


@pytest.mark.unit
def test_json_case_is_read_whole():
    case, stored = (
        read_any_case(SAMPLES / "case.json"),
        json.loads((SAMPLES / "case.json").read_text()),
    )
    assert encode(case, program=case.program.as_text()) == stored["case"]


@pytest.mark.unit
def test_a_thousand_stored_cases_keep_their_ids_in_either_version():
    for stored in stored_verdicts.load():
        case = decode(GeneratedCase, stored["case"])
        assert case.id == stored["id"] == decode(GeneratedCase, encode(case)).id


@pytest.mark.unit
def test_every_name_that_version_1_allowed_still_loads():
    for name in (SAMPLES / "names.txt").read_text().split():
        for line in (
            f"v = {'a' * name.startswith('.')}{name}",
            f"v = a + {'a' * name.startswith('.')}{name}(a)",
        ):
            assert Program.parse(["a"], [line], ["v"]).as_text()["lines"] == [line]


@pytest.mark.unit
def test_version_2_samples_load():
    assert read_any_case(SAMPLES.with_name("v2") / "case.json") == NESTED
    [entry] = load_known(SAMPLES.with_name("v2") / "known.toml").findings
    run = load_run(SAMPLES.with_name("v2") / "run")
    assert (entry.signature.id, entry.case) == (entry.id, run.findings[entry.id].case)


def test_what_the_second_release_wrote_opens_whole(tmp_path, cli, table):
    written = SAMPLES.with_name("v2") / "released"
    shutil.copytree(written / "run", tmp_path / "run")
    cli("report", "run")
    for name, added in (("results.csv", {}), ("findings.csv", {"rate": ""})):
        assert table(f"run/{name}") == [row | added for row in table(written / "run" / name)]
    before, after = (json.loads((f / "run/run.json").read_text()) for f in (written, tmp_path))
    assert after["options"] == before["options"] | {"against": None}
    run, known = load_run(tmp_path / "run"), load_known(written / "known.toml")
    assert known.cases and {entry.id for entry in known.cases} <= run.entries.keys()
    assert known.findings and all(e.case == run.findings[e.id].case for e in known.findings)
    [stored] = written.glob("*.json")
    assert read_any_case(stored) == run.findings[stored.stem].case
    lines = [json.loads(line) for line in (written / "run/records.jsonl").read_text().splitlines()]
    assert [encode(decode(Record, line)) for line in lines] == lines


def test_run_folders_can_be_compared_merged_and_followed(samples, cli, table):
    names = {row["finding"] for row in table("first/findings.csv")}
    cli("compare", "first", "second", "--out", "compared", expect=0)
    cli("merge", "first", "--out", "merged", "--trust", expect=1)
    cli("history", ".", "--out", "tables", expect=0)
    for name in ("compared/findings.csv", "merged/findings.csv", "tables/history.csv"):
        assert {row["finding"] for row in table(name)} == names
    for name in names:
        cli("repro", name, "--from", "first", "--trust", expect=1)


def test_accepting_a_run_upgrades_a_known_file_and_keeps_its_entries(samples, cli, tmp_path):
    before = load_known(tmp_path / "known.toml")
    cli("run", "--cases", 5, "-b", "tests.planted:error", "--no-known", "--out", "now", expect=1)
    cli("accept", "now", "--known", "known.toml", expect=0)
    after = load_known(tmp_path / "known.toml")
    assert (after.findings[0], after.cases[0]) == (before.findings[0], before.cases[0])
    assert len(after.findings) > 1 and "\nversion = 3\n" in (tmp_path / "known.toml").read_text()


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
