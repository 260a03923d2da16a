import subprocess
import sys

import torch

from tools import ledger

HERE = ".".join(torch.__version__.split(".")[:2])


def test_ledger_page_scripts_and_data_agree():
    bugs = ledger.load(ledger.FOLDER)
    assert sorted(bug.name for bug in bugs) == sorted(p.stem for p in ledger.FOLDER.glob("*.py"))
    assert (ledger.FOLDER / "README.md").read_text() == ledger.page(ledger.FOLDER, bugs)
    assert all(bool(bug.fails) != bug.emulated for bug in bugs)


def test_recheck_tells_a_bug_from_a_fix_and_from_another_failure(tmp_path):
    scripts = {"there": "assert 1 == 2", "gone": "pass", "other": "import harness"}
    for name, text in scripts.items():
        (tmp_path / f"{name}.py").write_text(text)
    (tmp_path / "README.md").write_text("# Bugs\n\n")
    wrong = ledger.Severity.WRONG
    ledger.save(tmp_path, [ledger.Bug(n, n, wrong, "eager", fails=(HERE,)) for n in scripts])

    command = [sys.executable, "-m", "tools.ledger", "--ledger", tmp_path, "--record"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1 and "gone: passes, unlike in the ledger" in done.stdout
    assert "other: fails in another way" in done.stdout
    recorded = [(bug.fails, bug.passes) for bug in ledger.load(tmp_path)]
    assert recorded == [((HERE,), ()), ((), (HERE,)), ((), ())]
