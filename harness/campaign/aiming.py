"""With `--changed`: searches for cases that execute the changed functions, and varies those."""

import functools
import random
from collections import Counter
from collections.abc import Mapping, Sequence

from harness.campaign.generation import Generation
from harness.generate.narrowed import narrowed_case
from harness.generate.variants import mutated, varied
from harness.ir.case import GeneratedCase
from harness.ir.filter import Filter, Name, names_in
from harness.ops.op import base_label
from harness.protocol.verdict import Severity, Verdict
from harness.store.records import Entry
from harness.store.run import Run
from harness.triage.deadlines import Deadline

_BATCH = 10  # small, so that each learns from the one before
_PATIENCE = 8  # cases with a hinted op, before that hint is given up
_EXPLORING = 0.12
_CANDIDATES = 4
_SHORT = 8  # steps
_DTYPES = ("int64", "int32", "uint8", "bool", "bfloat16", "float64")  # which have code of their own


class Aiming:
    """The function that the fewest cases have reached is likeliest to get the next one."""

    def __init__(
        self,
        run: Run,
        generation: Generation,
        hints: Mapping[str, Sequence[str]],
    ) -> None:
        self._run, self._generation, self._hints = run, generation, hints
        options = generation.options
        self._rng = random.Random(
            f"{options.selection.seed}/{options.selection.shard}/{len(run.entries)}"
        )
        self._drawn = len(run.entries)
        self._tried: Counter[Name] = Counter()
        self._hits: dict[str, Counter[Name]] = {function: Counter() for function in hints}
        self._reaching: dict[str, list[GeneratedCase]] = {function: [] for function in hints}
        for verdict in run.verdicts.values():
            self.note(verdict)

    def entries(self, jobs: int, deadline: Deadline) -> list[Entry]:
        """A batch for each worker. None once the time or the number of cases is used up."""
        count = self._generation.count
        size = _BATCH * jobs if count is None else min(_BATCH * jobs, count - self._drawn)
        cases: dict[str, GeneratedCase] = {}
        while len(cases) < size and not (deadline.has_passed and self._drawn):
            if (case := self._next()).id not in self._run.entries:
                cases[case.id] = case
        self._drawn += len(cases)
        return [*map(Entry, cases.values())]

    def is_suspect(self, row: Verdict) -> bool:
        """By its op too: a worker that dies cannot tell what it reached."""
        ops = {*map(base_label, self._run.entries[row.case_id].case.ops)}
        is_hinted = any(ops.intersection(labels[:_CANDIDATES]) for labels in self._hints.values())
        is_unknown = row.severity == Severity.BROKEN or not any(self._reaching.values())
        return row.severity != Severity.DRIFT and bool(row.reached or (is_hinted and is_unknown))

    def note(self, verdict: Verdict) -> None:
        if verdict.executed and (case := self._run.entries[verdict.case_id].case.data):
            names = names_in(case)
            self._tried.update(names)
            # More like a case that has failed would mostly show its bug again.
            has_failed = verdict.severity in (Severity.WRONG, Severity.BROKEN)
            for function in () if has_failed else self._hits.keys() & verdict.reached:
                self._hits[function].update(names)
                self._reaching[function].append(case)

    def _next(self) -> GeneratedCase:
        rng, filter = self._rng, self._generation.filter
        weights = [1 / (3 + len(cases)) for cases in self._reaching.values()]
        if not weights or rng.random() < _EXPLORING:
            return self._with(())
        function = rng.choices(list(self._reaching), weights)[0]
        reaching, hits = self._reaching[function], self._hits[function]
        hinted = [
            name
            for name in (Name("op", label) for label in self._hints[function])
            if name not in filter.banned and (hits[name] or self._tried[name] < _PATIENCE)
        ]
        way = rng.random()
        if hinted and (not reaching or way < 0.4):
            promise = [
                (1 + 4 * hits[name]) / (1 + self._tried[name]) / (2 + at)
                for at, name in enumerate(hinted)
            ]
            dtype = [Name("dtype", rng.choice(_DTYPES))] if not reaching and way < 0.5 else []
            case = self._with([*rng.choices(hinted, promise), *dtype])
            other = mutated(rng, case, self._hints[function]) if rng.random() < 0.4 else None
            return other if other and not filter.breaches(other) else case
        if not reaching:
            return self._with(())
        case = min(rng.choices(reaching, k=2), key=lambda case: len(case.ops))
        if way < 0.85:
            other = mutated(rng, case, self._hints[function]) if way < 0.65 else case
            if (other := other and varied(rng, other)) and not filter.breaches(other):
                return other
        # What the cases that got there have, and the others mostly lack.
        telling = sorted(names_in(case), key=lambda n: (-hits[n] / (2 + self._tried[n]), n))
        return self._with([*[name for name in telling if name.group == "op"][:1], telling[0]])

    def _with(self, wanted: Sequence[Name]) -> GeneratedCase:
        """Of a few with those, the one that costs least to compile and to reduce."""
        generation, seed = self._generation, self._rng.randrange(10**9)
        filter = Filter(generation.filter.banned) & Filter(wanted=frozenset(wanted))
        draw = (
            functools.partial(narrowed_case, filter, generation.custom)
            if wanted
            else generation.draw
        )

        def cost(case: GeneratedCase) -> tuple[int, ...]:
            lacks = len(filter.wanted - names_in(case))
            is_dear = (case.threads > 1 or bool(case.needs), len(case.calls) > 2) if wanted else ()
            return lacks, len(case.ops) > _SHORT, *is_dear

        return min((draw(seed, at) for at in range(_CANDIDATES if wanted else 2)), key=cost)
