"""The pytest plugin: one test for each case and backend.

Enable it with `pytest_plugins = ["harness.pytest_plugin"]` in the top-level `conftest.py`, or with
`-p harness.pytest_plugin`. It then collects case files, and the suites that a test module names:

    from harness.pytest_plugin import corpus, generated

    test_corpus = corpus()
    test_generated = generated()
"""

import inspect
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from harness.errors import InputError
from harness.pytest_plugin import collection, recording, session
from harness.pytest_plugin.layouts import LAYOUTS, OddLayout

__all__ = ["conformance", "corpus", "generated"]


def corpus() -> object:
    """The cases that ship with stridediff."""
    return _test_for(collection.Suite("corpus"))


def generated(*, cases: int | None = None, seed: int | None = None) -> object:
    """Generated cases. `--stridediff-cases` and `--stridediff-seed` override the arguments."""
    return _test_for(collection.Suite("generated", cases, seed))


def conformance() -> object:
    """What a backend must pass before its verdicts can be trusted."""
    return _test_for(collection.Suite("conformance"))


def _test_for(suite: collection.Suite) -> Callable[[], None]:
    """The plugin collects the suite in its place. Without the plugin, pytest runs it."""

    def without_the_plugin() -> None:
        pytest.fail(f'could not test: conftest.py lacks pytest_plugins = ["{__name__}"]', False)

    vars(without_the_plugin)["suite"] = suite
    return without_the_plugin


@pytest.fixture(params=list(LAYOUTS))
def odd_layout(request: pytest.FixtureRequest) -> Callable[[Any], Any]:
    """Runs the test once for each layout. `odd_layout(tensor)` is a copy of `tensor` in that layout."""
    return OddLayout(request.param)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("stridediff").addoption
    add("--stridediff-out", metavar="DIR", help="write a run folder")
    add("--stridediff-backend", metavar="NAMES", action="append", help="comma-separated backends")
    add("--stridediff-seed", metavar="N", type=int, help="the seed of the generated cases")
    add("--stridediff-cases", metavar="N", type=int, help="how many cases to generate")
    add("--stridediff-known", metavar="FILE", help="known findings, in place of the shipped ones")
    add("--stridediff-no-known", action="store_true", help="apply no known findings")
    add("--stridediff-against", metavar="EXE", help="a good build; what it gets wrong too is xfail")
    add("--stridediff-fail-on", choices=["drift"], help="let drift fail too")
    add("--stridediff-timeout", metavar="SECONDS", type=float, default=120.0, help="for one case")
    add(
        "--stridediff-record",
        metavar="FILE",
        help="write the custom ops that the tests call as an op file",
    )


def pytest_configure(config: pytest.Config) -> None:
    try:
        session.configure(config)
        recording.configure(config)
    except InputError as error:
        raise pytest.UsageError(f"stridediff: {error}") from None


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    others = yield
    if not collection.is_case_file(file_path, parent.config):
        return others
    # In place of pytest's own collector, which would import the file, and torch, in this process.
    return [collection.CaseFile.from_parent(parent, path=file_path)]


def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: Any
) -> pytest.Collector | None:
    if any(obj is maker for maker in (conformance, corpus, generated)):
        obj = obj() if collector.funcnamefilter(name) else None  # the call was left out
    if inspect.isfunction(obj) and isinstance(suite := vars(obj).get("suite"), collection.Suite):
        return collection.SuiteCollector.from_parent(collector, name=name, suite=suite)
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    collection.group_by_backend(items)
