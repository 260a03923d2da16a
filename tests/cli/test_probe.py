import subprocess
import sys

import pytest

from harness.campaign.bisection import Bisection, Health


def test_generated_layouts_find_the_open_bug_in_clone_input(cli, table, tmp_path):
    cli("probe", "clone-input", "deepcopy", "save-load", "--cases", 150, "--out", "run", expect=1)
    (finding,) = [row for row in table("run/findings.csv") if row["severity"] != "drift"]
    assert (finding["stage"], finding["kinds"]) == ("helper/clone-input", "error")
    assert "no elements" in finding["explanation"] and finding["repro_state"] == "reproduces"
    assert "harness" not in (tmp_path / "run" / finding["repro"]).read_text()


def test_helper_is_held_to_what_it_promises_and_no_more(cli):
    arguments = ["probe", "tests.planted_helpers:compacts", "--cases", 10, "--fail-on", "drift"]
    cli(*arguments, "--keeps", "shape, values", expect=0)
    assert "gives other strides" in cli(*arguments, expect=1).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("probe clone_inputs", "neither a module:function nor one of"),
        ("probe copy:nothing", "AttributeError"),
        ("probe deepcopy --keeps colour", "but not 'colour'"),
        ("run --torch newest", "expected a release"),
        ("run -b fake --python xla=python", "not among the backends"),
        ("run -b fake/dynamic", "only inductor has variants"),
        ("run --shard 0/3", "expected I/N"),
        ("run --resume --out nowhere", "no run to resume"),
        ("run --baseline nowhere", "no such folder"),
        ("history nowhere", "no such folder"),
    ],
)
def test_bad_usage_names_its_cause(cli, arguments, cause):
    assert cause in cli(*arguments.split(), expect=2).stderr


def test_bisect_uses_this_interpreter_for_its_own_release(cli, tmp_path):
    code = "import importlib.metadata as m; print(m.version('torch').partition('+')[0])"
    release = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.strip()
    (tmp_path / "case.py").write_text(
        "import torch\nfn, reference = torch.neg, abs\nmake_inputs = lambda: (torch.ones(1),)"
    )
    done = cli("bisect", "case.py", "-b", "eager", "--releases", release, expect=0)
    assert f"not fixed as of {release}" in done.stdout


@pytest.mark.parametrize(
    ("history", "known", "conclusions", "most"),
    [
        ("bggggggg", "2.0", ["bad since 2.0 or earlier", "first fixed: 2.1 (2.0 is bad)"], 4),
        ("ggbbbggg", "2.3", ["first bad: 2.2 (2.1 is good)", "first fixed: 2.5 (2.4 is bad)"], 6),
        (
            "?g?bbbbb",
            "",
            ["first bad: 2.3 (2.1 is good; 2.2 could not be tested)", "not fixed as of 2.7"],
            7,
        ),
        ("gggg", "", [], 4),
    ],
)
def test_bisection_names_both_ends_in_few_steps(history, known, conclusions, most):
    asked = []

    def ask(release):
        asked.append(release)
        return {"b": Health.BAD, "g": Health.GOOD, "?": Health.UNKNOWN}[history[int(release[2:])]]

    assert (
        Bisection([f"2.{n}" for n in range(len(history))], ask, known).conclusions() == conclusions
    )
    assert len(asked) <= most
