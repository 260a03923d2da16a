"""Makes a case as small and plain as it can be while it stays interesting."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits.steps import is_read, replacing
from harness.ir.programs.labels import family
from harness.ir.programs.node import Node
from harness.ir.tensors.layout import Placed
from harness.ir.weight import weight
from harness.triage.reduce import passes
from harness.triage.reduce.stand_ins import stand_ins

C = TypeVar("C", bound=Case)
# After a success these go on from the same edit, since those before it would mostly fail again.
_RESUMING = (passes.plainer_inputs, passes.smaller_shapes, passes.tidier_storages)


class InterestingnessTest(Protocol):
    def __call__(self, case: Case, /) -> bool: ...

    def first(self, cases: Iterable[C]) -> C | None:
        """The first that is interesting. It may try several at once."""

    def prefetch(self, cases: Iterable[Case]) -> None:
        """These may be asked about next."""

    def outputs(self, case: GeneratedCase) -> Sequence[Placed]:
        """What eager returns from the first call; empty if that is not known."""


@dataclass(frozen=True, slots=True)
class Predicate:
    """A test that is a plain function, and tries one case at a time."""

    is_interesting: Callable[[Case], bool]

    def __call__(self, case: Case, /) -> bool:
        return self.is_interesting(case)

    def first(self, cases: Iterable[C]) -> C | None:
        return next(filter(self, cases), None)

    def prefetch(self, cases: Iterable[Case]) -> None:
        return

    def outputs(self, case: GeneratedCase) -> Sequence[Placed]:
        return ()


def reduce(case: C, is_interesting: Callable[[Case], bool]) -> C:
    reducer = Reducer(case, Predicate(is_interesting))
    reducer.shorten()
    reducer.simplify()
    return reducer.case


class Reducer(Generic[C]):
    """A case file's code is opaque, so it gets only the passes over calls and layouts."""

    def __init__(self, case: C, test: InterestingnessTest) -> None:
        self.case, self._test = case, test
        self.named_ops: set[str] = set()  # the families that no plain op can stand in for

    def shorten(self) -> None:
        """Fewer calls and steps."""
        self._repeat(passes.fewer_calls)
        self._on_program(passes.earlier_results, self._fewer_steps)

    def simplify(self) -> None:
        """Plainer inputs, ops and shapes."""
        self._repeat(passes.plainer_inputs, resumes=True)
        self._on_program(passes.plainer_calls, passes.out_of_place)
        self._swap_ops()
        swapped = self.case
        self._on_program(passes.smaller_shapes, passes.special_value_first, self._fewer_steps)
        self._on_program(passes.plainer_inputs, passes.tidier_storages)
        self._on_program(passes.dense_with_other_values)
        if self.named_ops and self.case != swapped and "shared" in self.case.traits:
            # Sharing matters only while both inputs are read, and now their shapes may broadcast.
            self.named_ops.clear()
            self._swap_ops()
        before = self.case
        self._on_program(passes.smaller_numbers)
        if self.case != before:
            self._on_program(passes.smaller_shapes, passes.smaller_numbers, passes.tidier_storages)

    def _on_program(self, *edits: Callable[[GeneratedCase], passes.Edits]) -> None:
        for edit in edits:
            self._repeat(functools.partial(_of_data, edit), resumes=edit in _RESUMING)

    def _repeat(
        self, edits: Callable[[Case], Iterable[Case | None]], *, resumes: bool = False
    ) -> None:
        start = 0
        places: dict[Case, int] = {}

        def lighter() -> Iterator[Case]:
            limit = weight(self.case)
            for at, case in itertools.islice(enumerate(edits(self.case)), start, None):
                if case and case not in places and weight(case) < limit:
                    places[case] = at
                    yield case

        while found := self._test.first(lighter()):
            self.case = found  # type: ignore[assignment]  # an edit keeps a case's kind
            start = places[found] if resumes else 0
            places.clear()

    def _fewer_steps(self, case: GeneratedCase) -> passes.Edits:
        return passes.fewer_steps(case, self._test.outputs)

    def _swap_ops(self) -> None:
        if (case := self.case.data) is None:
            return
        for at in range(len(case.ops)):
            step = case.program.steps[at]
            others = stand_ins(_without_unused_results(case, step))
            tried = ([replacing(case, step, node) for node in pair] for pair in others)
            pairs = [[*filter(None, pair)] for pair in tried if all(pair)]
            self._test.prefetch(first for first, _ in pairs)
            if plain := next((pair[0] for pair in pairs if all(map(self._test, pair))), None):
                self.case = case = plain  # type: ignore[assignment]
            else:
                self.named_ops.add(family(step))


def _of_data(edit: Callable[[GeneratedCase], passes.Edits], case: Case) -> Iterable[Case | None]:
    return edit(case.data) if case.data else ()


def _without_unused_results(case: GeneratedCase, step: Node) -> Node:
    outputs = case.program.outputs
    used = [name for name in step.results if name in outputs or is_read(case, step.into(name))]
    return step.into(*used) if used else step
