import pytest

BACKEND = "helper/tests.planted_helpers:rebuild"


@pytest.fixture
def night(cli):
    """A run of generated layouts through a helper with these faults."""

    def run(out, faults, *arguments, cases=40, env=None, **options):
        command = ["run", "-b", BACKEND, "--cases", cases, "--out", out, *arguments]
        return cli(*command, env={"FAULTS": faults, **(env or {})}, **options)

    return run


@pytest.fixture
def states(table):
    """Each finding's state and standing, by its kinds."""

    def read(folder):
        return {
            row["kinds"]: f"{row['state']} {row['standing']}".strip()
            for row in table(f"{folder}/findings.csv")
        }

    return read
