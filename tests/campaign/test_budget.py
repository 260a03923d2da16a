import pytest

from harness.campaign.budget import Budget
from harness.store.options import Options
from harness.triage.deadlines import OutOfTimeError

pytestmark = pytest.mark.unit


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize(("is_behind", "share"), [(False, 0.75), (True, 0.2)])
def test_rounds_end_in_time_and_give_triage_more_when_it_is_behind(is_behind, share):
    clock, generating = Clock(), 0
    budget = Budget(Options(budget=3600), 600, clock)
    for turn in budget.rounds(lambda: is_behind):
        generating += turn.generating.remaining
        assert turn.finishing.at - turn.generating.at >= 90  # to reduce what it finds
        clock.now = turn.starting.at
    assert (budget.used, generating) == pytest.approx((3580, 2900 * share), abs=20)


def test_triage_of_fixed_cases_gets_three_times_the_run_unless_told_otherwise():
    def allowed(used, **options):
        return Budget(Options().but(**options), used, Clock()).for_triage().remaining

    assert [allowed(10), allowed(500), allowed(500, triage_budget=7), allowed(500, budget=520)] == [
        300,
        1500,
        7,
        20,
    ]


def test_deadline_stops_work_only_once_it_has_passed():
    clock = Clock()
    deadline = Budget(Options(budget=5), 0, clock).end
    deadline.require()
    clock.now += 6
    with pytest.raises(OutOfTimeError):
        deadline.require()


@pytest.mark.parametrize(
    ("options", "waits"),
    [({"budget": 900}, True), ({"budget": 900, "fail_on_drift": True}, False), ({}, False)],
)
def test_drift_waits_once_triage_has_had_a_fifth_of_a_budget_unless_it_fails_the_run(
    options, waits
):
    clock = Clock()
    budget = Budget(Options().but(**options), 400, clock)
    with budget.counting_triage():
        clock.now += 90
        assert budget.has_time_for_drift
        clock.now += 20
        assert budget.has_time_for_drift != waits
