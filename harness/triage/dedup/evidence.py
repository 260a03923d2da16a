"""Whether a case fails because of one finding's bug. When the evidence is short, it does not.

The case has to hold all that the bug needs. No ablation of the bug may leave it failing. And it has
to go on failing without whatever the finding's own case lacks, or it needs that, and is another bug.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits.arguments import arguments_of, is_choice, steps_of, with_arguments
from harness.ir.edits.inputs import retyped, single_calls
from harness.ir.programs.labels import labels, labels_of
from harness.ir.programs.node import Argument, Node
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import BY_PRODUCTS, has, traits_in
from harness.ir.properties.traits import SECOND_CALL, TRAITS, dtypes_in
from harness.protocol.requests import Compare
from harness.protocol.verdict import Kind, Severity, Verdict
from harness.store.finding import WITHOUT_OP, WITHOUT_TRAIT, Finding, Signature, diff_showing
from harness.store.results import WrongResult, results_of, uncovered
from harness.triage.ablation import (
    ablated,
    ablations_for,
    holds,
    named_ops,
    recompiled,
    signature_of,
)
from harness.triage.locate import SITES, is_mended
from harness.triage.signature import is_geometric, is_its_error, needed_arguments
from harness.triage.trials import Shows, SymptomTest

Edit = Callable[[GeneratedCase], GeneratedCase | None]
_OF_THE_SHAPES = (Topic.CALLS, Topic.SIZE, Topic.RANK)


@dataclass(frozen=True, slots=True)
class Evidence:
    finding: Finding
    test: SymptomTest  # on the finding's stage, for the symptom that is in question

    @property
    def _own(self) -> GeneratedCase:
        assert self.finding.data is not None
        return self.finding.data

    @property
    def _signature(self) -> Signature:
        """An entry from before signatures had arguments gets them from its stored case."""
        signature = signature_of(self.finding)
        if signature.arguments or (signature.error and signature.site):
            return signature
        return replace(signature, arguments=self._mending_arguments())

    def _mending_arguments(self) -> tuple[str, ...]:
        signature = signature_of(self.finding)
        test = replace(self.test, symptom=signature.kind)
        return needed_arguments(self._own, named_ops(signature), test)

    def explains(self, given: Case, *, is_shortened: bool) -> bool:
        """`is_shortened`: the case has no step that it could do without."""
        stored, case, diff = signature_of(self.finding), given.data, self.test.diff(given)
        if case is None or diff is None:
            return False
        if stored.site in SITES:
            return is_mended(case, self.test, stored.site)
        if diff.kind == Kind.ERROR and self.finding.diff:
            if not is_its_error(stored, self.finding.diff, diff):
                return False
            if stored.site and stored.error and diff.site:
                return True
        # Taking away the sharing, say, would also mend another bug that needs a second call.
        if has(case, SECOND_CALL) and not has(self._own, SECOND_CALL):
            if (case := self.test.first([*single_calls(case), *recompiled(stored, case)])) is None:
                return False
        signature = self._signature
        if not holds(signature, case):
            return False
        is_shortened |= all(not labels_of(s).isdisjoint(signature.ops) for s in case.steps)
        narrow = self.mending(case, is_shortened=is_shortened)
        # An earlier step could give the op the very layout or dtype that another bug needs.
        if narrow is None or not (narrow or is_shortened or diff.kind == Kind.ERROR):
            return False
        return diff.kind == Kind.ERROR or (
            self._admits(case, narrow) and self._needs_nothing_more(case)
        )

    def carries_over(self, case: Case, verdict: Verdict) -> bool:
        """Whether the bug reaches the backend of `verdict`, which may have code of its own."""
        diff, own = diff_showing(verdict, self.test.symptom), self.finding.case
        if diff is None or own is None:
            return False
        if not uncovered([diff], results_of(self.test.verdict(case).diffs)):
            return True
        there = self.test.trials.verdict(Compare(own, verdict.backend))
        return any(d.severity != Severity.DRIFT or d.severity == diff.severity for d in there.diffs)

    def rules_out(self, given: Case) -> bool:
        """Whether the case's arguments or dtypes run other code than the finding's do."""
        if (case := given.data) is None or self.test.symptom == Kind.ERROR:
            return False
        if signature_of(self.finding).site in SITES:
            return False
        return not self._admits(case, self.mending(case, is_shortened=True) or [])

    def mending(self, case: GeneratedCase, *, is_shortened: bool) -> list[str] | None:
        """The narrow ablations that mend `case`. None if any ablation leaves it failing.

        Dropping an op is narrow only if another of the bug's ops is left.
        """
        signature, found = self._signature, []
        tried = {ablation: self._ablated(ablation, case) for ablation in self.ablations()}
        wide = [
            ablation
            for ablation, cases in tried.items()
            if ablation.startswith(WITHOUT_OP)
            and not any(labels(c.steps).intersection(named_ops(signature)) for c in cases)
        ]
        if is_shortened:  # those trials have been made, or would leave nothing to compare
            tried = {ablation: cases for ablation, cases in tried.items() if ablation not in wide}
        self.test.prefetch(other for cases in tried.values() for other in cases)
        for ablation, cases in tried.items():
            shown = {self.test.shows(other) for other in cases}
            if Shows.YES in shown or (ablation in wide and shown != {Shows.NO}):
                return None
            found += [ablation] if shown == {Shows.NO} and ablation not in wide else []
        return found

    def ablations(self) -> list[str]:
        """An argument counts only if the finding's own case is right without it."""
        signature = replace(signature_of(self.finding), arguments=self._mending_arguments())
        own = [self.finding.ablation] if self.finding.ablation.startswith(WITHOUT_TRAIT) else []
        return list(dict.fromkeys([*own, *ablations_for(signature)]))

    def rests_of(self, case: GeneratedCase) -> Iterator[list[GeneratedCase]]:
        """`case` after each ablation that it allows, the narrowest first."""
        for ablation in self.ablations():
            cases, trait = self._ablated(ablation, case), ablation.removeprefix(WITHOUT_TRAIT)
            is_gone = trait not in TRAITS or not any(has(other, trait) for other in cases)
            if cases and is_gone and Shows.UNRESOLVED not in map(self._runs, cases):
                yield cases

    def _runs(self, case: GeneratedCase) -> Shows:
        """A case that raises is worth following, unlike one that was skipped."""
        verdict = self.test.verdict(case)
        return Shows.YES if verdict.diffs else self.test.judge(verdict)

    def _ablated(self, ablation: str, case: GeneratedCase) -> list[GeneratedCase]:
        return ablated(ablation, case, named_ops(signature_of(self.finding)), self.test.outputs)

    def _admits(self, case: GeneratedCase, narrow: list[str]) -> bool:
        """An edit of a choice or a dtype can swap one bug for another, and so proves less."""
        by_dtype = (
            WITHOUT_TRAIT + name for name, trait in TRAITS.items() if trait.topic == Topic.DTYPE
        )
        is_settled = bool(set(narrow).difference(by_dtype) or signature_of(self.finding).dtypes)
        return self._is_wrong_alike(case, if_unresolved=bool(narrow)) and (
            is_settled or self._shows_in_dtypes_of(case)
        )

    def _is_wrong_alike(self, case: GeneratedCase, *, if_unresolved: bool) -> bool:
        """Whether the finding's modes and flags, in place of the case's, leave the same wrong values."""
        ops = named_ops(signature_of(self.finding))
        other, diff = with_arguments(case, ops, self._own_choices), self.test.diff(case)
        if other == case or self.test.symptom != Kind.VALUES or diff is None:
            return True
        if other is None or self.test.shows(other) is Shows.UNRESOLVED:
            return if_unresolved
        return any(map(WrongResult.of(diff).covers, self.test.verdict(other).diffs))

    def _own_arguments(self, step: Node) -> dict[str, Argument]:
        alike = steps_of(self._own, labels_of(step) & {*named_ops(signature_of(self.finding))})
        return {name: value for own in alike for name, value in arguments_of(own).items()}

    def _own_choices(self, step: Node) -> dict[str, Argument | None]:
        ours, theirs = self._own_arguments(step), arguments_of(step)
        differing = (name for name, value in theirs.items() if value != ours.get(name))
        return {name: ours.get(name) for name in differing if is_choice(theirs[name])}

    def _shows_in_dtypes_of(self, case: GeneratedCase) -> bool:
        """Whether the finding's own case is wrong in the same way with the dtypes of `case`."""
        ours, theirs = dtypes_in(self._own), dtypes_in(case)
        test = replace(self.test, symptom=signature_of(self.finding).kind)

        def is_alike(dtype: str) -> bool:
            before, after = (
                test.diff(self._own),
                test.diff(retyped(self._own, ours - theirs, dtype)),
            )
            if before is None or after is None or test.symptom != Kind.VALUES:
                return after is not None
            is_same_value = before.expected != after.expected or before.actual == after.actual
            return after.count <= before.count and is_same_value

        return ours <= theirs or any(map(is_alike, sorted(theirs - ours or theirs)))

    def _needs_nothing_more(self, case: GeneratedCase) -> bool:
        """An edit that eager refuses says nothing, so after that they are tried one by one."""
        edits = list(self._towards_own(case))
        plain = case
        for edit in edits:
            plain = self._edited(plain, edit)
        if (shown := self.test.shows(plain)) is not Shows.UNRESOLVED:
            return shown is Shows.YES
        for edit in edits:
            if (shown := self.test.shows(plain := self._edited(case, edit))) is Shows.NO:
                return False
            case = plain if shown is Shows.YES else case
        return True

    def _edited(self, case: GeneratedCase, edit: Edit) -> GeneratedCase:
        edited = edit(case)
        return edited if edited and holds(self._signature, edited) else case

    def _towards_own(self, case: GeneratedCase) -> Iterator[Edit]:
        """Each takes away a trait or an argument that the finding's own case does without."""
        signature, kept = self._signature, {*_OF_THE_SHAPES}
        if is_geometric(signature):
            kept |= {Topic.LAYOUT, Topic.SHARING, Topic.CHANGE}
        if any(TRAITS[name].topic == Topic.VALUES for name in signature.traits):
            kept.add(Topic.LAYOUT)  # which picks the values from their storage
        for name in traits_in(case):
            if not (has(self._own, name) or TRAITS[name].topic in kept or name in BY_PRODUCTS):
                yield TRAITS[name].without
        ops = named_ops(signature)
        for step in steps_of(case, ops):
            for name in sorted(arguments_of(step).keys() - self._own_arguments(step).keys()):
                yield _dropping(ops, name)


def _dropping(ops: list[str], name: str) -> Edit:
    def change(step: Node) -> dict[str, Argument | None]:
        return {name: None} if name in arguments_of(step) else {}

    return lambda case: with_arguments(case, ops, change)
