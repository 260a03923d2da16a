import pkgutil

import pytest

from harness.protocol.names import BackendName
from harness.worker.executor import Executor
from tests.examples import file_of


def in_process(case, backend="eager"):
    name = BackendName.parse(backend)
    driver = pkgutil.resolve_name(name.registration.path)(name)
    return Executor(case, driver, lambda _: None).compare()


@pytest.fixture(scope="session")
def here():
    """As `verdict_of`, for a backend that is only eager underneath."""
    return lambda backend, *parts: in_process(file_of(*parts), backend)


@pytest.fixture(scope="session")
def judged(here):
    """`reference` plays eager, and `candidate` the backend."""

    def run(reference, candidate, inputs="torch.arange(1.0, 7),", extra=""):
        extra = f"reference = lambda x, y=None: {reference}\n{extra}"
        return here("eager", f"return {candidate}", inputs, extra)

    return run
