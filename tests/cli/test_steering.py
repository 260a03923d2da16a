import itertools

from harness.campaign.plan import generated_entries
from harness.campaign.steering import Steering
from harness.model.finding import KEY_VERSION, Key
from harness.model.records import Options
from harness.model.verdict import Kind


def entries(backend=""):
    return generated_entries(Options(budget=1))


def steered(keys):
    tasks = Steering(["aot_eager"], entries, lambda: keys).tasks(float("inf"))
    return [task.entries[0].case for task in itertools.islice(tasks, 400)]


def pairs(cases):
    return {pair for case in cases for pair in itertools.product(case.program.ops, case.traits)}


def test_steering_reaches_more_pairs_and_avoids_known_bugs():
    plain = [entry.case for entry in itertools.islice(entries(), 400)]
    assert len(pairs(steered([]))) > 1.1 * len(pairs(plain))
    avoiding = steered([Key(KEY_VERSION, "aot_eager", Kind.VALUES, (), ("shared",))])
    assert (
        sum("shared" in case.traits for case in avoiding)
        < sum("shared" in case.traits for case in plain) / 3
    )
