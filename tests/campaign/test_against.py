"""`--against`. The good build is another environment, and each file asks which one it is in."""

import pytest

from tests.test_docs import shell

CASE = """import sys, torch
fn = lambda x: x + ({good} if 'other' in sys.prefix else {here})
reference = lambda x: x + 0
make_inputs = lambda: (torch.ones(2),)
"""
STRAY = "__import__('os').getpid()"
FILES = {
    "regressed": (0, 1),
    "worse": (1, 2),
    "old": (1, 1),
    "stray": (STRAY, STRAY),
}
ONLY_HERE = "assert 'other' not in sys.prefix\n"


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "cases").mkdir()
    for name, (good, here) in FILES.items():
        (tmp_path / f"cases/{name}.py").write_text(CASE.format(good=good, here=here))
    (tmp_path / "cases/absent.py").write_text(CASE.format(good=1, here=1) + ONLY_HERE)


def test_only_what_the_good_build_does_otherwise_fails_whatever_is_known(
    cli, table, other_environment
):
    def run(out, *arguments, expect):
        cli("run", *arguments, "-b", "eager", "--no-triage", "--out", out, expect=expect)
        rows = table(f"{out}/findings.csv")
        return {r["explanation"].split()[-1]: f"{r['state']} {r['standing']}".strip() for r in rows}

    against = ("--against", other_environment)
    assert run("first", "cases", *against, expect=1) == {
        "regressed": "new regression",
        "worse": "new regression",
        "old": "new newly found",
        "stray": "new newly found",
        "absent": "new",
    }
    run("old", "cases/old.py", "cases/stray.py", *against, expect=0)
    cli("accept", "first", "--known", "known.toml", expect=0)
    run("accepted", "cases", "--known", "known.toml", expect=0)
    again = run(
        "again",
        "cases/regressed.py",
        "cases/absent.py",
        "--known",
        "known.toml",
        *against,
        expect=1,
    )
    assert again == {"regressed": "new regression", "absent": "known"}


def test_module_from_import_is_not_loaded_in_the_good_build(cli, table, tmp_path):
    (tmp_path / "patch.py").write_text("import torch\ntorch.PATCHED = 1\n")
    (tmp_path / "case.py").write_text(CASE.format(good=0, here="getattr(torch, 'PATCHED', 0)"))
    arguments = ("-b", "eager", "--import", "patch", "--against", "python", "--out", "run")
    cli("run", "case.py", *arguments, expect=1)
    [finding] = table("run/findings.csv")
    assert (finding["standing"], finding["repro_state"]) == ("regression", "reproduces")
    assert "--against nowhere: no such" in cli("run", "--against", "nowhere", expect=2).stderr


def test_pytest_fails_only_the_regressions(tmp_path, other_environment):
    options = f"--stridediff-backend=eager --stridediff-against={other_environment}"
    files = "cases/regressed.py cases/old.py"
    done = shell(f"pytest -p harness.pytest_plugin -rxf {options} {files}", tmp_path)
    assert "1 failed, 1 xfailed" in done.stdout and "FAILED cases/regressed.py" in done.stdout


def test_accepted_case_fails_again_with_a_second_bug_on_top(cli, tmp_path):
    fault = "int(__import__('os').environ['FAULT'])"
    (tmp_path / "case.py").write_text(CASE.format(good=0, here=fault))
    run = ("run", "case.py", "-b", "eager", "--known", "known.toml", "--out")
    (tmp_path / "known.toml").touch()
    cli(*run, "first", env={"FAULT": "1"}, expect=1)
    cli("accept", "first", "--known", "known.toml", expect=0)
    cli(*run, "same", env={"FAULT": "1"}, expect=0)
    assert "expects other wrong results" in cli(*run, "more", env={"FAULT": "2"}, expect=1).stdout
