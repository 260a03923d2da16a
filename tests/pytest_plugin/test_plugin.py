"""The plugin as another repository uses it."""

import shlex

import pytest

from harness.ir.case import FileCase
from harness.protocol.messages import Availability
from harness.protocol.verdict import Status, Verdict
from harness.report import tables
from harness.store.folder import new_run
from harness.store.options import Options
from harness.store.records import Entry, Record
from tests.test_docs import shell

CASE = "import torch\ndef fn(x):\n    return x.{}\ndef make_inputs():\n    return (torch.arange(6.0),)\n"


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["harness.pytest_plugin"]')
    (tmp_path / "test_all.py").write_text(
        "from harness.pytest_plugin import generated\ntest_it = generated(cases=6, seed=5)"
    )
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/flips.py").write_text(CASE.format("flip(0)"))
    (tmp_path / "cases/negates.py").write_text(CASE.format("neg()"))

    def run(*arguments, expect, backend="tests.planted:wrong_flip"):
        line = shlex.join(["pytest", "-rxs", f"--stridediff-backend={backend}", *arguments])
        done = shell(line, tmp_path, fresh="-n" in arguments)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_failure_shows_the_diff_and_once_accepted_is_an_xfail(run_pytest, cli, table):
    output = run_pytest("-n", "2", "--stridediff-out=parallel", expect=1)
    assert "returns wrong values" in output and "again: stridediff repro " in output
    cli("accept", "parallel", "--known", "known.toml", expect=0)
    output = run_pytest("--stridediff-out=serial", "--stridediff-known=known.toml", expect=0)
    assert "XFAIL cases/flips.py::flips[" in output and "known finding" in output

    parallel, serial = (
        [(r["case_id"], r["status"], r["kinds"]) for r in table(f"{n}/results.csv")]
        for n in ("parallel", "serial")
    )
    assert parallel == serial and len(serial) == 8


def test_rows_are_ordered_as_asked_whichever_backend_reports_first():
    run, case = new_run(Options(("xla", "fake"))), FileCase("case", "")
    run.apply(Record(entry=Entry(case)))
    for name in ("fake", "xla"):
        run.apply(
            Record(backend=Availability(name), verdict=Verdict(case.id, "case", name, Status.MATCH))
        )
    assert list(tables.results(run).backend) == ["xla", "fake"]


def test_ids_are_readable_and_selectable(run_pytest):
    output = run_pytest(
        "--collect-only",
        "-q",
        "-k",
        "seed9-3 or negates",
        "--stridediff-seed=9",
        expect=0,
        backend="xla",
    )
    assert output.split()[:2] == [
        "cases/negates.py::negates[xla]",
        "test_all.py::test_it::seed9-3[xla]",
    ]


def test_named_backend_that_executes_nothing_is_not_green(run_pytest):
    assert "eager executed no case" in run_pytest("cases", expect=1, backend="eager")


def test_bad_option_is_a_usage_error(run_pytest):
    assert "Did you mean 'xla'" in run_pytest(expect=4, backend="xlaa")
