"""Decides whether a backend's calls gave one of the right answers."""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from torch import Tensor

from harness.protocol.verdict import Diff, Kind, Severity
from harness.worker.oracle.answers.admission import Admission
from harness.worker.oracle.answers.choices import Wanted
from harness.worker.oracle.answers.randomness import Drawn, Randomness
from harness.worker.oracle.answers.recovery import recovered
from harness.worker.oracle.answers.sampling import Rerun, Samples, narrowed
from harness.worker.oracle.calls.observe import Key, Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.compare import diffs_of
from harness.worker.oracle.comparison import KINDS, Comparison, field_name
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.contradictions import Calls, corrected
from harness.worker.oracle.shadow.marks import OPEN_ANSWER

_MOST_RESHAPE_RUNS, _FEWER_RESHAPE_RUNS = 16, 3
# A backend that draws as eager does still disagrees with it where it has a bug.
_SAME_DRAWS_RATIO = 8
_SAME_DRAWS_BY_VALUES = 20  # so many agreements cannot be chance

Admissions = list[dict[Key, Admission]]  # for each call


@dataclass(slots=True)
class Outcome:
    diffs: list[Diff] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # why, and of which field
    has_compared: bool = False
    # Those that are wrong, by call and field.
    elements: dict[tuple[int, str], Tensor] = field(default_factory=dict)
    drawn: list[Drawn] = field(default_factory=list)  # if the backend has drawn other numbers
    is_large: bool = False

    @property
    def wrong(self) -> list[Diff]:
        return [diff for diff in self.diffs if diff.severity == Severity.WRONG]

    def add_resampled(self, fields: Collection[Drawn], diffs: list[Diff]) -> None:
        """These come first, since only a script that compares distributions passes after a fix."""
        names = {field_name(KINDS[drawn.key[0]], drawn.name) for drawn in fields}
        self.left_out = [pair for pair in self.left_out if pair[1] not in names]
        self.has_compared = True
        told = {(d.kind, d.field, d.call): d.note for d in self.wrong}  # in plainer words
        self.diffs[:0] = [
            replace(d, note=told.get((d.kind, d.field, d.call), d.note)) for d in diffs
        ]


