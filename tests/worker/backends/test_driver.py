"""Every worker can open CUDA's driver, whatever was done before it. A stub stands in for the driver."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.protocol.requests import RunEager
from harness.runner.pool import Pool
from tests.examples import file_of

OPEN = "import ctypes; status = ctypes.CDLL('libcuda.so.1').cuInit(0)\n"
CASE = file_of("return x + 1", extra=OPEN + "assert status == 0, 'the driver refuses this worker'")
BACKEND = "def backend(graph, _): return graph.forward\n"


@pytest.fixture(autouse=True)
def _stub_driver(tmp_path, monkeypatch):
    source, library = Path(__file__).with_name("stub_driver.c"), tmp_path / "libcuda.so.1"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["gcc", *flags, source, "-o", library], check=True)
    (tmp_path / "libnvidia-ml.so.1").symlink_to(library)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for path in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.setenv(path, str(tmp_path), prepend=os.pathsep)


def starts_afresh():
    """Fails if a worker cannot open the driver."""
    with Pool(1) as pool:
        verdict = pool.ask(RunEager(CASE, "own:backend"))
        assert verdict.outputs, verdict.reason
        return any("afresh" in text for text in pool.availability("own:backend").properties)


@pytest.mark.cuda_build
def test_warm_up_leaves_the_driver_closed(tmp_path):
    (tmp_path / "own.py").write_text("import torch; assert torch.cuda.is_available()\n" + BACKEND)
    assert not starts_afresh()


def test_workers_start_afresh_if_the_backend_opens_the_driver(tmp_path):
    (tmp_path / "own.py").write_text(OPEN + BACKEND)
    assert starts_afresh()


@pytest.mark.slow
def test_workers_start_afresh_if_the_interpreter_opens_the_driver(tmp_path):
    (tmp_path / "own.py").write_text(BACKEND)
    (tmp_path / "sitecustomize.py").write_text(OPEN)
    assert starts_afresh()
