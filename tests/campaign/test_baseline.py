import itertools
import json
import xml.etree.ElementTree as ET

import pytest

from harness.store.folder import load_run

CASE = "import os, torch\nfn = lambda x: x + ({name!r} in os.environ['FAULTS'])\nreference = lambda x: x + 0\nmake_inputs = lambda: (torch.ones(2),)\n"


def test_nights_tell_what_broke_what_is_fixed_and_what_came_back(night, states, cli, table):
    night("nights/1", "empty complex", expect=1)
    # Hardly anything is drawn, so all that it knows comes from replaying.
    night("nights/2", "empty", "--baseline", "nights/1", "--seed", 5, cases=1, expect=0)
    assert states("nights/2") == {"error": "known still there", "shape": "fixed"}
    night("nights/3", "empty complex", "--baseline", "nights/2", cases=1, expect=1)
    assert states("nights/3") == {"error": "known still there", "shape": "new regression"}

    cli("history", "nights", "--out", "tables", expect=0)
    assert [(r["new"], r["known"], r["fixed"]) for r in table("tables/trend.csv")] == [
        ("2", "0", "0"),
        ("0", "1", "1"),
        ("1", "1", "0"),
    ]
    first, *_, last = [row["started"] for row in table("tables/trend.csv")]
    lives = {(r["first_seen"], r["last_seen"], r["runs"]) for r in table("tables/history.csv")}
    assert lives == {(first, last, "3"), (first, last, "2")}


def test_regression_stays_red_until_it_is_fixed_or_accepted(night, states, cli):
    def after(baseline, out, faults, *options, expect):
        night(out, faults, "--baseline", baseline, *options, cases=1, expect=expect)
        return states(out)

    night("good", "", expect=0)
    night("1", "complex", "--baseline", "good", expect=1)
    assert after("1", "2", "complex", expect=1) == {"shape": "new regression"}
    assert after("2", "3", "complex", expect=1) == {"shape": "new regression"}
    assert after("3", "fixed", "", expect=0) == {"shape": "fixed"}
    cli("accept", "3", "--known", "known.toml", expect=0)
    accepted = after("3", "4", "complex", "--known", "known.toml", expect=0)
    assert accepted == {"shape": "known still there"}


def test_finding_that_was_not_drawn_is_not_fixed(night, states, cli):
    night("old", "empty complex", "--no-triage", expect=1)
    night("same", "empty", "--no-triage", expect=1)
    night("other", "", "--no-triage", "--seed", 5, cases=3, expect=0)
    cli("compare", "old", "same", "--out", "a", expect=0)
    assert states("a") == {"error": "known still there", "shape": "fixed"}
    assert "2 of the baseline's not replayed" in cli("compare", "old", "other", expect=0).stdout
    assert "[regression]" in cli("compare", "same", "old", expect=1).stdout
    # A known row that was never shrunk must not cover for another of its kind.
    night("next", "empty", "--no-triage", "--baseline", "same", "--seed", 5, expect=1)


def test_backend_that_executes_far_fewer_cases_is_an_alarm(night, tmp_path):
    night("old", "", expect=0)
    done = night("new", "declines", "--baseline", "old", expect=3)
    assert "where the baseline suggests" in done.stdout
    assert ET.parse(tmp_path / "new/junit.xml").getroot().get("errors") == "1"


def test_new_finding_is_tried_in_the_environment_of_the_baseline(
    cli, table, tmp_path, other_environment
):
    (tmp_path / "fine.py").write_text(CASE.format(name="never"))
    (tmp_path / "old_bug.py").write_text(CASE.format(name="on"))
    (tmp_path / "regressed.py").write_text(
        CASE.format(name="on").replace(
            "os.environ['FAULTS']", "['on'] * ('other' not in os.sys.prefix)"
        )
    )
    options = {"env": {"FAULTS": "on"}}
    cli(
        "run",
        "fine.py",
        "-b",
        "eager",
        "--python",
        other_environment,
        "--out",
        "old",
        expect=0,
        **options,
    )
    cli(
        "run",
        "old_bug.py",
        "regressed.py",
        "-b",
        "eager",
        "--baseline",
        "old",
        "--out",
        "new",
        expect=1,
        **options,
    )
    found = {row["explanation"].split()[-1]: row["standing"] for row in table("new/findings.csv")}
    assert found == {"old_bug": "newly found", "regressed": "regression"}


