"""Which generated cases a run holds: its options, narrowed by its backends and its op files."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from harness.campaign import op_files
from harness.errors import InputError
from harness.generate.cases import generate_case
from harness.generate.helper_cases import helper_case
from harness.generate.narrowed import narrowed_case
from harness.generate.selection import picked
from harness.ir.case import GeneratedCase
from harness.ir.filter import Filter, FilterError
from harness.ops.samples import CustomSample
from harness.protocol.names import HELPER, BackendName
from harness.runner.pool import Pool
from harness.store.options import FilterOptions, Options
from harness.store.records import Entry

DEFAULT_CASES = 4
_FILTERED_CASES = 100


def is_default(options: Options) -> bool:
    """Whether it is the corpus and a few more."""
    is_aimed = (
        options.filter != FilterOptions() or options.workers.op_files or options.selection.changed
    )
    return (
        not options.selection.paths
        and not is_aimed
        and options.selection.cases is None
        and options.budget is None
    )


def filter_of(names: FilterOptions, custom: Collection[str] = ()) -> Filter:
    try:
        return Filter.parse(**asdict(names), custom=custom)
    except FilterError as error:
        raise InputError(f"--{error.option}: {error}") from None


@dataclass(frozen=True)
class Generation:
    options: Options
    filter: Filter = field(default_factory=Filter)
    custom: Mapping[str, Sequence[CustomSample]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Options, pool: Pool) -> "Generation":
        """It starts a worker only for an op file, or for a backend that may declare something."""
        custom = op_files.custom_samples(pool)
        filter = filter_of(options.filter, custom)
        for name in options.backends:
            if BackendName.parse(name).is_custom:
                declared = pool.availability(name)
                filter &= Filter(Filter.parse(only=declared.only, without=declared.without).banned)
        named = {op: samples for op, samples in custom.items() if ("op", op) in filter.all_required}
        return cls(options, filter, named or custom)

    @property
    def count(self) -> int | None:
        """None: as many as the budget allows."""
        options = self.options
        if options.selection.cases is not None or options.budget is not None:
            return options.selection.cases
        if self.custom:
            return max(_FILTERED_CASES, op_files.CASES_FOR_EACH * len(self.custom))
        return (
            0
            if options.selection.paths
            else DEFAULT_CASES
            if is_default(options)
            else _FILTERED_CASES
        )

    @property
    def required_ops(self) -> dict[str, tuple[str, ...]]:
        """Those of `--ops` and of the op files, each with the labels that it stands for."""
        found = {op: (op,) for op in self.custom if self.filter.allows("op", op)} | {
            text: tuple(
                sorted(op for _, op in Filter.parse(ops=[text], custom=self.custom).all_required)
            )
            for text in self.options.filter.ops
        }
        return {} if self.count == 0 else found

    @functools.cached_property
    def draw(self) -> Callable[[int, int], GeneratedCase]:
        """Helpers need only layouts, and no programs."""
        paths = {BackendName.parse(name).path for name in self.options.backends}
        if self.options.selection.probe or paths == {HELPER}:
            return helper_case
        if not self.filter.steers and not self.custom:
            return generate_case
        filter = self.filter & Filter(wanted=self.filter.all_required)
        return functools.partial(narrowed_case, filter, self.custom)

    def entries(self, start: int = 0) -> Iterator[Entry]:
        """Those of this shard, from the index `start` on."""
        selection, count = self.options.selection, self.count
        cases = picked(self.filter, selection.seed, self.draw, start)
        for position in itertools.islice(itertools.count(), count):
            index, case = next(cases, (0, None))
            if case is None:
                names = self.options.filter
                lists = map(", ".join, filter(None, (names.ops, names.dtypes, names.traits)))
                raise InputError(f"no generated case has all of this: {'; '.join(lists)}")
            if selection.owns(index if count is None else position):
                yield Entry(case, selection.seed, index)
