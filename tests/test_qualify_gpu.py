import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import file_of
from tools.qualify_gpu import outcome

ROOT = Path(__file__).parents[1]
WITHOUT_TOML = "import sys; sys.modules['tomli'] = sys.modules['tomlkit'] = None\n"


@pytest.fixture
def bare(tmp_path):
    """The environment of a machine with neither tomli nor tomlkit."""
    if sys.version_info < (3, 11):
        pytest.skip("tomllib came with Python 3.11")
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_TOML)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}


def test_known_findings_are_read_without_tomli_and_accept_says_what_it_needs(cli, bare, tmp_path):
    (tmp_path / "bad.toml").write_text("version = 2\n\n[[case]\n")
    done = cli("run", "--known", "bad.toml", env=bare, expect=2)
    assert "bad.toml:3: not valid TOML" in done.stderr
    assert "pip install tomlkit" in cli("accept", "x", "--known", "k", env=bare, expect=3).stderr
    code = "from harness.store.known import known_for; assert known_for(None).findings"
    subprocess.run([sys.executable, "-c", code], env=os.environ | bare, check=True)


@pytest.mark.unit
def test_rows_of_an_emulation_and_a_device_are_compared_by_status_and_kinds():
    match, skipped = {"status": "match", "kinds": ""}, {"status": "skipped", "kinds": ""}
    values, error = ({"status": "diverged", "kinds": kinds} for kinds in ("values", "error"))
    assert (outcome(match, match), outcome(values, values)) == ("both match", "diverge alike")
    assert outcome(values, match) == "only the emulation diverges"
    assert outcome(match, error) == "only the device diverges"
    assert outcome(values, error) == "diverge differently"
    assert outcome(skipped, match) == "not comparable"


@pytest.mark.slow
@pytest.mark.triton
def test_rehearsal_on_the_cpu_runs_every_step_into_one_folder(bare, table, tmp_path):
    (tmp_path / "wrong.py").write_text(
        file_of("return x + 1", extra="reference = lambda x: x").source
    )
    command = [sys.executable, ROOT / "tools/qualify_gpu.py", "wrong.py", "--device", "cpu:0"]
    done = subprocess.run(
        [*command, "--cases", "0", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | bare,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    summary = (tmp_path / "out/summary.txt").read_text()
    assert "A rehearsal" in summary and "inductor-triton (emulated): 1 diverged" in summary
    assert [row["outcome"] for row in table("out/emulations.csv")] == ["diverge alike"] * 2
    assert summary.count("agrees on 1 of 1 cases") == 2
    assert len(table("out/run/results.csv")) == 6
