"""A wrong answer that was seen is a finding, however rarely it comes again."""

import functools
import re
from dataclasses import replace

import pytest
import torch

import harness
from harness.campaign.failed_calls import FailedCalls
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.store.folder import new_run
from harness.store.options import Options
from harness.store.records import Entry, Record
from tests.examples import case_of, file_of
from tests.test_docs import shell

CHOSEN = "tests.planted:chosen"


def choosing(fault, marker, body="return x + 1"):
    extra = f"import os, tests.planted\ntests.planted.CHOSEN = {fault!r}\n"
    return file_of(body, extra=f"{extra}os.environ['PLANTED_MARKER'] = {str(marker)!r}").source


def test_answer_that_is_wrong_once_fails_the_run_until_it_is_accepted(cli, table, tmp_path):
    (tmp_path / "a.py").write_text(choosing("once", marker := tmp_path / "marker"))
    said = cli("run", "a.py", "-b", CHOSEN, "--out", "run", expect=1).stdout
    [row], [finding] = table("run/results.csv"), table("run/findings.csv")
    assert (row["status"], row["finding"]) == ("flaky", finding["finding"])
    assert all("0 of 20 reruns" in text for text in (said, row["detail"], finding["rate"]))
    assert "<failure" in (tmp_path / "run/junit.xml").read_text()
    cli("accept", "run", "--known", "known.toml", expect=0)
    marker.unlink()
    cli("run", "a.py", "-b", CHOSEN, "--known", "known.toml", expect=0)


def test_pytest_fails_with_the_rate(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["harness.pytest_plugin"]')
    (tmp_path / "a.py").write_text(choosing("now_and_then", tmp_path / "marker"))
    done = shell(f"pytest --stridediff-backend={CHOSEN}", tmp_path)
    assert done.returncode == 1 and re.search("[1-9][0-9]? of 20 reruns", done.stdout), done.stdout


def test_bug_that_needs_a_warm_worker_is_run_again_in_one():
    check = functools.partial(harness.assert_same, torch.neg, backends="tests.planted:warm")
    check(torch.arange(3.0))
    with pytest.raises(AssertionError, match="0 of 20 reruns alone, and in 10 of 10 after"):
        check(torch.arange(4.0))


def test_known_bug_does_not_excuse_a_result_that_is_wrong_once(cli, tmp_path):
    marker = tmp_path / "marker"
    extra = f"""
import pathlib
reference, marker = fn, pathlib.Path({str(marker)!r})
def fn(x):
    is_once = marker.exists() and not marker.unlink()
    return x + 2, x + is_once
"""
    (tmp_path / "a.py").write_text(file_of("return x + 1, x + 0", extra=extra).source)
    command = ["run", "a.py", "-b", "eager", "--no-triage"]
    cli(*command, "--out", "first", expect=1)
    cli("accept", "first", "--known", "known.toml", expect=0)
    cli(*command, "--known", "known.toml", expect=0)
    marker.touch()
    cli(*command, "--known", "known.toml", expect=1)


@pytest.mark.unit
def test_every_failed_extra_call_is_followed_and_one_that_does_not_repeat_is_kept():
    run, diff = new_run(Options()), Diff(Kind.VALUES, "output", "1", "2")
    for number in range(20):
        case = case_of(f"v0 = a + {number}", a=(4,))
        row = Verdict(case.id, case.name, "inductor", Status.MATCH)
        row = replace(row, failed_calls=(0,), failed_diffs=(diff,))
        run.apply(Record(entry=Entry(case), verdict=row))
    failed = FailedCalls(run)
    tasks = list(failed.waiting())
    assert len(tasks) == 20
    alone = Verdict(tasks[0][0].case.id, "", "inductor", Status.MATCH)
    assert failed.unrepeated(alone).diffs == (diff,)
