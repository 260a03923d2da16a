"""The founding bugs on the real releases that have them, and on those that fixed them.

These download several gigabytes, so only `tox -e releases` runs them.
"""

import os

import pytest

from harness.runner.releases import environment_with
from harness.store.case_files import corpus_folder

pytestmark = pytest.mark.skipif(
    not os.environ.get("STRIDEDIFF_RELEASES"), reason="tox -e releases runs it"
)


def status(cli, table, name, backend, *where):
    case = corpus_folder() / f"founding/{name}.py"
    cli(
        "run",
        case,
        "-b",
        backend,
        *where,
        "--no-known",
        "--no-triage",
        "--timeout",
        400,
        "--out",
        "run",
    )
    (row,) = table("run/results.csv")
    return row["status"]


def with_deepspeed(release):
    return environment_with([f"deepspeed=={release}", "torch==2.9.0"], print)


@pytest.mark.parametrize(("release", "expected"), [("2.5.1", "diverged"), ("2.6.0", "match")])
@pytest.mark.parametrize(
    ("name", "backend"), [("clone_of_empty_tensor", "eager"), ("empty_buffer", "aoti")]
)
def test_empty_tensor_is_miscounted_until_torch_2_6(cli, table, name, backend, release, expected):
    assert status(cli, table, name, backend, "--torch", release) == expected


@pytest.mark.parametrize(("release", "expected"), [("0.17.5", "diverged"), ("0.17.6", "match")])
def test_dummy_lacks_storage_until_deepspeed_0_17_6(cli, table, release, expected):
    python = with_deepspeed(release)
    assert status(cli, table, "deepspeed_dummy_storage", "eager", "--python", python) == expected


@pytest.mark.parametrize(
    ("release", "cause"), [("0.17.5", "out of bounds"), ("0.17.6", "leaf Variable")]
)
def test_generated_layouts_find_the_bug_of_each_deepspeed(cli, release, cause):
    done = cli("probe", "deepspeed", "--cases", 60, "--python", with_deepspeed(release), expect=1)
    assert cause in done.stdout


def test_generated_layouts_find_the_helper_bug_and_bisect_names_its_fix(cli, table):
    cli("probe", "inductor-clone", "--cases", 100, "--torch", "2.5.1", "--out", "run", expect=1)
    finding = next(row for row in table("run/findings.csv") if "no elements" in row["explanation"])
    done = cli("bisect", finding["finding"], "--from", "run", "--releases", "2.6.0,2.9.0", expect=0)
    assert "first fixed: 2.6.0" in done.stdout
