import subprocess
import sys
from dataclasses import replace

import pytest
import tomli
import torch

from tools import ledger
from tools.ledger_entries import Bug, Severity, load, save

HERE = ".".join(torch.__version__.split(".")[:2])


def test_ledger_page_scripts_drafts_and_data_agree():
    bugs = load(ledger.FOLDER)
    names = sorted(bug.name for bug in bugs)
    assert names == sorted(p.stem for p in ledger.FOLDER.glob("*.py"))
    assert names == sorted(p.stem for p in ledger.FOLDER.glob("drafts/*.md"))
    assert (ledger.FOLDER / "README.md").read_text() == ledger.page(ledger.FOLDER, bugs)
    for bug in bugs:
        script = (ledger.FOLDER / f"{bug.name}.py").read_text()
        assert script.startswith(f"# {bug.summary}\n")
        assert script in (ledger.FOLDER / f"drafts/{bug.name}.md").read_text()
        assert bug.fails and bug.same_cause_as in ("", *names)


def test_every_entry_is_a_shipped_known_finding():
    shipped = tomli.loads((ledger.FOLDER.parents[1] / "harness/store/known.toml").read_text())
    assert {bug.finding for bug in load(ledger.FOLDER)} <= {f["id"] for f in shipped["finding"]}


def test_recheck_tells_a_bug_from_a_fix_and_from_another_failure(tmp_path):
    crash = "import os\nos.kill(os.getpid(), 11)\n"
    scripts = {
        "there": (Severity.WRONG, "(1, 2)", "a = 1\nassert a == 2, (a, 2)"),
        "crash": (Severity.BROKEN, "SIGSEGV", crash),
        "past_the_end": (Severity.WRONG, "SIGSEGV", crash),
        "gone": (Severity.WRONG, "(1, 2)", "assert 2 == 2"),
        "other_words": (Severity.WRONG, "(1, 2)", "a = 3\nassert a == 2, (a, 2)"),
        "before_comparing": (Severity.WRONG, "(1, 2)", "assert 0, (1, 2)\nassert 0"),
        "not_silent": (Severity.WRONG, "(1, 2)", "raise AssertionError((1, 2))"),
        "crash_in_eager": (Severity.BROKEN, "SIGSEGV", crash + "print()"),
        "needs_us": (Severity.BROKEN, "Error: wrong", "import harness"),
    }
    for name, (*_, text) in scripts.items():
        (tmp_path / f"{name}.py").write_text(text)
    (tmp_path / "README.md").write_text("# Bugs\n\n")
    bugs = [
        Bug(n, n, kind, "eager", words, fails=(HERE,)) for n, (kind, words, _) in scripts.items()
    ]
    save(tmp_path, bugs)

    command = [sys.executable, "-m", "tools.ledger", "--ledger", tmp_path, "--record"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1 and "gone: passes, unlike in the ledger" in done.stdout
    assert done.stdout.count(": fails in another way") == 5
    recorded = {bug.name: (bug.fails, bug.passes) for bug in load(tmp_path)}
    failing = dict.fromkeys(("there", "crash", "past_the_end"), ((HERE,), ()))
    assert recorded == dict.fromkeys(scripts, ((), ())) | failing | {"gone": ((), (HERE,))}
    assert sorted(p.stem for p in tmp_path.glob("drafts/*")) == ["crash", "past_the_end", "there"]
    assert "AssertionError: (1, 2)" in (tmp_path / "drafts/there.md").read_text()


def test_entry_that_needs_a_gpu_is_rechecked_under_emulation(pool):
    [bug] = [bug for bug in load(ledger.FOLDER) if bug.name == "cudagraphs_overlapping_conjugate"]
    if not pool.availability(bug.stage).emulated or HERE not in bug.fails:
        pytest.skip("cudagraph trees are not emulated here, or this release lacks the bug")
    result = ledger.check(pool, ledger.FOLDER, bug)
    assert result.outcome is ledger.Outcome.FAILS and result.words.startswith("emulated")
    other = ledger.check(pool, ledger.FOLDER, replace(bug, raises="other words"))
    assert other.outcome is ledger.Outcome.OTHER