@dataclass(frozen=True, slots=True)
class Judge:
    expected: Calls
    actual: Calls
    contract: Contract
    device: str  # the type of the backend's
    # With these choices, and with the other choice at the reshapes with these numbers.
    rerun: Callable[[Wanted, Collection[int]], Rerun]

    def outcome(self) -> Outcome:
        exact = self._compare(self.expected)
        if not (exact.wrong or self._drew_otherwise):
            return exact
        own = self.rerun(Wanted(), ())
        if own.calls[-1].error and not self.expected[len(own.calls) - 1].error:
            raise RuntimeError("the case fails under the shadow run") from own.calls[-1].error

        def correct(run: Rerun) -> Rerun:
            return replace(run, calls=corrected(run.calls, self.expected, own.calls))

        judge = replace(self, rerun=lambda *choices: correct(self.rerun(*choices)))
        return judge._within_tolerance(correct(own))

    @property
    def _drew_otherwise(self) -> bool:
        """A few draws may then give eager's results by chance, as when both take one branch."""
        pairs = zip(self.expected, self.actual, strict=False)
        differs = (
            a.generator not in (b"", b.generator) for a, b in pairs if not (a.error or b.error)
        )
        return self.contract.values and any(differs)

    def _within_tolerance(self, own: Rerun) -> Outcome:
        # Eager takes other routes under a dispatch mode, so the values stay those of the plain run.
        outcome = self._compare(self._merged(own, keep_values=True))
        if (outcome.wrong or self._drew_otherwise) and own.subjects:
            outcome = self._with_other_answers(own, ())
        return self._with_other_reshapes(own, outcome) if outcome.wrong else outcome

    def _compare(self, expected: Calls) -> Outcome:
        outcome = Outcome()
        for call, (want, got) in enumerate(zip(expected, self.actual, strict=False), 1):
            if not (want.error or got.error):
                comparison = Comparison(call, want, got, self.contract, self.device)
                outcome.diffs += diffs_of(comparison)
                outcome.left_out += comparison.left_out
                outcome.elements |= comparison.elements
                outcome.has_compared |= comparison.has_compared
        return outcome

    def _merged(self, run: Rerun, *, keep_values: bool = False) -> list[Observation]:
        """The plain run's layouts, with the tolerances of `run`, and with its values or their own."""

        def merge(plain: Observation, twin: Observation) -> Observation:
            theirs = dict(twin.fields)
            if not keep_values and theirs.keys() != dict(plain.fields).keys():
                return twin

            def change(key: Key, own: Snapshot) -> Snapshot:
                other = theirs.get(key, own)
                if keep_values:
                    return replace(own, tolerance=other.tolerance)
                is_alike = own.layout.shape == other.layout.shape
                return replace(other, layout=own.layout, flags=own.flags) if is_alike else other

            merged = plain.changed(change)
            return merged if keep_values else replace(merged, later=twin.later)

        return list(map(merge, self.expected, run.calls))

    def _whole_run(self, wanted: Wanted, reshapes: Collection[int]) -> Rerun | None:
        """None unless it gets as far as plain eager does."""
        run = self.rerun(wanted, reshapes)
        raised = {bool(calls[-1].error) for calls in (run.calls, self.expected)}
        return run if len(run.calls) == len(self.expected) and len(raised) == 1 else None

    def _with_other_answers(self, own: Rerun, reshapes: Collection[int]) -> Outcome:
        """First the backend's own choices, where its results show them, and then samples."""
        is_promised = self.contract.same_draws
        known = Wanted(recovered(own.calls, self.actual, draws=not is_promised), is_promised)
        outcome, admissions = self._sampled(own, known, reshapes)
        if is_promised:
            return outcome
        if self._drew_alike(admissions):
            return self._sampled(own, replace(known, keeps_draws=True), reshapes)[0]
        # One draw has one value: the mask that a result shows is that of its gradient too.
        steps = None if outcome.wrong else narrowed(admissions, own.choices.draw_count)
        if steps is not None:
            outcome, _ = self._sampled(own, replace(known, narrowed=steps), reshapes)
        if reshapes:
            return outcome
        tests = Randomness(own, self.actual, self._whole_run)
        outcome.diffs += [] if outcome.wrong else tests.diffs()
        outcome.has_compared |= tests.has_tested
        return replace(outcome, drawn=tests.drawn(self.contract.repeats), is_large=own.is_large)

    def _sampled(
        self, own: Rerun, known: Wanted, reshapes: Collection[int]
    ) -> tuple[Outcome, Admissions]:
        def calls_of(run: Rerun) -> Calls:
            return run.calls if reshapes or run.branches != own.branches else self._merged(run)

        base = own if known.is_eagers else self._whole_run(known, reshapes) or own
        calls, samples = calls_of(base), Samples(base)
        outcome = self._compare(calls)
        if not outcome.wrong or not base.subjects:
            return outcome, []
        for wanted in samples.wanted():
            if sample := self._whole_run(wanted, reshapes):
                sample = base.lend(sample)
                if not (base.is_large and sample.branches == base.branches):
                    found = self._compare(calls_of(sample))
                    if not (found.wrong or found.left_out):
                        return found, []
                samples.add(sample)
        admissions = samples.admissions(calls, self.actual)
        outcome = self._compare(list(map(_admitted, calls, admissions)))
        subjects = " and ".join(sorted(base.subjects))
        outcome.left_out = [
            (why.replace(OPEN_ANSWER, subjects), name) for why, name in outcome.left_out
        ]
        return outcome, admissions

    def _drew_alike(self, admissions: Admissions) -> bool:
        """Whether far fewer open elements differ from eager's than other draws would change."""
        found = [
            admission
            for call in admissions
            for (group, _), admission in call.items()
            if group not in ("gradients", "storages")
        ]
        theirs, usual = sum(a.theirs for a in found), sum(a.usual for a in found)
        pairs = zip(self.expected, self.actual, strict=False)
        if any(c.generator for c in self.expected) and all(
            a.generator == b.generator for a, b in pairs
        ):
            return usual >= 1 and theirs * _SAME_DRAWS_RATIO <= usual
        return not theirs and usual >= _SAME_DRAWS_BY_VALUES

    def _with_other_reshapes(self, own: Rerun, outcome: Outcome) -> Outcome:
        """If a view for a copy, or a copy for a view, explains all that is wrong, it is drift."""
        most = _FEWER_RESHAPE_RUNS if own.is_large else _MOST_RESHAPE_RUNS
        for chosen in itertools.islice(_subsets(len(own.reshapes)), most):
            if (run := self._whole_run(Wanted(), chosen)) is None:
                continue
            found = self._compare(run.calls)
            if found.wrong and run.subjects and len(found.wrong) < len(outcome.wrong):
                found = self._with_other_answers(run, chosen)
            if not found.wrong:
                first, label = outcome.wrong[0], own.reshapes[chosen[0]]
                what = first.note or f"expected {first.expected}, got {first.actual}"
                note = f"{label} gives a view on one side and a copy on the other, so {what}"
                drift = replace(
                    first, kind=Kind.VIEW_OR_COPY, shown_as=first.shown_as or first.kind, note=note
                )
                others = [diff for diff in outcome.diffs if diff.severity != Severity.WRONG]
                return replace(found, diffs=[drift, *others], elements=outcome.elements)
        return outcome


def _admitted(call: Observation, admissions: dict[Key, Admission]) -> Observation:
    return call.changed(lambda key, _: admissions[key].snapshot)


def _subsets(count: int) -> Iterator[tuple[int, ...]]:
    """All of them first, since a backend tends to treat every reshape alike."""
    for size in dict.fromkeys((count, *range(1, count))) if count else ():
        yield from itertools.combinations(range(count), size)