def test_code_in_a_folder_from_elsewhere_runs_only_on_request(cli, states, tmp_path):
    marker = tmp_path / "executed"
    (tmp_path / "case.py").write_text(CASE.format(name="on") + f"open({str(marker)!r}, 'w')\n")
    (tmp_path / "mine.py").write_text(CASE.format(name="never"))
    cli(
        "run",
        "case.py",
        "-b",
        "eager",
        "--out",
        "theirs",
        env={"FAULTS": "on", "STRIDEDIFF_CACHE": "their-cache"},
        expect=1,
    )
    marker.unlink()
    records = tmp_path / "theirs/records.jsonl"
    lines = records.read_text().splitlines(keepends=True)
    assert "ending" in json.loads(lines[-1])
    here = {"env": {"FAULTS": "", "STRIDEDIFF_CACHE": "my-cache"}}

    assert "--trust" in cli("repro", "case", "--from", "theirs", expect=2, **here).stderr
    cli("run", "mine.py", "-b", "eager", "--baseline", "theirs", "--out", "wary", expect=0, **here)
    assert states("wary") == {"values": "known not replayed"}
    records.write_text("".join(lines[:-1]))
    assert "--trust" in cli("run", "--resume", "--out", "theirs", expect=2, **here).stderr
    assert not marker.exists()

    cli(
        "run",
        "mine.py",
        "-b",
        "eager",
        "--baseline",
        "wary",
        "--trust",
        "--out",
        "bold",
        expect=0,
        **here,
    )
    assert states("bold") == {"values": "fixed"} and marker.exists()


@pytest.mark.slow
def test_ids_keep_their_meaning_through_nights_with_no_time_for_triage(night, tmp_path):
    """Two faults have one symptom, and each night draws other cases."""
    nights = [
        ("empty complex", "--triage-budget", 0.001),
        ("empty complex half", "--triage-budget", 0.001),
        ("empty complex-raises half", "--triage-budget", 0.001),
        ("empty complex-raises half", "--triage-budget", 300),
    ]
    meanings, runs = {}, []
    for number, (faults, *options) in enumerate(nights):
        options += ["--baseline", number - 1] * bool(number)
        night(number, faults, "--seed", number, *options, cases=20)
        runs.append({f.id: f for f in load_run(tmp_path / str(number)).listed_findings()})
        for name, finding in runs[-1].items():
            meaning = (finding.case.id, finding.diff.kind)
            assert meanings.setdefault(name, meaning) == meaning
    for before, after in itertools.pairwise(runs):
        still_open = {
            name for name, f in before.items() if f.state != "fixed" and not f.duplicate_of
        }
        assert still_open <= after.keys()
        assert all(f.duplicate_of in ("", *after) for f in after.values())
        red = {name for name, f in after.items() if f.state == "new"}
        assert all(before[name].standing == "regression" for name in red.intersection(before))
    assert all(f.is_untriaged for run in runs[:3] for f in run.values())
    changed = [f for f in runs[2].values() if f.standing == "symptom changed"]
    assert {(f.kinds, runs[2][f.duplicate_of].kinds) for f in changed} == {("shape", "error")}
    reduced = [f for f in runs[3].values() if not f.duplicate_of and f.state != "fixed"]
    assert not any(f.is_untriaged for f in reduced)
    assert sorted(f.standing for f in reduced) == ["regression", "regression", "still there"]


def test_reduced_finding_whose_symptom_changes_says_so(night, table):
    night("old", "complex", expect=1)
    night("new", "complex-raises", "--baseline", "old", cases=1, expect=1)
    [old], rows = (
        table("old/findings.csv"),
        {row["state"]: row for row in table("new/findings.csv")},
    )
    shown = [rows["known"][column] for column in ("finding", "standing", "now")]
    assert shown == [old["finding"], "symptom changed", rows["new"]["finding"]]
