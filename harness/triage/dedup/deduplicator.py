"""Which of the bugs that we have a failure shows, and what they leave unexplained."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from harness.ir.case import Case, GeneratedCase
from harness.protocol.names import stages_through, without_device
from harness.protocol.requests import Compare
from harness.protocol.verdict import Kind, Severity, Verdict
from harness.store.finding import Finding, Standing, symptom_of
from harness.store.results import results_of
from harness.store.run import Row
from harness.triage.ablation import could_have, signature_of
from harness.triage.dedup.evidence import Evidence
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.eager_faults import eager_fault
from harness.triage.good_build import GoodBuild, wrong_otherwise
from harness.triage.intermittent import is_as_grave
from harness.triage.investigate import investigate, left_unreduced, shortened
from harness.triage.locate import SITES, is_mended, is_narrow
from harness.triage.signature import symptoms_of
from harness.triage.trials import SymptomTest, Trials

REGRESSION: Standing = "regression"
NEWLY_FOUND: Standing = "newly found"


@dataclass(frozen=True, slots=True)
class Failure:
    """A divergent row: the findings that it shows so far, and what they leave unexplained."""

    row: Verdict
    unexplained: tuple[tuple[Case, Verdict], ...] = ()
    findings: tuple[str, ...] = ()
    standing: Standing = ""  # against the good build
    by_ablation: bool = True  # so a later run will explain it by the same findings
    intermittent: tuple[tuple[Case, Verdict], ...] = ()  # as seen, before it failed to repeat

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
    good: GoodBuild | None = None
    counts_drift: bool = False
    unreduced_before: Mapping[Row, Verdict] = field(default_factory=dict)  # in the baseline

    def findings(self) -> list[Finding]:
        """Those that a generated case could run into. A duplicate is another way into its original."""
        new = (f for f in self.recorded() if f.state == "new" and f.ablation)
        return list({f.id: f for f in (*self.known.findings(), *new)}.values())

    def current(self, finding: Finding) -> Finding | None:
        """None for a known finding whose own case no longer diverges, on the stage that it has here."""
        current = finding if finding.state == "new" else self.known.replay(finding.id)
        if current is None or current.case is None or current.stage == finding.stage:
            return current
        is_there = self._test(finding, signature_of(finding).kind)(current.case)
        return replace(current, stage=finding.stage) if is_there else None

    def examine(self, case: Case, row: Verdict) -> Failure:
        """Explains what it can of a divergent row.

        One from a batch is not run again, since alone that takes calls of the compiler. Whatever
        is left of it has to be reduced, or `confirmed`.
        """
        failure = self._against_good_build(case, row)
        if failure.standing != REGRESSION and (names := self.known.expected(case, row)):
            return Failure(row, findings=names)
        failure = self.explained(failure)
        if failure.unexplained and not (row.batched or failure.findings):
            failure = self.confirmed(failure, even_if_alone=True)
        if failure.unexplained and (own := eager_fault(self.trials, *failure.unexplained[0])):
            first = (failure.unexplained[0][0], own)
            return self.explained(replace(failure, unexplained=(first, *failure.unexplained[1:])))
        return failure

    def _against_good_build(self, case: Case, row: Verdict) -> Failure:
        diffs = self.good.regressions(self.trials, case, row) if self.good else None
        if diffs is None and (old := self.unreduced_before.get((case.id, row.backend))):
            diffs = wrong_otherwise(self.trials, case, row, results_of(old.diffs)) or None
        counts = self.counts_drift or row.severity == Severity.DRIFT
        if diffs and (counts or any(diff.severity != Severity.DRIFT for diff in diffs)):
            return Failure(row, ((case, replace(row, diffs=diffs)),), standing=REGRESSION)
        return Failure(row, ((case, row),), standing="" if diffs is None else NEWLY_FOUND)

    def confirmed(self, failure: Failure, *, even_if_alone: bool = False) -> Failure:
        """What does not repeat in a process of its own is set apart as intermittent."""
        left, intermittent = [], list(failure.intermittent)
        for case, verdict in failure.unexplained:
            assert verdict.worst is not None
            is_due = verdict.batched or even_if_alone
            again = self.trials.alone(case, verdict.backend) if is_due else verdict
            if not is_as_grave(again, verdict.worst):
                intermittent.append((case, verdict))
                continue
            symptoms = set(map(symptom_of, verdict.diffs))
            diffs = tuple(diff for diff in again.diffs if symptom_of(diff) in symptoms)
            is_narrowed = verdict != failure.row and diffs
            left.append((case, replace(again, diffs=diffs) if is_narrowed else again))
        return replace(failure, unexplained=tuple(left), intermittent=tuple(intermittent))

    def explained(self, failure: Failure, among: Finding | None = None) -> Failure:
        """Follows each ablation, so that a second bug in the case cannot hide behind the first.

        With `among`, it goes on only if that finding explains the case.
        """
        while failure.unexplained:
            case, verdict = failure.unexplained[0]
            nearby = [f for f in self._nearby(verdict, failure) if not among or f.id == among.id]
            if found := self._cause(case, verdict, nearby):
                failure = self.without(failure, found)
            elif found := self._by_location(case, verdict, nearby):
                failure = replace(self.without(failure, found), by_ablation=False)
            else:
                break
            among = None
        return failure

    def explained_in_part(self, failure: Failure) -> Failure:
        """The same for a case in which a bug shows only once the other steps are out of the way."""
        while failure.unexplained:
            case, verdict = failure.unexplained[0]
            nearby = self._nearby(verdict, failure)
            if not any(self._suspects(case, verdict, nearby)):
                break
            if not (found := self._cause_in_part(case, verdict, nearby)):
                break
            failure = self.explained(self.without(failure, found))
        return failure

    def identified(self, failure: Failure) -> Finding | None:
        """The finding that reduction leads to, an old one or not. None if the failure does not repeat."""
        case, verdict = failure.unexplained[0]
        nearby = self._nearby(verdict, failure)
        case, verdict = self._avoiding(case, verdict, nearby)
        if found := self._cause_in_part(case, verdict, nearby):
            return found.finding
        finding = investigate(self.trials, case, verdict)
        if finding is None or finding.case is None:
            return None
        nearby = self._nearby(self.trials.verdict(Compare(finding.case, finding.stage)), failure)
        shown = self._verdict_like(finding.case, verdict)
        found = self._cause(finding.case, shown, nearby, is_shortened=True)
        if is_ours := self._guard(failure, case, verdict, found.finding if found else finding):
            again = investigate(self.trials, case, verdict, is_ours)
            return again or left_unreduced(case, verdict)
        return found.finding if found else finding

    def _guard(
        self, failure: Failure, case: Case, verdict: Verdict, finding: Finding
    ) -> Callable[[Case], bool] | None:
        """If reduction has slipped from the bug of `case` into that of `finding`: what tells them apart."""
        assert finding.case is not None and verdict.worst is not None
        symptom = symptom_of(verdict.worst)

        def is_regression(other: Case) -> bool:
            shown = self.trials.verdict(Compare(other, verdict.backend))
            diffs = self.good.regressions(self.trials, other, shown) if self.good else None
            return diffs is None or symptom in map(symptom_of, diffs)

        if failure.standing == REGRESSION and not is_regression(finding.case):
            return is_regression
        if finding.data is None or case.data is None:
            return None
        evidence = Evidence(finding, self._test(finding, symptom))
        return (
            evidence.rules_out
            if evidence.rules_out(shortened(self.trials, case, verdict))
            else None
        )

    def without(self, failure: Failure, found: Evidence) -> Failure:
        """What is left of the first unexplained case once that finding's bug is out of it."""
        (case, verdict), finding = failure.unexplained[0], found.finding
        is_editable = finding.ablation and not signature_of(finding).site
        rests: Iterable[list[GeneratedCase]] = (
            found.rests_of(case.data) if case.data and is_editable else ()
        )
        if not failure.by_ablation:  # then one may leave it failing, and that is the one to follow
            rests = sorted(rests, key=lambda cases: not any(map(found.test, cases)))
        rest = next(iter(rests), [])
        asked = (Compare(other, failure.row.backend, needs_result=True) for other in rest)
        left = [(request.case, self.trials.verdict(request)) for request in asked]
        if not rest:  # its other symptoms stay, unless the finding's own case has them too
            own = {found.test.symptom, *(symptom_of(Kind(k)) for k in finding.kinds.split("+"))}
            diffs = tuple(diff for diff in verdict.diffs if symptom_of(diff) not in own)
            left = [(case, replace(verdict, diffs=diffs))] if diffs else []
        elif failure.standing == REGRESSION:
            judged = (self._against_good_build(*pair) for pair in left if pair[1].diffs)
            left = [other.unexplained[0] for other in judged if other.standing != NEWLY_FOUND]
        unexplained = (*(pair for pair in left if pair[1].diffs), *failure.unexplained[1:])
        return replace(failure, unexplained=unexplained, findings=(*failure.findings, finding.id))

    def evidence_for(self, finding: Finding, verdict: Verdict) -> Evidence:
        assert verdict.worst is not None
        return Evidence(finding, self._test(finding, symptom_of(verdict.worst)))

    def _nearby(self, verdict: Verdict, failure: Failure) -> list[Finding]:
        """The most specific first. One that names no device is tried on this backend's."""
        stops = stages_through(self.trials.pool.located(verdict.backend))
        stages = {name: s for s in stops for name in (without_device(s), s)}
        findings = (f for f in self.findings() if may_stand_for(f, failure.standing))
        return sorted(
            (replace(f, stage=stages[f.stage]) for f in findings if f.stage in stages),
            key=lambda f: (-len(signature_of(f).ops) - len(signature_of(f).traits), f.id),
        )

    def _suspects(self, case: Case, verdict: Verdict, nearby: list[Finding]) -> Iterator[Evidence]:
        """The findings that could be behind a gravest symptom, and whose stage shows it."""
        for symptom in _gravest(verdict) if case.data else ():
            for finding in nearby:
                signature, test = signature_of(finding), self._test(finding, symptom)
                is_anywhere = signature.site in SITES or (signature.site and signature.error)
                if symptom in symptoms_of(signature) and (
                    is_anywhere or could_have(signature, case)
                ):
                    if test(case) and (current := self.current(finding)):
                        yield Evidence(current, test)

    def _cause(
        self, case: Case, verdict: Verdict, nearby: list[Finding], *, is_shortened: bool = False
    ) -> Evidence | None:
        for found in self._suspects(case, verdict, nearby):
            if found.explains(case, is_shortened=is_shortened):
                if found.carries_over(case, verdict):
                    return found
        return None

    def _cause_in_part(
        self, case: Case, verdict: Verdict, nearby: list[Finding]
    ) -> Evidence | None:
        if case.data is None:
            return None
        short = shortened(self.trials, case, verdict)
        return self._cause(short, self._verdict_like(short, verdict), nearby, is_shortened=True)

    def _verdict_like(self, case: Case, verdict: Verdict) -> Verdict:
        """That of `case` on the same backend, with only the symptom that stands for `verdict`."""
        assert verdict.worst is not None
        shown, symptom = (
            self.trials.verdict(Compare(case, verdict.backend)),
            symptom_of(verdict.worst),
        )
        diffs = tuple(diff for diff in shown.diffs if symptom_of(diff) == symptom)
        return replace(shown, diffs=diffs) if diffs else verdict

    def _by_location(self, case: Case, verdict: Verdict, nearby: list[Finding]) -> Evidence | None:
        """It saves reducing a new bug once for each op. A known one needs more evidence than this."""
        located = [f for f in nearby if f.state == "new" and is_narrow(f.location)]
        for symptom in _gravest(verdict) if case.data else ():
            for finding in located:
                test = self._test(finding, symptom)
                if symptom == signature_of(finding).kind and is_mended(
                    case, test, finding.location
                ):
                    return Evidence(finding, test)
        return None

    def _avoiding(
        self, case: Case, verdict: Verdict, nearby: list[Finding]
    ) -> tuple[Case, Verdict]:
        """`case` after every ablation that leaves it failing, so that reduction ends at the new bug."""
        assert verdict.worst is not None
        test, given = self.trials.test_for(verdict.backend, verdict.worst), case
        for found in self._suspects(case, verdict, nearby):
            if case.data and not signature_of(found.finding).site:
                case = next(filter(test, next(found.rests_of(case.data), [])), case)
        return case, verdict if case == given else self._verdict_like(case, verdict)

    def _test(self, finding: Finding, symptom: Kind) -> SymptomTest:
        """A process in which a case has crashed or strayed outside its storage is not used again."""
        is_safe = symptom not in (Kind.CRASH, Kind.OUT_OF_BOUNDS)
        return SymptomTest(self.trials, finding.stage, symptom, "", "any" if is_safe else "clean")


def may_stand_for(finding: Finding, standing: Standing) -> bool:
    """The standing decides whether a run fails, so no row may lose its own."""
    return finding.standing == standing if finding.state == "new" else standing != REGRESSION


def _gravest(verdict: Verdict) -> list[Kind]:
    return list(
        dict.fromkeys(symptom_of(d) for d in verdict.diffs if d.severity == verdict.severity)
    )
