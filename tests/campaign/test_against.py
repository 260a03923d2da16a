"""`--against`. The good build is another environment, and each file asks which one it is in."""

import venv

import pytest

from tests.test_docs import shell

CASE = """import sys, torch
fn = lambda x: x + ({good} if 'other' in sys.prefix else {here})
reference = lambda x: x + 0
make_inputs = lambda: (torch.ones(2),)
"""
STRAY = "1.01 ** (__import__('os').getpid() % 8000)"  # near ids differ by more than rounding
FILES = {
    "regressed": (0, 1),
    "worse": (1, 2),
    "lesser": ("torch.tensor([1e9, 1])", "torch.tensor([1e9, 2])"),
    "moved": ("torch.tensor([torch.nan, 0])", "torch.tensor([0, torch.nan])"),
    "old": (1, 1),
    "rounded": ("torch.tensor([3, 1.0])", "torch.tensor([3, 1.0001])"),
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
        "lesser": "new regression",
        "moved": "new regression",
        "old": "new newly found",
        "rounded": "new newly found",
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


def test_good_build_without_torch_is_an_error_even_if_no_row_needs_it(cli, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "case.py").write_text(CASE.format(good=0, here=0))
    done = cli("run", "case.py", "-b", "eager", "--against", "bare/bin/python", expect=2)
    assert "bare/bin/python could not start a worker" in done.stderr


def test_baseline_does_not_excuse_a_row_that_the_good_build_cannot_run(
    cli, tmp_path, other_environment
):
    (tmp_path / "case.py").write_text(CASE.format(good=0, here=0))
    run = ("run", "-b", "eager", "--no-triage", "--out")
    cli(*run, "first", "case.py", expect=0)
    options = ("--baseline", "first", "--against", other_environment)
    cli(*run, "second", "cases/absent.py", *options, expect=1)


def test_merge_keeps_the_regression_of_one_shard_beside_the_old_bug_of_another(
    cli, tmp_path, other_environment
):
    odd = "(1 if x.is_contiguous() and not x.storage_offset() else 7)"
    (tmp_path / "case.py").write_text(CASE.format(good=1, here=odd).replace("(2)", "(3, 4)"))
    run = ("run", "case.py", "-b", "eager", "--layouts", 1, "--against", other_environment)
    cli(*run, "--shard", "1/2", "--out", "old", expect=0)
    cli(*run, "--shard", "2/2", "--out", "regressed", expect=1)
    cli("merge", "old", "regressed", "--out", "both", expect=1)


def test_accepted_layout_is_judged_by_its_own_entry(cli, tmp_path):
    fault = "(1 if x.is_contiguous() else int(__import__('os').environ['FAULT']))"
    (tmp_path / "case.py").write_text(CASE.format(good=0, here=fault).replace("(2)", "(3, 4)"))
    (tmp_path / "known.toml").touch()
    run = ("run", "case.py", "-b", "eager", "--layouts", 3, "--known", "known.toml", "--out")
    cli(*run, "first", env={"FAULT": "1"}, expect=1)
    cli("accept", "first", "--known", "known.toml", expect=0)
    cli(*run, "same", env={"FAULT": "1"}, expect=0)
    cli(*run, "more", env={"FAULT": "7"}, expect=1)


def test_unreduced_row_of_the_baseline_fails_once_its_results_change(cli, table, tmp_path):
    (tmp_path / "adding.py").write_text(
        "import os\n"
        "def backend(graph, _):\n"
        "    return lambda *a: [x + int(os.environ['FAULT']) for x in graph(*a)]\n"
    )
    run = ("run", "--cases", 2, "--only", "neg,float32", "-b", "adding:backend", "--no-triage")
    cli(*run, "--out", "first", env={"FAULT": "1"}, expect=1)
    cli(*run, "--baseline", "first", "--out", "same", env={"FAULT": "1"}, expect=0)
    cli(*run, "--baseline", "first", "--out", "more", env={"FAULT": "7"}, expect=1)
    assert "regression" in {row["standing"] for row in table("more/findings.csv")}
