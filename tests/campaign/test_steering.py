import itertools
from collections import Counter

from harness.campaign.steering import Steering
from harness.generate.cases import featured_op
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.store.finding import Signature
from harness.store.migrations import SIGNATURE_VERSION
from harness.store.records import Entry
from harness.triage.deadlines import NEVER
from tests.examples import drawn


def entries(backend=""):
    return (Entry(drawn(index), 0, index) for index in itertools.count())


def steered(signatures, diverges=lambda case: False):
    steering, cases = Steering(["aot_eager"], entries, lambda: signatures), []
    for entry, _ in itertools.islice(steering.tasks(NEVER), 400):
        cases.append(case := entry.case)
        diffs = (Diff(Kind.VALUES, "output", "1", "2"),) if diverges(case) else ()
        status = Status.DIVERGED if diffs else Status.MATCH
        steering.note(Verdict(case.id, case.name, "aot_eager", status, diffs, seconds=0.2))
    return cases


def shares(case):
    return "shared" in case.traits


def freshness(cases):
    """The share of their op and layout pairs that no other of the cases has tried."""
    pairs = [pair for case in cases for pair in itertools.product(case.program.ops, case.traits)]
    return len(set(pairs)) / len(pairs)


def test_steering_reaches_more_pairs_and_avoids_only_the_bugs_that_do_strike():
    plain = [entry.case for entry in itertools.islice(entries(), 400)]
    signatures = [Signature(SIGNATURE_VERSION, "aot_eager", Kind.VALUES, (), ("shared",))]
    harmless, striking = steered(signatures), steered(signatures, shares)
    assert freshness(harmless) > 1.1 * freshness(plain)
    assert (
        sum(map(shares, striking)) < sum(map(shares, plain)) / 3 < sum(map(shares, harmless)) / 1.5
    )


def test_single_catalogued_ops_do_not_crowd_out_the_rest_on_inductor():
    tasks = Steering(["inductor"], entries, list).tasks(NEVER)
    chosen = [entry for entry, _ in itertools.islice(tasks, 300)]
    usual = sum(bool(featured_op(0, index)) for index in range(1800)) / 1800
    assert 0.4 < sum(bool(featured_op(0, entry.index)) for entry in chosen) / 300 / usual < 1


def test_cheap_backend_screens_catalogued_ops_and_compiles_no_higher_order_op():
    steering, chosen = Steering(["fake"], entries, list), []
    for entry, _ in itertools.islice(steering.tasks(NEVER), 600):
        seconds = 0.03 if chosen else 60  # one slow case does not make it expensive
        chosen.append(entry)
        steering.note(Verdict(entry.case.id, "", "fake", Status.MATCH, seconds=seconds))
    usual = sum(bool(featured_op(0, index)) for index in range(1200)) / 1200
    assert sum(bool(featured_op(0, entry.index)) for entry in chosen) / 600 > 1.4 * usual
    assert any(entry.case.needs for entry in itertools.islice(entries(), 600))
    assert not any(entry.case.needs for entry in chosen[3:])


def test_cudagraph_trees_executes_a_fifth_of_inductors_cases_however_slow_it_is():
    steering, counts = Steering(["inductor", "cudagraph-trees"], entries, list), Counter()
    for entry, backend in itertools.islice(steering.tasks(NEVER), 150):
        counts[backend] += 1
        seconds = 1 if backend == "inductor" else 30
        steering.note(Verdict(entry.case.id, "", backend, Status.MATCH, seconds=seconds))
    assert 0.2 <= counts["cudagraph-trees"] / counts["inductor"] < 0.3
