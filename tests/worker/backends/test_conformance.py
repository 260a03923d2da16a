import re
from pathlib import Path

import pytest

from harness.campaign.conformance import REQUIREMENTS, shortfall
from harness.protocol.names import DEFAULT_BACKENDS
from tests.warm import run_commands_afresh

GUIDE = Path(__file__).parents[3] / "docs/backends.md"


def failures(pool, backend):
    return {name: text for name in REQUIREMENTS if (text := shortfall(pool, backend, name)[1])}


@pytest.mark.parametrize(
    "backend",
    [
        *DEFAULT_BACKENDS,
        "export",
        pytest.param("aoti", marks=pytest.mark.slow),
        "xla-dynamo",
        "eager@cuda",
        "inductor@cuda",
    ],
)
def test_built_in_backend_conforms(pool, backend):
    assert not pool.availability(backend).missing
    assert failures(pool, backend) == {}


def test_backend_that_breaks_its_contract_is_told_what_to_declare(pool):
    assert "aliasing=False" in failures(pool, "tests.planted:alias")["view-output"]


@pytest.mark.slow
def test_example_in_the_guide_registers_and_conforms(table, tmp_path):
    blocks = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    assert sum(len(blocks[name].splitlines()) for name in ("pyproject.toml", "toy_backend.py")) < 30
    (tmp_path / "toy_backend.py").write_text(blocks["toy_backend.py"])
    # What installing that pyproject.toml leaves behind.
    group, name, target = re.search(
        r'entry-points\."(.*)"\]\n(\w+) = "(.*)"', blocks["pyproject.toml"]
    ).groups()
    installed = tmp_path / "toy-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: toy\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(
        f"[{group}]\n{name} = {target}\n[stridediff.devices]\ncpu = toy_backend\n"
    )

    conformance, run = run_commands_afresh(  # a process reads the entry points once
        [
            "stridediff conformance -b toy@cpu",
            "stridediff run -b toy --dtypes Complex64 --ops torch.mul --cases 3 --out run",
        ],
        tmp_path,
    )
    assert (conformance.returncode, run.returncode) == (0, 3) and "failed" not in conformance.stdout
    assert {
        "declared unsupported: TypeError" in row["detail"] for row in table("run/results.csv")
    } >= {True}
