"""Planted faults come out as few, small findings."""

import json
import re
import subprocess
import sys

import pytest


def needs(row):
    return re.sub(
        r"\(.*\)| with other strides| at another offset|any op with ", "", row["explanation"]
    )


@pytest.mark.parametrize(
    ("fault", "trait", "title"),
    [
        pytest.param(
            "mutation",
            "write",
            "a write to `a` leaves wrong values in `a`, as if it copies its inputs",
            marks=pytest.mark.slow,
        ),
        ("crash_on_empty", "empty", "any op with an input with no elements crashes"),
        pytest.param(
            "stride",
            "write",
            "with a non-contiguous input, a write to `a` changes which tensors share memory, "
            "as if it makes its outputs contiguous",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_one_fault_is_one_finding(cli, table, fault, trait, title):
    backend = f"tests.planted:{fault}"
    cases = ("--seed", 5, "--traits", trait, "--cases", 9)
    cli("run", *cases, "-b", backend, "--no-known", "--out", "run", expect=1)
    # These cases may also meet a bug of PyTorch's own, at an earlier stage.
    [finding] = [row for row in table("run/findings.csv") if row["stage"] == backend]
    assert (finding["title"], finding["repro_state"]) == (f"{backend}: {title}", "reproduces")
    assert int(finding["cases"]) >= 4


def test_eager_is_blamed_once_when_it_is_the_one_that_is_wrong(cli, table, tmp_path):
    program = {
        "inputs": ["a", "b"],
        "lines": ["v0 = a.slice_scatter(b, 0, 0, 1)"],
        "outputs": ["v0"],
    }
    layouts = [{"shape": [3, 3], "stride": [1, 1]}, {"shape": [1, 3], "stride": [3, 1]}]
    views = [{"storage": at, "layout": layout} for at, layout in enumerate(layouts)]
    storages = [{"dtype": "float32", "size": 5, "seed": seed} for seed in (0, 3)]
    case = {"program": program, "calls": [{"storages": storages, "views": views}]}
    (tmp_path / "case.json").write_text(json.dumps({"version": 2, "case": case}))
    cli(
        "run", "case.json", "-b", "functionalize,contiguous", "--no-known", "--out", "run", expect=1
    )
    [finding] = [row for row in table("run/findings.csv") if row["severity"] == "wrong"]
    assert finding["title"].startswith("eager: ")
    assert set(finding["seen_on"].split("+")) == {"functionalize", "contiguous"}


@pytest.mark.slow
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
        rows = [row for row in table(f"{seed}/findings.csv") if "planted" in row["stage"]]
        assert sorted(map(needs, rows)) == ["`a.flip`", "an input at a storage offset"]
        found.append({needs(row): row for row in rows})
    assert all(row["finding"] == found[1][name]["finding"] for name, row in found[0].items())
    script = tmp_path / "0" / found[0]["`a.flip`"]["repro"]
    assert len(script.read_text().splitlines()) <= 15
    assert "Stages tried" in script.with_suffix(".md").read_text()
    fixed = script.read_text().replace("planted.flip_and_offset", "planted.honest")
    assert subprocess.run([sys.executable, "-c", fixed]).returncode == 0


def test_case_file_loses_the_calls_and_layouts_that_do_not_matter(cli, table, tmp_path):
    (tmp_path / "case.py").write_text(
        "import torch\ndef fn(x, y):\n    return x + y\ndef make_calls():\n"
        "    s = lambda: torch.arange(20.0)\n"
        "    return [(s()[:4].view(2, 2), s()[:4].view(2, 2)), (s()[3:7].view(2, 2), s()[:4].view(2, 2).t())]\n"
    )
    cli("run", "case.py", "-b", "tests.planted:ignores_offset", "--out", "run", expect=1)
    [finding] = table("run/findings.csv")
    assert finding["explanation"] == "with an input at a storage offset, the code of case"
    assert finding["repro_state"] == "reproduces"
