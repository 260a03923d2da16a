"""Decides whether a backend's calls gave one of the right answers."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from harness.protocol.verdict import Diff, Kind, Severity
from harness.worker.oracle.answers.admission import Evidence
from harness.worker.oracle.answers.answer import SAMPLES
from harness.worker.oracle.answers.choices import Choices
from harness.worker.oracle.answers.recovery import recovered
from harness.worker.oracle.calls.observe import Observation, Snapshot
from harness.worker.oracle.compare import Comparison
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.contradictions import Calls, corrected
from harness.worker.oracle.shadow.marks import OPEN_ANSWER, Mark
from harness.worker.oracle.shadow.memory import Shadow

_MOST_WORK = 4_000_000  # of a run that is repeated for each sample
_MOST_RESHAPE_RUNS = 16
# A backend that draws as eager does still disagrees with it where it has a bug.
_SAME_DRAWS_RATIO = 8
_SAME_DRAWS_BY_VALUES = 20  # so many agreements cannot be chance


@dataclass(frozen=True, slots=True)
class Rerun:
    """Eager again, under the shadow run."""

    calls: Calls
    shadow: Shadow
    choices: Choices
    reshapes: Sequence[str]  # the label of each that it met


@dataclass(slots=True)
class Outcome:
    diffs: list[Diff] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # why, and of which field
    has_compared: bool = False
    elements: dict[tuple[int, str], Tensor] = field(
        default_factory=dict
    )  # wrong, by call and field

    @property
    def wrong(self) -> list[Diff]:
        return [diff for diff in self.diffs if diff.severity == Severity.WRONG]


@dataclass(frozen=True, slots=True)
class Judge:
    expected: Calls
    actual: Calls
    contract: Contract
    # With these choices, and with the other choice at the reshapes with these numbers.
    rerun: Callable[[Choices, Collection[int]], Rerun]

    def outcome(self) -> Outcome:
        exact = self._compare(self.expected)
        if not exact.wrong:
            return exact
        own = self.rerun(Choices(), ())
        if own.calls[-1].error and not self.expected[len(own.calls) - 1].error:
            raise RuntimeError("the case fails under the shadow run") from own.calls[-1].error

        def correct(run: Rerun) -> Rerun:
            return replace(run, calls=corrected(run.calls, self.expected, own.calls))

        judge = replace(self, rerun=lambda *choices: correct(self.rerun(*choices)))
        return judge._within_tolerance(correct(own))

    def _within_tolerance(self, own: Rerun) -> Outcome:
        # Eager takes other routes under a dispatch mode, so the values stay those of the plain run.
        outcome = self._compare(self._merged(own, keep_values=True))
        if outcome.wrong and own.choices.subjects:
            outcome = self._with_other_answers(own, ())
        return self._with_other_reshapes(own, outcome) if outcome.wrong else outcome

    def _compare(self, expected: Calls) -> Outcome:
        outcome = Outcome()
        for call, (want, got) in enumerate(zip(expected, self.actual, strict=False), 1):
            if not (want.error or got.error):
                comparison = Comparison(call, want, got, self.contract)
                outcome.diffs += comparison.diffs()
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

            def change(key: tuple[str, str], own: Snapshot) -> Snapshot:
                other = theirs.get(key, own)
                if keep_values:
                    return replace(own, tolerance=other.tolerance)
                is_alike = own.layout.shape == other.layout.shape
                return replace(other, layout=own.layout, flags=own.flags) if is_alike else other

            merged = plain.changed(change)
            return merged if keep_values else replace(merged, later=twin.later)

        return list(map(merge, self.expected, run.calls))

    def _is_whole(self, run: Rerun) -> bool:
        raised = (bool(calls[-1].error) for calls in (run.calls, self.expected))
        return len(run.calls) == len(self.expected) and len(set(raised)) == 1

    def _with_other_answers(self, own: Rerun, reshapes: Collection[int]) -> Outcome:
        """First the backend's own choices, where its results show them, and then samples."""
        theirs = recovered(own.calls, self.actual)
        outcome, same_draws = self._sampled(own, Choices(theirs), reshapes)
        if same_draws:
            outcome, _ = self._sampled(own, Choices(theirs, keeps_draws=True), reshapes)
        return outcome

    def _sampled(
        self, own: Rerun, known: Choices, reshapes: Collection[int]
    ) -> tuple[Outcome, bool]:
        def run(sample: int | None) -> Rerun:
            return self.rerun(Choices(known.theirs, sample, known.keeps_draws), reshapes)

        def calls_of(run: Rerun) -> Calls:
            is_other_program = reshapes or run.shadow.branches != own.shadow.branches
            return run.calls if is_other_program else self._merged(run)

        base = run(None) if known.theirs or known.keeps_draws else own
        base = base if self._is_whole(base) else own
        calls = calls_of(base)
        outcome = self._compare(calls)
        if not outcome.wrong or not base.choices.subjects:
            return outcome, False
        choices, samples, paths = replace(base.choices), [], {base.shadow.branches}
        choices.is_covered &= base.shadow.escaped < Mark.ONE_OF_FEW
        for number in range(SAMPLES if base.shadow.work <= _MOST_WORK else 0):
            if self._is_whole(sample := run(number)):
                found = self._compare(calls_of(sample))
                if not (found.wrong or found.left_out):
                    return found, False
                samples.append([dict(call.fields) for call in sample.calls])
                choices.is_bounded &= sample.choices.is_bounded
                paths.add(sample.shadow.branches)
        choices.took_every_branch = _is_whole_tree(paths)

        admitted, theirs, usual = [], 0.0, 0.0
        for at, (call, got) in enumerate(zip(calls, self.actual, strict=False)):
            results, tested = dict(got.fields), {}
            for key, snapshot in call.fields:
                others = [sample[at][key] for sample in samples if key in sample[at]]
                evidence = Evidence(snapshot, others, choices)
                tested[key] = evidence.admitted(results.get(key))
                if key[0] not in ("gradients", "storages"):
                    counts = evidence.disagreement(results.get(key))
                    theirs, usual = theirs + counts[0], usual + counts[1]
            admitted.append(call.changed(lambda key, _, tested=tested: tested[key]))  # type: ignore[misc]
        outcome = self._compare(admitted)
        subjects = " and ".join(sorted(choices.subjects))
        outcome.left_out = [
            (why.replace(OPEN_ANSWER, subjects), name) for why, name in outcome.left_out
        ]
        return outcome, not known.keeps_draws and self._drew_alike(theirs, usual)

    def _drew_alike(self, theirs: float, usual: float) -> bool:
        """Of the open elements, `theirs` differ from eager's, where other draws change `usual`."""
        pairs = zip(self.expected, self.actual, strict=False)
        if any(c.generator for c in self.expected) and all(
            a.generator == b.generator for a, b in pairs
        ):
            return usual >= 1 and theirs * _SAME_DRAWS_RATIO <= usual
        return not theirs and usual >= _SAME_DRAWS_BY_VALUES

    def _with_other_reshapes(self, own: Rerun, outcome: Outcome) -> Outcome:
        """If a view for a copy, or a copy for a view, explains all that is wrong, it is drift."""
        for chosen in itertools.islice(_subsets(len(own.reshapes)), _MOST_RESHAPE_RUNS):
            if own.shadow.work > _MOST_WORK or not self._is_whole(
                run := self.rerun(Choices(), chosen)
            ):
                continue
            found = self._compare(run.calls)
            if found.wrong and run.choices.subjects and len(found.wrong) < len(outcome.wrong):
                found = self._with_other_answers(run, chosen)
            if not found.wrong:
                first, label = outcome.wrong[0], own.reshapes[chosen[0]]
                what = first.note or f"expected {first.expected}, got {first.actual}"
                note = f"{label} gives a view on one side and a copy on the other, so {what}"
                drift = replace(first, kind=Kind.VIEW_OR_COPY, shown_as=first.kind, note=note)
                others = [diff for diff in outcome.diffs if diff.severity != Severity.WRONG]
                return replace(found, diffs=[drift, *others], elements=outcome.elements)
        return outcome


def _is_whole_tree(paths: set[tuple[bool, ...]]) -> bool:
    starts = {path[: at + 1] for path in paths for at in range(len(path))}
    return all((*start[:-1], not start[-1]) in starts for start in starts)


def _subsets(count: int) -> Iterator[tuple[int, ...]]:
    """All of them first, since a backend tends to treat every reshape alike."""
    for size in dict.fromkeys((count, *range(1, count))) if count else ():
        yield from itertools.combinations(range(count), size)
