"""A run from its options to its last record: a new one, or one that is resumed."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import harness
from harness.campaign import plan
from harness.campaign.budget import Budget
from harness.campaign.diffs import read_patch
from harness.campaign.execution import Execution, Watcher
from harness.campaign.generation import Generation
from harness.campaign.nightly.baseline import Baseline
from harness.campaign.patches import changes_in
from harness.codec import digest
from harness.errors import InputError
from harness.ir.case import Case
from harness.protocol.messages import Availability
from harness.protocol.names import stages_through
from harness.runner.trust import Trust, remember, vouch_for
from harness.store.folder import LATEST, Store, new_run, require_unused
from harness.store.known import known_for
from harness.store.options import Options
from harness.store.outcome import obstacles
from harness.store.records import Ending, Record
from harness.store.run import Run


def execute_run(
    options: Options,
    out: Path | None,
    watcher: Watcher,
    earlier: Store | None = None,
    given: Sequence[Case] = (),
) -> Path:
    """Bad input raises before anything is written. An interrupt ends the run in good order."""
    budget = Budget(options, earlier.run.clock if earlier else 0)
    if out and not earlier:
        require_unused(out)
    known, files = known_for(options.findings.known), [*plan.read_files(options), *given]
    header = new_run(options, digest(sorted(case.id for case in files))).header
    if earlier:
        if earlier.run.header.files != header.files:
            raise InputError(f"{earlier.folder}: the case files have changed since this run began")
        _require_trust(earlier, options, Trust(options.trust, files))
    baseline = Baseline(options, Trust(options.trust, files)) if options.baseline else None
    patch = read_patch(options.selection.changed) if options.selection.changed else None
    with plan.open_pool(options.workers) as pool, contextlib.ExitStack() as stack:
        if good := plan.good_build(options):
            stack.enter_context(good.trials.pool)
        watcher.stage("loading the cases")
        generation = Generation.of(options, pool)
        next(generation.entries(), None)  # raises if no case can have what was asked for
        entries, sources = plan.file_entries(pool, files, options)
        own = [entry for at, entry in enumerate(entries) if options.selection.owns(at)]
        watcher.stage("warming up the backends")
        backends = plan.open_backends(pool, plan.backends_of(options))
        folder = next(filter(None, (found.torch_folder for found in backends)), "")
        has_imports = bool(options.workers.imports)
        changes, hints = (
            changes_in(patch, folder, has_imports=has_imports) if patch and folder else (None, {})
        )
        for found in backends:
            sources |= found.sources or {}
        sources |= {patch.path: patch.digest} if patch else {}
        if earlier:
            _require_unchanged(earlier, backends, sources)
            if earlier.run.is_finished and not obstacles(earlier.run):
                return earlier.folder
        store = earlier or Store.create(out, header)
        with contextlib.closing(store):
            _begin(store, backends, is_resumed=earlier is not None)
            required = plan.required_cases(entry.case for entry in own)
            store.add(Record(required=replace(required, ops=generation.required_ops)))
            store.add(Record(sources=sources))
            if changes:
                store.add(Record(changes=changes))
            if baseline and not good:
                good = stack.enter_context(baseline.good_build(backends))
            everything = baseline.added_to(known) if baseline else known
            before, interrupted = baseline.earlier if baseline else None, False
            execution = Execution(pool, store, everything, watcher, budget, before, good)
            try:
                execution.note_earlier_rows()
                if baseline:
                    store.add(Record(baseline=baseline.statistics))
                    execution.replay(*baseline.replays(execution.backends))
                execution.run(own, generation, hints)
                if baseline:
                    baseline.conclude(store, known)
            except KeyboardInterrupt:
                interrupted = True
            seconds = (round(budget.used, 1), round(budget.triage_seconds, 1))
            store.add(Record(ending=Ending(*seconds, interrupted)))
    return store.folder


def _require_unchanged(
    store: Store, backends: Sequence[Availability], sources: Mapping[str, str]
) -> None:
    """Or the run would mix two versions. A backend that was unavailable has no rows to mix."""
    for now in backends:
        before = store.run.backends.get(now.backend, now)
        if not before.missing and _build(before) != _build(now):
            cause = f"{now.backend} was {_build(before)} when this run began, and is {_build(now)}"
            raise InputError(f"{store.folder}: {cause}")
    for path, text in sources.items():
        if store.run.sources.get(path, text) != text:
            raise InputError(f"{store.folder}: {path} has changed since this run began")


def _begin(store: Store, backends: Sequence[Availability], *, is_resumed: bool) -> None:
    options = store.run.header.options
    if is_resumed:  # what triage finds depends on the order of its work, unless it starts over
        store.add(Record(resumed="before triage" if options.budget is None else "with triage"))
    remember(options)
    remember(options.workers.preload)
    for record in (Record(backend=found) for found in backends):
        vouch_for(record)
        store.add(record)


def _require_trust(store: Store, options: Options, trust: Trust) -> None:
    """Triage goes on with whatever the records hold, and not only with what the options name."""
    run, ours = store.run, {s for name in plan.backends_of(options) for s in stages_through(name)}
    new = [finding for finding in run.findings.values() if finding.state == "new"]
    named = {*run.backends, *(backend for _, backend in run.verdicts), *(f.stage for f in new)}
    trust.require_backends(store.folder, named - ours)
    for entry in list(run.entries.values()):
        run.entries[entry.case.id] = replace(entry, case=trust.require(store.folder, entry.case))
    for finding in new:
        if finding.case:
            run.findings[finding.id] = replace(
                finding, case=trust.require(store.folder, finding.case)
            )


def _build(found: Availability) -> str:
    if found.missing:
        return f"unavailable ({found.missing})"
    release, sources = map(found.environment.get, ("torch", "compiler_sources"))
    return f"on torch {release}, with the compiler sources {sources}"


def resume_run(asked: Options, out: Path | None, watcher: Watcher, *, has_seed: bool) -> Path:
    """With no options but the folder, it takes those of the run."""
    store = Store.reopen(out or LATEST)
    is_bare = not has_seed and not asked.differences(Options())
    if store is None:
        if is_bare or out is None:
            raise InputError(f"{out or LATEST}: there is no run to resume")
        return execute_run(asked, out, watcher)  # it was killed before its first record
    with contextlib.closing(store):
        options = _agreed(store.run, asked, store.folder, has_seed=has_seed, is_bare=is_bare)
        return execute_run(options, out, watcher, store)


def _agreed(run: Run, asked: Options, folder: Path, *, has_seed: bool, is_bare: bool) -> Options:
    stored = run.header.options
    if run.header.stridediff != harness.__version__:
        raise InputError(
            f"{folder}: stridediff {run.header.stridediff} began it, and may draw other cases"
        )
    if is_bare and not Trust(asked.trust).knows(stored):
        raise InputError(
            f"{folder}: it was begun elsewhere; repeat its whole command, or add --trust"
        )
    drawn = ["seed"] if asked.budget is not None and not has_seed else []
    if not is_bare and (differences := stored.differences(asked, *drawn)):
        raise InputError(f"{folder}: it was begun with other options: {'; '.join(differences)}")
    return stored.but(jobs=asked.workers.jobs, scheduler=asked.workers.scheduler, trust=asked.trust)
