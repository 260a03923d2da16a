"""Planted faults come out as few, small findings."""

import re
import subprocess
import sys

import pytest


def needs(row):
    return re.sub(r"\(.*\)| with other strides| at another offset", "", row["explanation"])


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("ignores_strides", "a non-contiguous input"),
        ("second_call", "a second call"),
        ("crash_on_empty", "an input with no elements"),
    ],
)
def test_one_fault_is_at_most_three_findings(cli, table, fault, expected):
    cli(
        "run", "--cases", 50, "-b", f"tests.planted:{fault}", "--no-known", "--out", "run", expect=1
    )
    findings = table("run/findings.csv")
    assert len(findings) <= 3
    assert expected in map(needs, findings)
    assert {row["repro_state"] for row in findings} == {"reproduces"}
    assert {row["stage"] for row in findings} == {f"tests.planted:{fault}"}


def test_two_faults_stay_two_findings_with_the_same_ids_under_another_seed(cli, table, tmp_path):
    found = []
    for seed in (0, 1):
        cli(
            "run",
            "--cases",
            80,
            "--seed",
            seed,
            "-b",
            "tests.planted:flip_and_offset",
            "--no-known",
            "--out",
            seed,
        )
        rows = table(f"{seed}/findings.csv")
        assert sorted(map(needs, rows)) == ["`a.flip`", "an input at a storage offset"]
        found.append({needs(row): row for row in rows})
    assert all(row["finding"] == found[1][name]["finding"] for name, row in found[0].items())
    script = tmp_path / "0" / found[0]["`a.flip`"]["repro"]
    assert len(script.read_text().splitlines()) <= 25
    assert "Stages tried" in script.with_suffix(".md").read_text()
    fixed = script.read_text().replace("planted.flip_and_offset", "planted.honest")
    assert subprocess.run([sys.executable, "-c", fixed]).returncode == 0


def test_divergence_that_does_not_repeat_is_flaky(cli, table, tmp_path):
    (tmp_path / "case.py").write_text(
        "import torch\nfn = lambda x: x + 1\nmake_inputs = lambda: (torch.ones(2),)"
    )
    done = cli(
        "run",
        "case.py",
        "-b",
        "tests.planted:once",
        "--out",
        "run",
        env={"PLANTED_MARKER": "m"},
        expect=0,
    )
    assert [row["status"] for row in table("run/results.csv")] == ["flaky"]
    assert table("run/findings.csv") == []
    assert "1 flaky row" in done.stdout


def test_case_file_loses_the_calls_and_layouts_that_do_not_matter(cli, table, tmp_path):
    (tmp_path / "case.py").write_text(
        "import torch\ndef fn(x, y):\n    return x + y\ndef make_calls():\n"
        "    s = lambda: torch.arange(20.0)\n"
        "    return [(s()[:4].view(2, 2), s()[:4].view(2, 2)), (s()[3:7].view(2, 2), s()[:4].view(2, 2).t())]\n"
    )
    cli("run", "case.py", "-b", "tests.planted:ignores_offset", "--out", "run", expect=1)
    [finding] = table("run/findings.csv")
    assert finding["explanation"] == "the code of case, with an input at a storage offset"
    assert finding["repro_state"] == "reproduces"
