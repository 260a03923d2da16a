"""Whether a failure is a bug that we have: it is if that bug's ablation makes its symptom go away."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.ir.case import Case
from harness.ir.edits.inputs import single_calls
from harness.ir.properties.registry import has
from harness.ir.properties.traits import SECOND_CALL, TRAITS
from harness.protocol.names import stages_through, without_device
from harness.protocol.requests import AsIf, Compare
from harness.protocol.verdict import Kind, Severity, Verdict
from harness.store.finding import (
    NO_ABLATION,
    WITHOUT_OP,
    WITHOUT_TRAIT,
    Finding,
    diff_showing,
    symptom_of,
)
from harness.triage.dedup.ablation import ablated, could_have, named_ops, signature_of
from harness.triage.dedup.causes import Causes
from harness.triage.dedup.eager_faults import eager_fault
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.dedup.signature import is_its_error, symptoms_of
from harness.triage.dedup.switches import SWITCHES, mending_switch
from harness.triage.trials import SymptomTest, Trials

_MOST_FINDINGS = 5  # in one row


@dataclass(frozen=True, slots=True)
class Failure:
    """A divergent row: the findings that it shows so far, and what they leave unexplained."""

    row: Verdict
    unexplained: tuple[tuple[Case, Verdict], ...] = ()
    findings: tuple[str, ...] = ()

    @property
    def is_untriaged(self) -> bool:
        return bool(self.unexplained) and len(self.findings) < _MOST_FINDINGS

    @property
    def is_opaque(self) -> bool:
        """Whether no ablation can reach into what is unexplained."""
        return self.unexplained[0][0].data is None


@dataclass(frozen=True, slots=True)
class Deduplicator:
    """It keeps nothing: `recorded` gives the findings of the run, as they are now."""

    trials: Trials
    known: KnownFindings
    recorded: Callable[[], Iterable[Finding]] = tuple
    # The case runs patched code. That may break the very op of a known finding in another way.
    is_patched: bool = False

    def findings(self) -> list[Finding]:
        """Those that a generated case could run into. A duplicate is another way into its original."""
        new = (f for f in self.recorded() if f.state == "new" and f.ablation)
        return list({f.id: f for f in (*self.known.findings(), *new)}.values())

    def examine(self, case: Case, row: Verdict) -> Failure:
        """Explains what it can of a divergent row. A flaky one is left with nothing.

        One from a batch is not run again, since alone that takes calls of the compiler. Whatever
        is left of it has to be reduced, or `confirmed`.
        """
        if names := self.known.expected(case, row):
            return Failure(row, findings=names)
        again = row if row.batched else self._repeated(case, row)
        if again is None:
            return Failure(row)
        strict = replace(self, is_patched=bool(row.reached))
        failure = strict.explained(Failure(row, ((case, again),)))
        if failure.unexplained and (own := eager_fault(self.trials, *failure.unexplained[0])):
            first = (failure.unexplained[0][0], own)
            return self.explained(replace(failure, unexplained=(first, *failure.unexplained[1:])))
        return failure

    def confirmed(self, failure: Failure) -> Failure:
        """Without what diverges only in a batch."""
        left = ((c, self._repeated(c, v) if v.batched else v) for c, v in failure.unexplained)
        return replace(failure, unexplained=tuple((c, v) for c, v in left if v))

    def _repeated(self, case: Case, verdict: Verdict) -> Verdict | None:
        again = self.trials.alone(case, verdict.backend)
        is_gone = not again.diffs or again.severity == Severity.DRIFT != verdict.severity
        return None if is_gone else again

    def explained(self, failure: Failure, among: Finding | None = None) -> Failure:
        """Follows each ablation, so that a second bug in the case cannot hide behind the first.

        With `among`, it tries only if the case could hold that finding.
        """
        while failure.is_untriaged:
            case, verdict = failure.unexplained[0]
            if among and not _may_hold(among, case):
                break
            found, among = self._causes(case, verdict), None
            if found is None:
                break
            asked = (Compare(other, failure.row.backend, needs_result=True) for other in found[1])
            verdicts = ((request.case, self.trials.verdict(request)) for request in asked)
            left = [(other, verdict) for other, verdict in verdicts if verdict.diffs]
            names = (*failure.findings, *(finding.id for finding in found[0]))
            failure = Failure(failure.row, (*left, *failure.unexplained[1:]), names)
        return failure

    def sole_cause(self, case: Case, test: SymptomTest) -> Finding | None:
        """The finding that explains all of a half-reduced case."""
        verdict = test.verdict(case)
        failure = self.explained(Failure(verdict, ((case, verdict),))) if verdict.diffs else None
        if failure is None or failure.unexplained:
            return None
        return next(finding for finding in self.findings() if finding.id == failure.findings[0])

    def originals(self, finding: Finding, *, of_any_symptom: bool = False) -> Iterator[Finding]:
        """The findings of which `finding` is a duplicate. Each is about the same stage.

        `of_any_symptom` takes in a new one whose trigger merely shows otherwise on one op.
        """
        case, kind = finding.case, signature_of(finding).kind
        assert case is not None
        for other in self.findings() if finding.ablation else ():
            if other.stage != finding.stage or other is finding:
                continue
            if of_any_symptom:
                fits = other.state == "new" and _may_underlie(other, finding, case)
            else:
                fits = other.id != finding.id and self._fits(other, case, kind)
            is_same = other.id == finding.id or (
                fits and self._mended([other], case, kind) is not None
            )
            if is_same and (current := self._current(other)):
                yield current

    def relatives(self, finding: Finding) -> Iterator[tuple[Finding, AsIf]]:
        """The findings with the same cause, on any stage and with any symptom."""
        causes = Causes(self.trials)
        for other in self.findings():
            if other.id == finding.id or not causes.may_be_one(finding, other):
                continue
            if other.state != "new" and not (
                causes.are_one(finding, other) or signature_of(other).site
            ):
                continue  # it is not worth a replay
            if (current := self._current(other)) is None:
                continue
            if causes.are_one(finding, current):
                yield current, ""
            elif as_if := causes.imitation(finding, current):
                yield current, as_if

    def without_known(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
        """`case` after every ablation that leaves it failing, so that reduction ends at the new bug."""
        if case.data is None or verdict.worst is None:
            return case, verdict
        given, test = (case, verdict), self.trials.test_for(verdict.backend, verdict.worst)
        for finding in self._nearby(verdict.backend):
            if self._fits(finding, case, test.symptom):
                case = next(filter(test, self._ablated(finding, [case]) or ()), case)
        verdict = test.verdict(case)
        if diff_showing(verdict, test.symptom) is None:
            return given
        diffs = tuple(diff for diff in verdict.diffs if symptom_of(diff) == test.symptom)
        return case, replace(verdict, diffs=diffs)

    def _current(self, finding: Finding) -> Finding | None:
        """None for a known finding whose own case no longer diverges."""
        current = finding if finding.state == "new" else self.known.replay(finding.id)
        if current and current.case and "@" in finding.stage:
            return (
                current if self._test(finding, signature_of(finding).kind)(current.case) else None
            )
        return current

    def _nearby(self, backend: str) -> list[Finding]:
        """The most specific first. One that names no device is tried on this backend's."""
        stops = stages_through(self.trials.pool.located(backend))
        stages = {name: s for s in stops for name in (without_device(s), s)}
        findings = map(_by_trait, self.findings()) if self.is_patched else self.findings()
        return sorted(
            (replace(f, stage=stages[f.stage]) for f in findings if f.stage in stages),
            key=lambda f: (-len(signature_of(f).ops) - len(signature_of(f).traits), f.id),
        )

    def _causes(self, case: Case, verdict: Verdict) -> tuple[list[Finding], list[Case]] | None:
        """The findings behind the gravest symptom, and `case` without them."""
        nearby = self._nearby(verdict.backend)
        gravest = (diff for diff in verdict.diffs if diff.severity == verdict.severity)
        for symptom in dict.fromkeys(map(symptom_of, gravest)):
            fitting = []
            for finding in nearby:
                if self._fits(finding, case, symptom):
                    if (mended := self._mended([finding], case, symptom)) is not None:
                        return [finding], mended
                    fitting.append(finding)
            # Two bugs with one symptom: neither ablation works alone.
            if len(fitting) > 1 and self._mended(fitting, case, symptom) is not None:
                for finding in list(fitting):
                    others = [other for other in fitting if other is not finding]
                    if len(others) > 1 and self._mended(others, case, symptom) is not None:
                        fitting = others
                return fitting, self._mended(fitting, case, symptom) or []
        return None

    def _fits(self, finding: Finding, case: Case, symptom: Kind) -> bool:
        """Whether `case` holds what the finding needs, and fails as it does, on its stage."""
        signature, test = signature_of(finding), self._test(finding, symptom)
        symptoms = symptoms_of(signature)
        if symptom not in symptoms or not _may_hold(finding, case):
            return False
        current = self._current(finding)
        if current is None or (diff := test.diff(case)) is None:
            return False
        if signature.site in SWITCHES:
            return not self.is_patched and mending_switch(case, test) == signature.site
        if symptom == Kind.ERROR and current.diff:
            if not is_its_error(signature, current.diff, diff):
                return False
            if signature.site:
                return True
        # Taking away the sharing, say, would also mend another bug that needs a second call.
        needs_one_call = has(case, SECOND_CALL) and SECOND_CALL not in signature.traits
        return not needs_one_call or any(map(test, single_calls(case)))

    def _mended(self, findings: Sequence[Finding], case: Case, symptom: Kind) -> list[Case] | None:
        """`case` after these findings' ablations, if they make the symptom go away."""
        cases: list[Case] | None = [case]
        for finding in findings:
            cases = self._ablated(finding, cases) if cases else cases
        tests = dict.fromkeys(self._test(finding, symptom) for finding in findings)
        return cases if all(test.is_gone(c) for c in cases or () for test in tests) else None

    def _ablated(self, finding: Finding, cases: Sequence[Case]) -> list[Case] | None:
        if signature_of(finding).site:  # any op may lead there, so no edit is sure to avoid it
            return []
        describe = self._test(finding, signature_of(finding).kind).outputs
        parts = [ablated(finding.ablation, case, describe) for case in cases]
        return None if None in parts else [case for part in parts for case in part or ()]

    def _test(self, finding: Finding, symptom: Kind) -> SymptomTest:
        return SymptomTest(self.trials, finding.stage, symptom, isolation="clean")


