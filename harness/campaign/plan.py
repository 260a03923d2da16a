"""Which backends and cases a run holds."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from harness.generate.cases import generate_case
from harness.generate.filter import Filter
from harness.generate.helper_cases import helper_case
from harness.generate.variants import layout_variants
from harness.ir.case import Case, FileCase, GeneratedCase
from harness.protocol.helpers import SHIPPED
from harness.protocol.messages import Availability
from harness.protocol.names import DEFAULT_BACKENDS, HELPER, BackendName
from harness.runner.cluster import ClusterPool
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from harness.store.case_files import corpus_folder, read_cases
from harness.store.options import Options
from harness.store.records import Entry

DEFAULT_CASES = 12
_FILTERED_CASES = 100
_LOADER = "eager"  # it needs nothing but torch


def open_pool(options: Options) -> Pool:
    limits = Limits(options.timeout, options.memory)
    if options.scheduler:
        return ClusterPool(options.scheduler, limits, options.python)
    return Pool(options.jobs, limits, options.python)


def backends_of(options: Options) -> tuple[str, ...]:
    helpers = tuple(f"{HELPER}/{name}" for name in SHIPPED)
    return options.backends or (helpers if options.probe else DEFAULT_BACKENDS)


def is_default(options: Options) -> bool:
    filtered = options.ops or options.dtypes or options.traits
    return not options.paths and not filtered and options.cases is None and options.budget is None


def generated_count(options: Options) -> int | None:
    """None: as many as the budget allows."""
    if options.cases is not None or options.budget is not None:
        return options.cases
    return 0 if options.paths else DEFAULT_CASES if is_default(options) else _FILTERED_CASES


def drawer(backends: Sequence[str], *, probe: bool = False) -> Callable[[int, int], GeneratedCase]:
    """Helpers need only layouts, and no programs."""
    paths = {BackendName.parse(name).path for name in backends}
    return helper_case if probe or paths == {HELPER} else generate_case


def generated_entries(options: Options, start: int = 0) -> Iterator[Entry]:
    """Those of this shard, from the index `start` on."""
    wanted, count = Filter(options.ops, options.dtypes, options.traits), generated_count(options)
    cases = wanted.cases(options.seed, drawer(options.backends, probe=options.probe), start)
    for position, (index, case) in enumerate(itertools.islice(cases, count)):
        if options.owns(index if count is None else position):
            yield Entry(case, options.seed, index)


def read_files(options: Options) -> list[Case]:
    return read_cases([corpus_folder()] if is_default(options) else options.paths)


def file_entries(
    pool: Pool, files: Sequence[Case], options: Options, loader: str = _LOADER
) -> list[Entry]:
    """Loads every file once, so that a bad one stops the run before anything is recorded."""
    if is_default(options) and not options.layouts:  # the corpus is known to load
        return [Entry(case) for case in files]

    def with_variants(case: Case) -> tuple[str, list[Case]]:
        if not isinstance(case, FileCase):
            return case.id, [case]
        return case.id, [
            case,
            *layout_variants(pool.loaded(case, loader), options.seed, options.layouts),
        ]

    found = dict(pool.each(with_variants, files))
    if loader not in options.backends:
        pool.stop(loader)
    return [Entry(variant) for case in files for variant in found[case.id]]


def open_backends(pool: Pool, names: tuple[str, ...]) -> list[Availability]:
    """Warms them up, a few at a time. The slowest, inductor, comes first."""
    # Both compile the same C++ headers, so with a cold cache the second does best to wait.
    order = sorted(names, key=lambda name: name.startswith("cudagraph-trees"))
    found = {a.backend: a for a in pool.each(pool.availability, order)}
    return [found[name] for name in names]
