"""The oldest release that `bisect` lists, and the newest."""

import pytest

from harness.protocol.names import DEFAULT_BACKENDS
from harness.runner.releases import RELEASES
from harness.store.case_files import corpus_folder

pytestmark = [pytest.mark.releases, pytest.mark.ends]
OF_TORCH_2_5 = [("clone_of_empty_tensor", "eager"), ("empty_buffer", "aoti")]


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


def test_every_default_backend_executes_on_the_newest_release(cli, table):
    backends = [name for name in DEFAULT_BACKENDS if name != "xla"]
    founding = corpus_folder() / "founding/zero_size_weight.py"
    where = ("--torch", RELEASES[-1], "--no-triage", "--out", "run")
    cli("run", founding, "--seed", 5, "--cases", 2, "-b", ",".join(backends), *where, expect=0)
    assert {row["backend"] for row in table("run/results.csv") if row["status"] == "match"} == {
        *backends
    }


@pytest.mark.parametrize(("name", "backend"), OF_TORCH_2_5)
def test_empty_tensor_is_miscounted_by_the_oldest_release(cli, table, name, backend):
    assert status(cli, table, name, backend, "--torch", RELEASES[0]) == "diverged"
