import json
import subprocess
import sys
import xml.etree.ElementTree as ET

import pandas as pd
import pytest

CASE = "import torch\ndef fn(x):\n    return x * 2\ndef make_inputs():\n    return (torch.arange(6.0)[1::2],)\n"


def verdicts(rows):
    return [
        (row["case_id"], row["backend"], row["status"], row["kinds"], row["detail"]) for row in rows
    ]


def test_run_folder_holds_the_tables_and_can_be_rebuilt(cli, table, tmp_path):
    cli(
        "run",
        "--seed",
        5,
        "--cases",
        12,
        "-b",
        "tests.planted:values,functionalize",
        "--no-triage",
        "--out",
        "run",
        expect=1,
    )
    folder, rows = tmp_path / "run", table("run/results.csv")
    assert len(rows) == 24
    assert list(rows[0])[:9] == [
        "case_id",
        "case",
        "backend",
        "status",
        "severity",
        "kinds",
        "detail",
        "emulated",
        "finding",
    ]
    findings = table("run/findings.csv")
    assert list(findings[0])[:8] == [
        "finding",
        "state",
        "severity",
        "backend",
        "stage",
        "kinds",
        "cases",
        "repro",
    ]
    named = {
        name for row in rows if row["status"] == "diverged" for name in row["finding"].split("+")
    }
    assert named == {row["finding"] for row in findings}
    assert all((folder / row["repro"]).exists() for row in findings)
    assert list(pd.read_parquet(folder / "results.parquet").status) == [
        row["status"] for row in rows
    ]
    assert table("run/fields.csv") and table("run/by_layout.csv") and table("run/by_kind.csv")
    assert int(ET.parse(folder / "junit.xml").getroot().get("failures")) > 0
    assert json.loads((folder / "run.json").read_text())["environment"].keys() >= {
        "torch",
        "cpu",
        "device",
        "seed",
    }

    before = {
        path: path.read_bytes() for path in folder.rglob("*.*") if path.name != "records.jsonl"
    }
    for path in before:
        path.unlink()
    with (folder / "records.jsonl").open("a") as records:
        records.write('{"verdict": {"case_')
    cli("report", "run", expect=0)
    assert {path: path.read_bytes() for path in before} == before

    shown = cli("repro", findings[0]["finding"], "--from", "run", expect=1).stdout
    assert all(part in shown for part in ("def fn(", "views ", "differs"))


def test_generated_files_run_like_the_cases_whatever_the_job_count(cli, table):
    cli("generate", "--seed", 5, "--cases", 8, "--out", "files", expect=0)
    options = ["-b", "aot_eager", "--no-triage"]
    cli("run", "--seed", 5, "--cases", 8, *options, "--jobs", 1, "--out", "one")
    cli("run", "files", *options, "--jobs", 2, "--out", "two")
    one, two = (
        {(r["case"], r["status"], r["kinds"]) for r in table(f"{n}/results.csv")}
        for n in ("one", "two")
    )
    assert one == two and len(one) == 8


def test_disabled_dynamo_matches_nothing(cli, table):
    cli(
        "run",
        "--cases",
        2,
        "-b",
        "inductor",
        "--out",
        "run",
        env={"TORCHDYNAMO_DISABLE": "1"},
        expect=3,
    )
    assert {row["status"] for row in table("run/results.csv")} == {"skipped"}


def test_missing_compiler_is_explained_and_the_rest_runs(cli, table):
    done = cli(
        "run",
        "--cases",
        2,
        "-b",
        "inductor,dynamo",
        "--out",
        "run",
        env={"CXX": "no-such-c++"},
        expect=3,
    )
    assert "apt install g++" in done.stdout
    assert {(row["backend"], row["status"]) for row in table("run/results.csv")} == {
        ("inductor", "skipped"),
        ("dynamo", "match"),
    }


def test_drift_fails_only_on_request(cli, tmp_path):
    (tmp_path / "case.py").write_text(CASE)
    arguments = ["run", "case.py", "-b", "tests.planted:offset", "--no-triage"]
    cli(*arguments, expect=0)
    cli(*arguments, "--fail-on", "drift", expect=1)
    assert (tmp_path / "reports/latest/report.html").exists()


def test_budget_draws_a_new_seed_and_ends(cli, table):
    cli("run", "--budget", 3, "-b", "functionalize", "--no-triage", "--out", "run")
    assert {row["seed"] for row in table("run/results.csv")} - {"0"}


def test_layouts_vary_a_file(cli, table, tmp_path):
    (tmp_path / "case.py").write_text(CASE)
    cli("run", "case.py", "--layouts", 5, "-b", "dynamo", "--out", "run", expect=0)
    rows = table("run/results.csv")
    assert len({row["case_id"] for row in rows}) == 6 and len({row["traits"] for row in rows}) > 2


@pytest.mark.slow
def test_pdb_stops_before_the_backend_and_where_it_raises(cli):
    done = cli(
        "repro",
        "--index",
        0,
        "-b",
        "tests.planted:error",
        "--pdb",
        input="continue\nwhere\nquit\n",
        expect=1,
    )
    assert "About to call" in done.stdout and "planted.py" in done.stdout


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def fn(:", "bad.py:1: does not load: SyntaxError"),
        ("x = 1\nimport no_such_module", "bad.py:2: does not load: ModuleNotFoundError"),
        (CASE.replace("fn", "f"), "bad.py: a case file must define `fn`"),
        (CASE.replace("[1::2]", ".as_strided((9,), (1,))"), "bad.py:5: make_inputs() raised"),
        ("import os\nos.abort()", "bad.py: does not load: killed by SIGABRT"),
    ],
)
def test_bad_case_file_is_named_with_its_cause(cli, tmp_path, source, cause):
    (tmp_path / "bad.py").write_text(source)
    assert cause in cli("run", "bad.py", "--out", "run", expect=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run -b inducter", "Did you mean 'inductor'?"),
        ("run --cases 1 -b no_such:backend", "No module named 'no_such'"),
        ("run nowhere.py", "nowhere.py: no such file"),
        ("run --known nowhere.toml", "nowhere.toml: no such file"),
        ("run --out kept", "kept: it already holds other files"),
        ("run --out kept/file", "not a folder"),
        ("generate --out kept", "kept: it already holds other files"),
        ("run --timeout nan", "positive"),
        ("run --python nowhere", "no such executable"),
        ("report kept", "not a run folder"),
        ("repro", "name one case"),
    ],
)
def test_bad_usage_exits_2_and_destroys_nothing(cli, tmp_path, arguments, cause):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").write_text("mine")
    assert cause in cli(*arguments.split(), expect=2).stderr
    assert [(p.name, p.read_text()) for p in tmp_path.rglob("*") if p.is_file()] == [
        ("file", "mine")
    ]


def test_coordinator_never_imports_torch():
    code = "import sys, harness.cli.commands, harness.report.folder, harness.pytest_plugin; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
