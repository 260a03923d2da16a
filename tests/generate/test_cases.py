import collections
import os
import subprocess
import sys

import pytest

from harness.generate.cases import generate_case
from harness.model.dtypes import family
from harness.model.messages import Job
from harness.model.traits import TRAITS


@pytest.fixture(scope="module")
def cases():
    return [generate_case(0, index) for index in range(300)]


def test_case_depends_on_seed_and_index_alone(cases):
    code = (
        "import sys; from harness.generate.cases import generate_case as g;"
        "print(*(g(0, i).id for i in range(299, 249, -1)), 'torch' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == [*(case.id for case in cases[:249:-1]), "False"]
    assert generate_case(1, 0) != cases[0]


def test_any_300_cases_hold_every_layout_and_kind_of_type(cases):
    traits = collections.Counter(trait for case in cases for trait in case.traits)
    assert {trait for trait in TRAITS if traits[trait] >= 5} == set(TRAITS)
    types = {family(storage.dtype) for case in cases for storage in case.calls[0].storages}
    assert types == {"float", "half", "integer", "bool", "complex"}
    assert {len(case.program.lines) for case in cases} >= {1, 2, 3, 4, 5, 6}


def test_eager_accepts_nearly_every_case(cases, pool):
    jobs = [Job(case, "eager", needs_result=True, stop_after="reference") for case in cases]
    verdicts = list(pool.each(pool.execute, jobs))
    assert sum(verdict.status == "match" for verdict in verdicts) >= 0.95 * len(cases)
    assert not [verdict.reason for verdict in verdicts if verdict.status == "harness-error"]
