import csv
import gc
import importlib.util
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from hypothesis import settings

from harness.protocol.requests import Compare
from harness.runner.pool import Pool
from tests.examples import file_of
from tests.warm import READ_AT_STARTUP, WARM, run_command

collect_ignore = [
    "formats/v1",
    "formats/v2",
    "worker/backends/reported",
    "worker/oracle/verdicts",
]  # case files with tests of their own
gc.set_threshold(50_000)
ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ["OMP_NUM_THREADS"] = "1"  # each core has a pytest worker, and idle threads spin
os.environ["AOT_INDUCTOR_COMPILE_WRAPPER_OPT_LEVEL"] = "O0"  # it only calls the kernels
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


# What a test may need beyond torch, and whether this environment has it.
NEEDS = {
    "xla": bool(importlib.util.find_spec("torch_xla")),
    "triton": bool(importlib.util.find_spec("triton")),
    "cuda_build": any(
        Path(importlib.util.find_spec("torch").origin).parent.glob("lib/*torch_cuda*")
    ),
}


def pytest_itemcollected(item):
    """A test that has a backend among its parameters is marked by what that needs."""
    parameters = item.name.partition("[")[2]
    for marker, word in (
        ("gpu", "@cuda"),
        ("rehearsal", "@cpu:0"),
        *((name, name) for name in NEEDS),
    ):
        if word in parameters:
            item.add_marker(marker)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all of torch


def pytest_sessionfinish():
    gc.freeze()  # so that pytest's own collections at exit are quick too


def pytest_runtest_setup(item):
    WARM.begin_test(fresh_scripts=bool(item.get_closest_marker("fresh_scripts")))
    for name, is_installed in NEEDS.items():
        if item.get_closest_marker(name) and not is_installed:
            pytest.skip(f"this environment has no {name}; `tox -e xla` runs it")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.device_count():
            pytest.skip("it needs a GPU")


@pytest.fixture(autouse=True)
def _units_stay_units(request, monkeypatch):
    if request.node.get_closest_marker("unit"):
        assert {"pool", "cli"}.isdisjoint(request.fixturenames)
        monkeypatch.setenv("CXX", "no-compiler-in-the-unit-tier")


@pytest.fixture(scope="session", autouse=True)
def _warm_servers():
    with WARM.shared():
        yield


@pytest.fixture(scope="session")
def pool():
    with Pool(2) as pool:
        yield pool


@pytest.fixture(scope="session")
def other_environment(tmp_path_factory):
    """A virtual environment called `other`, which sees our packages."""
    folder = tmp_path_factory.mktemp("envs") / "other"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.fixture(scope="session")
def verdict_of(pool):
    """Runs a case file's text, or a function's body with its inputs, on a backend."""

    def run(backend, body, inputs="torch.arange(6.0),", extra="", **request):
        assert not pool.availability(backend).missing
        return pool.ask(Compare(file_of(body, inputs, extra), backend, **request))

    return run


@pytest.fixture
def cli(tmp_path):
    """The command, in an empty folder. It gets a new interpreter only if that would tell."""

    def run(*arguments, env=None, expect=None, **options):
        arguments = list(map(str, arguments))
        is_late = any(name.startswith(READ_AT_STARTUP) for name in env or ())
        if not (is_late or options):
            done = run_command(arguments, tmp_path, env or {})
        else:
            command = [sys.executable, "-m", "harness", *arguments]
            environment = {**os.environ, **(env or {})}
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True, **options
            )
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def table(tmp_path):
    def read(name):
        with (tmp_path / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read
