"""The founding bugs on the real releases that have them, and on those that fixed them.

These download several gigabytes, so only `tox -e releases` runs them.
"""

import pytest

from harness.runner.releases import environment_with
from tests.releases.test_ends import OF_TORCH_2_5, status

pytestmark = pytest.mark.releases


def with_deepspeed(release):
    return environment_with([f"deepspeed=={release}", "torch==2.9.0"], print)


@pytest.mark.parametrize(("name", "backend"), OF_TORCH_2_5)
def test_empty_tensor_is_counted_right_from_torch_2_6_on(cli, table, name, backend):
    assert status(cli, table, name, backend, "--torch", "2.6.0") == "match"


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
