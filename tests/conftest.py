import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from harness.protocol.messages import Job
from harness.runner.pool import Pool
from tests.examples import file_of

collect_ignore = ["backends/reported", "oracle/verdicts"]  # case files with tests of their own
ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ.setdefault("PJRT_DEVICE", "CPU")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    for marker, device in (("gpu", "@cuda"), ("rehearsal", "@cpu:0")):
        if device in item.name:
            item.add_marker(marker)


@pytest.fixture(autouse=True)
def _units_stay_units(request, monkeypatch):
    if request.node.get_closest_marker("unit"):
        assert {"pool", "cli"}.isdisjoint(request.fixturenames)
        monkeypatch.setenv("CXX", "no-compiler-in-the-unit-tier")


@pytest.fixture(scope="session")
def pool():
    with Pool(2) as pool:
        yield pool


@pytest.fixture(scope="session")
def verdict_of(pool):
    """Runs a case file's text, or a function's body with its inputs, on a backend."""

    def run(backend, body, inputs="torch.arange(6.0),", extra="", **job):
        found = pool.availability(backend)
        if found.missing:
            pytest.skip(found.missing)
        return pool.execute(Job(file_of(body, inputs, extra), backend, **job))

    return run


@pytest.fixture
def cli(tmp_path):
    """The real command, in an empty folder."""

    def run(*arguments, env=None, expect=None, **options):
        command = [sys.executable, "-m", "harness", *map(str, arguments)]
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
