"""Assigns a divergent case to a finding that exists, by whether that finding's cure works on it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.ir.case import GeneratedCase
from harness.protocol.names import stages_through
from harness.protocol.verdict import Kind, Verdict
from harness.store.finding import Finding, Key, diff_showing, symptom_of
from harness.triage import inputs
from harness.triage.cures import NO_CURE, apply_cure, could_have
from harness.triage.features import FEATURES, SECOND_CALL
from harness.triage.operations import CLASSES
from harness.triage.probe import Outcome, Probe, Target

MOST_FINDINGS = 5  # in one row


@dataclass(frozen=True, slots=True)
class Lead:
    """A divergent row: the findings that it shows so far, and what they leave unexplained."""

    row: Verdict
    unexplained: tuple[tuple[GeneratedCase, Verdict], ...]
    findings: tuple[str, ...] = ()


def key_of(finding: Finding) -> Key:
    assert finding.key is not None
    return finding.key


def _specificity(finding: Finding) -> tuple[int, str]:
    key = key_of(finding)
    return -len(key.ops) - len(key.traits), finding.id


class Claims:
    def __init__(self, probe: Probe, is_alive: Callable[[Finding], bool]) -> None:
        self._probe, self._is_alive = probe, is_alive
        self.findings: dict[str, Finding] = {}  # each with a key, a cure and a generated case

    def settle(self, lead: Lead) -> Lead:
        """Follows each cure, so that a second bug in the case cannot hide behind the first."""
        while lead.unexplained and len(lead.findings) < MOST_FINDINGS:
            case, verdict = lead.unexplained[0]
            claim = self._claim(case, verdict)
            if claim is None:
                break
            lead = self.advance(lead, *claim)
        return lead

    def advance(self, lead: Lead, names: Sequence[str], cured: Sequence[GeneratedCase]) -> Lead:
        """`lead` with its first case explained, but for whatever still diverges in `cured`."""
        asked = Target(lead.row.backend, Kind.VALUES, isolation="clean")
        verdicts = [(case, self._probe.verdict(case, asked)) for case in cured]
        left = [(case, verdict) for case, verdict in verdicts if verdict.diffs]
        return replace(
            lead, unexplained=(*left, *lead.unexplained[1:]), findings=(*lead.findings, *names)
        )

    def cured(self, finding: Finding, cases: Sequence[GeneratedCase]) -> list[GeneratedCase] | None:
        describe = functools.partial(self._probe.describe, backend=finding.stage)
        parts = [apply_cure(finding.cure, case, describe) for case in cases]
        return None if None in parts else [case for part in parts for case in part or ()]

    def covers(self, finding: Finding, other: Finding) -> bool:
        """Whether `finding` would have claimed the minimal case of `other`."""
        case, symptom = other.case, key_of(other).kind
        assert isinstance(case, GeneratedCase)
        if finding.stage != other.stage or not self._fits(finding, case, symptom):
            return False
        return self._removal([finding], case, symptom) is not None

    def accounts_for(self, finding: Finding, other: Finding) -> bool:
        """Whether `other` is what the trigger of `finding` does to one particular op."""
        key, case, narrow = key_of(finding), other.case, key_of(other)
        assert isinstance(case, GeneratedCase)
        no_graver = other.severity.rank >= finding.severity.rank and narrow.kind not in (
            Kind.CRASH,
            Kind.TIMEOUT,
        )
        particular = not CLASSES.keys() >= set(narrow.ops)
        if (
            finding.stage != other.stage
            or finding.cure == NO_CURE
            or not (no_graver and particular)
        ):
            return False
        has_trigger = could_have(key, case) and all(
            FEATURES[name].is_in(case) for name in key.traits
        )
        return has_trigger and self._removal([finding], case, narrow.kind) is not None

    def without_known(self, case: GeneratedCase, verdict: Verdict) -> tuple[GeneratedCase, Verdict]:
        """`case` after every cure that leaves it failing, so that shrinking ends at the new bug."""
        assert verdict.worst is not None
        given, target = (case, verdict), Target.of(verdict.backend, verdict.worst)
        for finding in sorted(self._nearby(verdict.backend), key=_specificity):
            if self._fits(finding, case, target.symptom):
                cured = self.cured(finding, [case]) or ()
                case = next((other for other in cured if self._probe.shows(other, target)), case)
        verdict = self._probe.verdict(case, target)
        if diff_showing(verdict, target.symptom) is None:
            return given
        return case, replace(
            verdict, diffs=tuple(d for d in verdict.diffs if symptom_of(d) == target.symptom)
        )

    def _nearby(self, backend: str) -> list[Finding]:
        stages = stages_through(backend)
        return [finding for finding in list(self.findings.values()) if finding.stage in stages]

    def _claim(
        self, case: GeneratedCase, verdict: Verdict
    ) -> tuple[list[str], list[GeneratedCase]] | None:
        nearby = sorted(self._nearby(verdict.backend), key=_specificity)
        gravest = (diff for diff in verdict.diffs if diff.severity == verdict.severity)
        for symptom in dict.fromkeys(map(symptom_of, gravest)):
            fitting = []
            for finding in nearby:
                if self._fits(finding, case, symptom):
                    if (cured := self._removal([finding], case, symptom)) is not None:
                        return [finding.id], cured
                    fitting.append(finding)
            # Two bugs with one symptom: neither cure works alone.
            if len(fitting) > 1 and self._removal(fitting, case, symptom) is not None:
                for finding in list(fitting):
                    others = [other for other in fitting if other is not finding]
                    if len(others) > 1 and self._removal(others, case, symptom) is not None:
                        fitting = others
                return [f.id for f in fitting], self._removal(fitting, case, symptom) or []
        return None

    def _fits(self, finding: Finding, case: GeneratedCase, symptom: Kind) -> bool:
        key, target = key_of(finding), Target(finding.stage, symptom, isolation="clean")
        if symptom not in key.symptoms or not could_have(key, case) or not self._is_alive(finding):
            return False
        diff = diff_showing(self._probe.verdict(case, target), symptom)
        known = self.findings.get(finding.id, finding).diff
        if diff is None:
            return False
        if key.symptoms == (Kind.ERROR,) and known and _type(known.actual) != _type(diff.actual):
            return False
        # Taking away the sharing, say, would also cure another bug that needs a second call.
        if len(case.calls) == 1 or SECOND_CALL in key.traits:
            return True
        return any(self._probe.shows(single, target) for single in inputs.single_calls(case))

    def _removal(
        self, findings: Sequence[Finding], case: GeneratedCase, symptom: Kind
    ) -> list[GeneratedCase] | None:
        """`case` after these findings' cures, if they make the symptom go away."""
        cases: list[GeneratedCase] | None = [case]
        for finding in findings:
            cases = self.cured(finding, cases) if cases else cases
        targets = {Target(finding.stage, symptom, isolation="clean") for finding in findings}
        trials = ((cured, target) for cured in cases or () for target in targets)
        return (
            cases if all(self._probe.outcome(*trial) is Outcome.CLEAN for trial in trials) else None
        )


def _type(message: str) -> str:
    return message.partition(":")[0]
