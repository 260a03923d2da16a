import pytest

from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.triage.dedup.deduplicator import Failure
from harness.triage.failure_queue import FailureQueue
from tests.examples import case_of

pytestmark = pytest.mark.unit


def test_regressions_come_first_then_the_gravest_and_among_those_what_was_carried_over():
    kinds = {
        "regressed": "stride",
        "carried": "values",
        "a-wrong": "values",
        "broken": "error",
        "drift": "offset",
    }
    queue = FailureQueue(
        by_share=True, regressed={("regressed", "fake")}, carried={("carried", "fake")}
    )
    for name, kind in reversed(kinds.items()):
        row = Verdict(name, name, "fake", Status.DIVERGED, (Diff(Kind(kind), "output", "1", "2"),))
        queue.put(Failure(row, ((case_of("v0 = a.sin()", a=(2,)), row),)))
    order = []
    while failure := queue.start():
        order.append(queue.discard(failure).row.case_id)
        queue.finish(failure, 1000)
    assert order == list(kinds)
