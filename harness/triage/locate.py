"""Where a bug starts: the first stage that shows it, and inside inductor the pass or lowering."""

import re

from harness.ir.case import Case
from harness.protocol.names import BackendName, stages_through
from harness.protocol.requests import Switch
from harness.store.finding import Trial
from harness.triage.trials import SymptomTest

_DECOMPOSITIONS = "decompositions"
# CompilerBisector's names, in the order in which inductor runs them.
_SUBSYSTEMS = {
    "pre_grad_passes": "pre-grad pass",
    "decomposition": "decomposition",
    "joint_graph_passes": "joint-graph pass",
    "post_grad_passes": "post-grad pass",
    "lowerings": "lowering",
}


def stops_to(backend: str) -> list[str]:
    """Every path on the way to `backend`, from the cheapest to the backend itself."""
    stops = []
    for stop in stages_through(backend):
        name = BackendName.parse(stop)
        if name.path == "inductor" and not name.settings:
            stops.append(str(BackendName(_DECOMPOSITIONS, name.device)))
        stops.append(stop)
    return stops


def first_stage(case: Case, test: SymptomTest) -> tuple[str, str, tuple[Trial, ...]]:
    """The stage, the place inside it if that is known already, and how each stop did."""
    stops = stops_to(test.trials.pool.located(test.backend))
    trials = []
    for stop in stops:
        verdict = test.on(stop).verdict(case)
        outcome = verdict.kinds if verdict.diffs else str(verdict.status)
        trials.append(Trial(verdict.label, outcome))
    showing = [stop for stop in stops if test.on(stop)(case)]
    first = next(iter(showing), stops[-1])
    if BackendName.parse(first).path == _DECOMPOSITIONS and first != stops[-1]:
        # They are inductor's, and users know it by that name.
        inductor = stops[stops.index(first) + 1]
        return inductor, _DECOMPOSITIONS, tuple(trials)
    return first, "", tuple(trials)


def culprit(case: Case, test: SymptomTest) -> str:
    """The first pass or lowering of inductor without which the case passes; empty if none."""
    if BackendName.parse(test.backend).path != "inductor":
        return ""
    for subsystem, noun in _SUBSYSTEMS.items():
        passes, applied = test.without(case, Switch(subsystem))
        if not passes:
            continue
        good, bad, names = 0, len(applied), applied
        while bad - good > 1:
            middle = (good + bad) // 2
            passes, applied = test.without(case, Switch(subsystem, middle))
            good, bad, names = (middle, bad, applied) if passes else (good, middle, names)
        name = names[good] if good < len(names) else subsystem
        name = re.sub(r"<OpOverload\(op='(.*)', overload='(.*)'\)>", r"\1.\2", name)
        return noun if name == subsystem else f"{noun} {name:.120}"
    return ""
