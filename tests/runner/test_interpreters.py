import venv
from pathlib import Path

import pytest

from harness.runner.launch import Interpreters


def test_stages_follow_their_backend_unless_they_have_a_choice():
    chosen = Interpreters(["/bin/sh", "inductor=/bin/true", "xla=/bin/false", "dynamo=/bin/cat"])
    names = (
        "inductor",
        "inductor/dynamic",
        "aot_eager",
        "decompositions",
        "functionalize",
        "dynamo",
        "fake",
    )
    assert [Path(chosen.of(name)).name for name in names] == [*["true"] * 4, "false", "cat", "sh"]


def test_each_backend_runs_in_its_own_interpreter(cli, table, tmp_path, other_environment):
    source = "import sys, torch\nfn = lambda x: x * (1 + ('other' in sys.prefix))\nreference = lambda x: x * 1\n"
    (tmp_path / "case.py").write_text(source + "make_inputs = lambda: (torch.ones(6)[::2],)\n")
    arguments = [
        "-b",
        "eager,contiguous",
        "--python",
        f"contiguous={other_environment}",
        "--no-triage",
    ]
    cli(
        "run",
        "case.py",
        *arguments,
        "--out",
        "run",
        expect=1,
    )
    assert [row["status"] for row in table("run/results.csv")] == ["match", "diverged"]


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("nowhere", "no such executable"),
        ("bare", "workers need torch and numpy"),
        ("/bin/false", "printed nothing"),
    ],
)
def test_unusable_interpreter_stops_the_run_before_any_case(cli, tmp_path, python, cause):
    venv.create(tmp_path / "bare", symlinks=True)
    done = cli(
        "run",
        "--cases",
        1,
        "-b",
        "eager,fake",
        "--python",
        f"fake={python}",
        "--out",
        "run",
        expect=2,
    )
    assert cause in done.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize("release", ["2.13.0", "2.99.0"])
def test_api_that_has_moved_is_our_failure_on_any_release(verdict_of, release):
    extra = f"import torch._dynamo\ntorch.__version__ = {release!r}\nvars(torch._dynamo).pop('reset', None)"
    verdict = verdict_of("dynamo", "return x + 1", extra=extra)
    assert verdict.status == "harness-error" and "reset" in verdict.reason
    assert ("untested" in verdict.reason) == (release == "2.99.0")
