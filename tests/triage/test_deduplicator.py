"""Dedup against a simulated backend, whose bugs are predicates on a case."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.generate.cases import generate_case
from harness.ir.edits.steps import pruned
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.layout import Layout, Placed
from harness.protocol.messages import Availability
from harness.protocol.requests import Compare, EagerResult, RunEager
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.runner.supervise import Limits
from harness.store.folder import new_run
from harness.store.journal import Journal
from harness.store.known import Known
from harness.store.known_entries import entry_for
from harness.store.options import Options
from harness.store.records import Record
from harness.triage.dedup.deduplicator import Deduplicator
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.dedup.merging import merge_findings
from harness.triage.investigate import investigate
from harness.triage.trials import Trials
from tests.examples import NESTED, call_of, case_of

pytestmark = pytest.mark.unit
BACKEND = "dynamo"
WRONG = Diff(Kind.VALUES, "output", "1", "2")
AT_OFFSET = Layout((4,), (1,), 3)
FLIP = (lambda case: "flip" in case.ops, WRONG)
OFFSET = (lambda case: "offset" in case.traits, WRONG)


def error(text):
    return Diff(Kind.ERROR, "the call", "a result", text, raised=True)


class Simulated:
    """Stands in for the pool of workers."""

    jobs, width, limits = 1, 1, Limits()

    def __init__(self, *bugs):
        """A bug is a predicate, its diff, and the backends that have it, if not all do."""
        self.bugs, self.findings, self.announced = bugs, [], []

    def availability(self, backend):
        return Availability(backend, environment={"torch": "2.13.0"})

    def located(self, backend):
        return self.availability(backend).located

    def each(self, work, items, width=0):
        return map(work, items)

    def ask_again(self, request, isolation=""):
        case, backend = request.case, request.backend
        if isinstance(request, RunEager):
            one = Placed("float32", Layout((4,), (1,)))
            return EagerResult(outputs=(one,) * len(case.program.outputs))
        here = (bug[:2] for bug in self.bugs if backend in (bug[2:] or [backend]))
        fired = (diff for fires, diff in here if fires(case) and backend != "contiguous")
        diffs = tuple(dict.fromkeys(fired))
        verdict = Verdict(case.id, "", backend, Status.DIVERGED if diffs else Status.MATCH, diffs)
        return request.unanswered(verdict)

    def dedup(self, *known):
        trials = Trials(self)
        entries = Known(tuple(map(entry_for, known)))
        return Deduplicator(
            trials, KnownFindings(trials, entries, self.announced.append), lambda: self.findings
        )

    def find(self, case, backend=BACKEND):
        self.findings.append(
            investigate(Trials(self), case, self.ask_again(Compare(case, backend)))
        )
        return self.findings[-1]

    def examine(self, case, *known):
        dedup = self.dedup(*known)
        return dedup.explained_in_part(dedup.examine(case, self.ask_again(Compare(case, BACKEND))))

    def merged(self, *known):
        """The ids that stand for the findings."""
        journal = Journal(new_run(Options()))
        for finding in self.findings:
            journal.add(Record(finding=finding))
        dedup = self.dedup(*known)
        for finding in known:
            journal.add(Record(finding=dedup.known.replay(finding.id)))
        merge_findings(replace(dedup, recorded=journal.run.findings.values), journal)
        return {journal.run.original_of(finding.id) for finding in self.findings}


def test_signature_holds_what_the_bug_needs_and_nothing_else():
    backend = Simulated((lambda case: FLIP[0](case) and OFFSET[0](case), WRONG))
    finding = backend.find(case_of("v1 = a.flip(0)", "v0 = v1.sin()", a=Layout((5, 7), (1, 9), 3)))
    assert (finding.signature.ops, finding.signature.traits) == (("flip",), ("offset",))
    assert finding.ablation == "without trait offset"
    assert finding.explanation == "with an input at a storage offset, `a.flip(0)`"


@settings(max_examples=12)
@given(
    st.sampled_from(["offset", "shared", "second-call", "half", "dynamic", "expanded"]),
    st.integers(0, 10**4),
)
def test_any_two_cases_with_one_bug_arrive_at_one_id_and_explain_each_other(name, seed):
    backend = Simulated((TRAITS[name].is_in, WRONG))
    # Every edit drops an input that nothing reads, and a compiler never sees one.
    drawn = (pruned(generate_case(seed, index)) for index in range(999))
    cases = filter(TRAITS[name].is_in, drawn)
    first, second = next(cases), next(cases)
    finding = backend.find(first)
    assert name in finding.signature.traits
    if not finding.signature.ops:  # or a step has stayed that only real outputs could replace
        assert backend.examine(second).findings == (finding.id,)
        assert name in backend.find(second).signature.traits


def test_second_bug_does_not_hide_behind_the_first():
    backend = Simulated(FLIP, (OFFSET[0], Diff(Kind.SHAPE, "output", "(4,)", "(1,)")))
    flip = backend.find(case_of("v0 = a.flip(0)", a=(4,)))
    failure = backend.examine(case_of("v1 = a.flip(0)", "v0 = v1 + a", a=AT_OFFSET))
    [(rest, verdict)] = failure.unexplained
    assert (failure.findings, rest.ops, verdict.kinds) == ((flip.id,), ("add",), "shape")


def test_two_bugs_with_one_symptom_are_both_named():
    backend = Simulated(FLIP, OFFSET)
    both = case_of("v1 = a.flip(0)", "v0 = v1 + a", a=AT_OFFSET)
    flip = backend.find(case_of("v0 = a.flip(0)", a=(4,)))
    assert backend.examine(both).unexplained
    offset = backend.find(case_of("v0 = a.sin()", a=AT_OFFSET))
    assert set(backend.examine(both).findings) == {flip.id, offset.id}
    assert backend.merged() == {flip.id, offset.id}


def test_error_of_another_type_is_another_bug():
    backend = Simulated(
        (lambda case: OFFSET[0](case) and not FLIP[0](case), error("KeyError: x")),
        (lambda case: OFFSET[0](case) and FLIP[0](case), error("IndexError: y")),
    )
    finding = backend.find(case_of("v0 = a.sin()", a=AT_OFFSET))
    assert backend.examine(case_of("v0 = a.cos()", a=AT_OFFSET)).findings == (finding.id,)
    assert backend.examine(case_of("v0 = a.flip(0)", a=AT_OFFSET)).unexplained


def test_bug_that_needs_a_second_call_is_not_taken_for_one_that_does_not():
    backend = Simulated(
        (lambda case: OFFSET[0](case) and (len(case.calls) > 1 or case.dynamic), WRONG),
    )
    one = case_of("v0 = a.sin()", a=AT_OFFSET)
    finding = backend.find(replace(one, dynamic=True))
    backend.findings[0] = replace(
        finding,
        signature=replace(finding.signature, traits=("offset",)),
        ablation="without trait offset",
    )
    assert backend.examine(replace(one, calls=(call_of(AT_OFFSET),) * 2)).unexplained


def test_narrow_finding_is_a_duplicate_of_the_wide_one_and_not_the_reverse():
    narrow = Simulated((lambda case: FLIP[0](case) and OFFSET[0](case), WRONG)).find(
        case_of("v0 = a.flip(0)", a=AT_OFFSET)
    )
    backend = Simulated(OFFSET)
    wide = backend.find(case_of("v0 = a.sin()", a=AT_OFFSET))
    backend.findings.append(narrow)
    assert backend.merged() == {wide.id}


def test_known_finding_explains_rows_only_while_its_own_case_diverges():
    known = Simulated(FLIP).find(case_of("v0 = a.flip(0)", a=(4,)))
    row = case_of("v0 = a.flip(0)", a=AT_OFFSET)
    assert Simulated(FLIP).examine(row, known).findings == (known.id,)
    later = Simulated((lambda case: FLIP[0](case) and OFFSET[0](case), WRONG))
    assert later.examine(row, known).unexplained
    assert [(finding.id, finding.state) for finding in later.announced] == [(known.id, "fixed")]


def test_row_that_does_not_repeat_is_left_with_nothing():
    case = case_of("v0 = a.flip(0)", a=(4,))
    failure = Simulated().dedup().examine(case, Simulated(FLIP).ask_again(Compare(case, BACKEND)))
    assert (failure.findings, failure.unexplained) == ((), ())


def test_construct_enters_a_signature_and_an_op_is_found_inside_one():
    looped = Simulated((TRAITS["loop"].is_in, WRONG)).find(NESTED)
    assert "loop" in looped.signature.traits
    backend = Simulated((lambda case: "sin" in case.ops, WRONG))
    finding = backend.find(case_of("v0 = a.sin()", a=(4,)))
    assert backend.examine(NESTED).findings == (finding.id,)


def test_error_in_other_words_is_another_bug_although_the_ablation_mends_it():
    backend = Simulated(
        (
            lambda case: OFFSET[0](case) and not FLIP[0](case),
            error("KeyError: no kernel for 2 dims"),
        ),
        (lambda case: OFFSET[0](case) and FLIP[0](case), error("KeyError: an unexpected type")),
    )
    backend.find(case_of("v0 = a.sin()", a=AT_OFFSET))
    assert backend.examine(case_of("v0 = a.flip(0)", a=AT_OFFSET)).unexplained


@pytest.mark.parametrize(("site", "count"), [("bridge.run: return xs[i]", 1), ("", 2)])
def test_one_error_at_one_site_has_one_id_whatever_the_op(site, count):
    backend = Simulated(
        (FLIP[0], replace(error("IndexError: index 3 is out of range"), site=site)),
        (
            lambda case: "roll" in case.ops,
            replace(error("IndexError: index 12 is out of range"), site=site),
        ),
    )
    flip, roll = backend.find(case_of("v0 = a.flip(0)", a=(4,))), case_of("v0 = a.roll(1)", a=(4,))
    assert backend.examine(roll).findings == (flip.id,) * (count == 1)
    assert len({flip.id, backend.find(roll).id}) == count


def test_findings_that_mend_each_other_or_share_a_narrow_switch_are_one():
    shape = Diff(Kind.SHAPE, "output", "(4,)", "(1,)")
    backend = Simulated(FLIP, (FLIP[0], shape), OFFSET)
    flip, offset = (
        backend.find(case_of("v0 = a.flip(0)", a=(4,))),
        backend.find(case_of("v0 = a.sin()", a=AT_OFFSET)),
    )
    other = Simulated((FLIP[0], shape)).find(flip.case)
    backend.findings.append(other)
    assert backend.merged() == {flip.id, offset.id}
    for location, bugs in (("pass reinplace", 1), ("fusion", 2)):
        backend.findings = [replace(finding, location=location) for finding in (flip, offset)]
        assert len(backend.merged()) == bugs


@pytest.mark.parametrize(
    ("known_layout", "new_layout", "is_known"),
    [(AT_OFFSET, AT_OFFSET, True), (AT_OFFSET, (4,), False), ((4,), (4,), False)],
)
def test_known_finding_takes_one_in_its_lowering_only_if_both_need_the_same(
    known_layout, new_layout, is_known
):
    def found(op, layout):
        fault = (lambda c: op in c.ops and (layout != AT_OFFSET or OFFSET[0](c)), WRONG)
        finding = Simulated(fault).find(case_of(f"v0 = a.{op}(0)", a=layout))
        return fault, replace(finding, location="lowering aten.index")

    (old, known), (fault, new) = found("flip", known_layout), found("cumsum", new_layout)
    backend = Simulated(old, fault)
    backend.findings = [new]
    assert (new.id not in backend.merged(known)) == is_known


def test_row_of_no_standing_does_not_join_a_finding_that_the_good_build_has_too():
    backend, case = Simulated(FLIP), case_of("v0 = a.flip(0)", a=(4,))
    finding = backend.find(case)
    assert backend.examine(case).findings == (finding.id,)
    backend.findings = [replace(finding, standing="newly found")]
    assert backend.examine(case).unexplained


def test_known_finding_applies_on_a_device():
    known = Simulated(FLIP).find(case_of("v0 = a.flip(0)", a=(4,)))
    backend, case = Simulated(FLIP), case_of("v0 = a.flip(0)", a=AT_OFFSET)
    row = backend.ask_again(Compare(case, "inductor@cuda"))
    assert backend.dedup(known).examine(case, row).findings == (known.id,)


@pytest.mark.parametrize(
    ("there", "is_known"),
    [(None, False), (Diff(Kind.STRIDE, "output", "(1,)", "(2,)"), False), (WRONG, True)],
)
def test_known_finding_of_another_stage_takes_a_new_one_only_if_its_bug_is_there(there, is_known):
    def flips(trait):
        return lambda case: "flip" in case.ops and TRAITS[trait].is_in(case)

    old = (flips("non-contiguous"), WRONG, "functionalize")
    fault = (flips("expanded"), Diff(Kind.VALUES, "output", "1", "7"), "aot_eager")
    stepped, expanded = (case_of("v0 = a.flip(0)", a=Layout((4,), (step,))) for step in (2, 0))
    known = Simulated(old).find(stepped, "functionalize")
    signature = replace(known.signature, traits=("non-contiguous",))
    known = replace(known, signature=signature, ablation="without op flip")
    new = Simulated(fault).find(expanded, "aot_eager")
    backend = Simulated(old, fault, *([(old[0], there, "aot_eager")] if there else []))
    backend.findings = [new]
    assert backend.merged(known) == {known.id if is_known else new.id}
