import itertools

from harness.campaign.plan import generated_entries
from harness.campaign.steering import Steering
from harness.generate.cases import featured_op
from harness.model.finding import KEY_VERSION, Key
from harness.model.options import Options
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


def test_single_catalogued_ops_do_not_crowd_out_the_rest_on_inductor():
    tasks = Steering(["inductor"], entries, list).tasks(float("inf"))
    chosen = [task.entries[0] for task in itertools.islice(tasks, 300)]
    assert 0.15 < sum(bool(featured_op(0, entry.index)) for entry in chosen) / 300 < 0.4
