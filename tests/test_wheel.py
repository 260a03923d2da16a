import subprocess
import sys
import zipfile
from pathlib import Path


def test_wheel_holds_the_data_files_and_one_top_level_package(tmp_path):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"harness"}
    wanted = "cases/cudagraphs/cached_grid.py store/known.toml report/templates/report.html worker/backends/emulation/pool.cpp py.typed"
    assert {f"harness/{name}" for name in wanted.split()} <= set(names)