def _by_trait(finding: Finding) -> Finding:
    """A known finding then explains only what goes away with its trait, and not with its op."""
    traits = [name for name in TRAITS if name in signature_of(finding).traits]
    is_by_op = finding.state == "known" and finding.ablation.startswith(WITHOUT_OP)
    return replace(finding, ablation=WITHOUT_TRAIT + traits[0]) if is_by_op and traits else finding


def _may_hold(finding: Finding, case: Case) -> bool:
    signature = signature_of(finding)
    if case.data is None:  # no ablation reaches into opaque code
        return False
    if signature.site in SWITCHES:
        return SWITCHES[signature.site].is_in(case)
    if signature.site:
        return bool(signature.error) or has(case, "shared")
    return could_have(signature, case)


def _may_underlie(wide: Finding, narrow: Finding, case: Case) -> bool:
    """Whether `narrow`, which `case` shows, could be what the trigger of `wide` does to one op."""
    trigger, effect = signature_of(wide), signature_of(narrow)
    return (
        wide.ablation != NO_ABLATION
        and narrow.severity.rank >= wide.severity.rank
        and effect.kind not in (Kind.CRASH, Kind.TIMEOUT)
        and not (effect.site or trigger.kind == Kind.ERROR)
        and bool(named_ops(effect))
        and could_have(trigger, case)
        and all(has(case, name) for name in trigger.traits)
    )
