"""Which generated cases a run holds: its options, narrowed by its backends and its op files."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from harness.campaign import op_files
from harness.errors import InputError
from harness.generate.cases import generate_case
from harness.generate.filter import Filter, parse_ops
from harness.generate.helper_cases import helper_case
from harness.generate.scoped import scoped_case
from harness.ir.case import GeneratedCase
from harness.ir.scope import Name, Scope
from harness.ops.registry import labels
from harness.ops.samples import CustomSample
from harness.protocol.names import HELPER, BackendName
from harness.runner.pool import Pool
from harness.store.options import Options
from harness.store.records import Entry

DEFAULT_CASES = 4
_FILTERED_CASES = 100


def is_default(options: Options) -> bool:
    """Whether it is the corpus and a few more."""
    filters = (options.ops, options.dtypes, options.traits, options.only, options.without)
    is_aimed = any(filters) or options.op_files or options.changed
    return not options.paths and not is_aimed and options.cases is None and options.budget is None


def scope_of(options: Options, custom: Iterable[str] = ()) -> Scope:
    try:
        return Scope.parse(options.only, options.without, tuple(custom))
    except ValueError as error:
        flags = ["--only"] * bool(options.only) + ["--without"] * bool(options.without)
        raise InputError(f"{' or '.join(flags)}: {error}") from None


@dataclass(frozen=True)
class Generation:
    options: Options
    scope: Scope = field(default_factory=Scope)
    custom: Mapping[str, Sequence[CustomSample]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Options, pool: Pool) -> "Generation":
        """It starts a worker only for an op file, or for a backend that may declare something."""
        custom = op_files.custom_samples(pool)
        scope = scope_of(options, custom)
        for name in options.backends:
            if BackendName.parse(name).is_custom:
                declared = pool.availability(name)
                scope &= Scope(Scope.parse(declared.only, declared.without).banned)
        if custom and options.ops:
            named = Filter(parse_ops(",".join(options.ops), custom))
            custom = {label: s for label, s in custom.items() if named.names(label)} or custom
        return cls(options, scope, custom)

    @property
    def count(self) -> int | None:
        """None: as many as the budget allows."""
        options = self.options
        if options.cases is not None or options.budget is not None:
            return options.cases
        if self.custom:
            return max(_FILTERED_CASES, op_files.CASES_FOR_EACH * len(self.custom))
        return 0 if options.paths else DEFAULT_CASES if is_default(options) else _FILTERED_CASES

    @functools.cached_property
    def draw(self) -> Callable[[int, int], GeneratedCase]:
        """Helpers need only layouts, and no programs."""
        paths = {BackendName.parse(name).path for name in self.options.backends}
        if self.options.probe or paths == {HELPER}:
            return helper_case
        if not self.scope and not self.custom:
            return generate_case
        options, named = self.options, Filter(self.options.ops)
        wanted = {Name("op", label) for label in labels() if named.names(label)}
        wanted |= {Name("dtype", name) for name in options.dtypes}
        wanted |= Scope.parse(options.traits, ()).wanted
        scope = self.scope & Scope(wanted=frozenset(wanted))
        return functools.partial(scoped_case, scope, self.custom)

    def entries(self, start: int = 0) -> Iterator[Entry]:
        """Those of this shard, from the index `start` on."""
        options, count = self.options, self.count
        wanted = Filter(options.ops, options.dtypes, options.traits)
        cases = wanted.cases(options.seed, self.draw, start)
        for position, (index, case) in enumerate(itertools.islice(cases, count)):
            if options.owns(index if count is None else position):
                yield Entry(case, options.seed, index)
