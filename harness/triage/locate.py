"""Where a bug starts: the first stage that shows it, and the part of the compiler that is at fault."""

from collections.abc import Sequence

from harness.ir.case import Case
from harness.ir.properties.registry import has
from harness.protocol.names import BackendName, stages_through
from harness.protocol.switches import (
    BACKWARD_AUTOCAST,
    DECOMPOSITION,
    FUSION,
    KINDS,
    LOOP_TAILS,
    LOWERING,
    PASS,
    PATTERN,
    VECTOR_CODE,
)
from harness.protocol.verdict import Kind
from harness.store.finding import Trial
from harness.triage.trials import Shows, SymptomTest

_DECOMPOSITIONS = "decompositions"
# What one of these mends is one bug, whichever op leads there. So a signature has it as its site.
SITES = (LOOP_TAILS, BACKWARD_AUTOCAST)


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


def is_narrow(location: str) -> bool:
    """Whether it is one decomposition, pattern, pass or lowering."""
    return location.startswith(KINDS)


def is_mended(case: Case, test: SymptomTest, switch: str) -> bool:
    """Whether `case` shows the symptom, and does not with `switch` off."""
    if switch.startswith(DECOMPOSITION):  # in inductor, that would change the lowerings too
        test = test.on(str(BackendName(_DECOMPOSITIONS, BackendName.parse(test.backend).device)))
    if not test(case):
        return False
    if switch in SITES:  # no other evidence is asked for, so a failure that came once must not do
        return test.judge(test.switched(case)) is Shows.YES and _mends(case, test, [switch])
    met = test.switched(case).switches
    return (not met or switch in met) and _mends(case, test, [switch])


def culprit(case: Case, test: SymptomTest, place: str = "", *, of_any_op: bool = False) -> str:
    """The narrowest part of the compiler without which the case is right. `place` if there is none."""
    stage = BackendName.parse(test.backend)
    is_inductor = stage.path.startswith("inductor")
    if is_inductor and test.symptom == Kind.OUT_OF_BOUNDS and _mends(case, test, [LOOP_TAILS]):
        return LOOP_TAILS
    if has(case, "autocast") and has(case, "backward") and stage.path == "aot_eager":
        return BACKWARD_AUTOCAST if _mends(case, test, [BACKWARD_AUTOCAST]) else place
    if _DECOMPOSITIONS in (place, stage.path):
        test = test.on(str(BackendName(_DECOMPOSITIONS, stage.device)))
        # One decomposition calls another, so the last that mends is the one at fault.
        return [place, *_mending(case, test, _suspects(case, test, DECOMPOSITION))][-1]
    if not is_inductor:
        return place
    for kind in (PATTERN, PASS):
        if found := _bisected(case, test, _suspects(case, test, kind)):
            return found
    lowerings = [] if of_any_op else _mending(case, test, _suspects(case, test, LOWERING))
    # A fallback changes what is fused with what, so several lowerings point at none of them.
    if len(lowerings) == 1:
        return lowerings[0]
    return next(iter(_mending(case, test, [VECTOR_CODE, FUSION])), place)


def _suspects(case: Case, test: SymptomTest, kind: str) -> list[str]:
    """A case that crashes lists nothing, unless it gets by without the whole kind."""
    met = test.switched(case).switches or test.switched(case, [kind]).switches
    return [name for name in met if name.startswith(kind)]


def _mends(case: Case, test: SymptomTest, switches: Sequence[str]) -> bool:
    return test.judge(test.switched(case, switches)) is Shows.NO


def _mending(case: Case, test: SymptomTest, switches: Sequence[str]) -> list[str]:
    """Those that do it alone. The trials run at once, and so share a build."""
    pool = test.trials.pool
    found = dict(pool.each(lambda name: (name, _mends(case, test, [name])), switches, pool.width))
    return [name for name in switches if found[name]]


def _bisected(case: Case, test: SymptomTest, switches: Sequence[str]) -> str:
    """A half that cannot compile without some part may still hold the one at fault."""
    shown = test.judge(test.switched(case, switches)) if switches else Shows.YES
    if shown is Shows.YES or len(switches) == 1:
        return switches[0] if shown is Shows.NO else ""
    middle = len(switches) // 2
    return _bisected(case, test, switches[:middle]) or _bisected(case, test, switches[middle:])
