"""Which backends and case files a run holds."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.campaign import op_files
from harness.campaign.generation import is_default
from harness.generate.variants import layout_variants
from harness.ir.case import Case
from harness.ir.tensors.layout import Placed
from harness.protocol.helpers import SHIPPED
from harness.protocol.messages import Availability
from harness.protocol.names import DEFAULT_BACKENDS, HELPER
from harness.protocol.requests import Load
from harness.runner.cluster import ClusterPool
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from harness.store.case_files import corpus_folder, is_generated, read_cases
from harness.store.options import Options, WorkerOptions
from harness.store.records import Entry, Required
from harness.triage.good_build import GoodBuild
from harness.triage.trials import Trials

_LOADER = "eager"  # it needs nothing but torch


def open_pool(options: WorkerOptions) -> Pool:
    limits = Limits(options.timeout, options.memory)
    if options.scheduler:
        return ClusterPool(options.scheduler, limits, options.python, options.preload)
    return Pool(options.jobs, limits, options.python, preload=options.preload)


def good_build(options: Options) -> GoodBuild | None:
    """That of `--against`. Raises InputError if it cannot start. The caller closes its pool."""
    if not options.findings.against:
        return None
    workers = replace(options.workers, python=(options.findings.against,), imports=())
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(open_pool(workers))
        pool.availability(_LOADER)
        stack.pop_all()
    return GoodBuild(Trials(pool, batch=workers.batch))


def backends_of(options: Options) -> tuple[str, ...]:
    helpers = tuple(f"{HELPER}/{name}" for name in SHIPPED)
    usual = op_files.BACKENDS if options.workers.op_files else DEFAULT_BACKENDS
    return options.backends or (helpers if options.selection.probe else usual)


def read_files(options: Options) -> list[Case]:
    return read_cases([corpus_folder()] if is_default(options) else options.selection.paths)


def file_entries(
    pool: Pool, files: Sequence[Case], options: Options
) -> tuple[list[Entry], dict[str, str]]:
    """Loads every file once, so that a bad one stops the run before anything is recorded.

    It also gives a hash of each module of the user's that they import.
    """
    sources: dict[str, str] = {}
    if is_default(options) and not options.selection.layouts:  # the corpus is known to load
        return [Entry(case) for case in files], sources

    def inputs_of(case: Case) -> tuple[tuple[Placed, ...], ...]:
        inputs = pool.ask(Load(case, _LOADER))
        sources.update(inputs.sources)
        return inputs.calls

    def with_variants(case: Case) -> tuple[str, list[Case]]:
        loaded, selection = case.with_inputs(lambda: inputs_of(case)), options.selection
        return case.id, [case, *layout_variants(loaded, selection.seed, selection.layouts)]

    found = dict(pool.each(with_variants, files))
    if _LOADER not in options.backends:
        pool.stop(_LOADER)
    return [Entry(variant) for case in files for variant in found[case.id]], sources


def required_cases(cases: Iterable[Case]) -> Required:
    """The user's own, and not those of the corpus or of `generate`, nor their other layouts."""
    own = (case for case in cases if case == case.as_written and case.id not in _corpus_ids())
    return Required({case.id: case.path or case.name for case in own if not is_generated(case)})


@functools.cache
def _corpus_ids() -> set[str]:
    return {case.id for case in read_cases([corpus_folder()])}


def open_backends(pool: Pool, names: tuple[str, ...]) -> list[Availability]:
    """Warms them up, a few at a time. The slowest, inductor, comes first."""
    # These would repeat its builds, so with a cold cache they do best to wait.
    order = sorted(names, key=lambda name: name.startswith(("inductor-triton", "cudagraph-trees")))
    found = {a.backend: a for a in pool.each(pool.availability, order)}
    return [found[name] for name in names]
