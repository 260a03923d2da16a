"""New run folders from finished ones: the union of shards, and one run in the light of another."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.campaign import plan
from harness.campaign.budget import Budget
from harness.campaign.execution import Execution, Watcher
from harness.campaign.nightly.changes import Earlier, statistics_of
from harness.errors import InputError
from harness.runner.pool import Pool
from harness.runner.trust import Trust
from harness.store.finding import Finding
from harness.store.folder import Store, load_run, require_unused
from harness.store.known import Known
from harness.store.known_entries import entry_for
from harness.store.options import Options
from harness.store.records import Ending, Record
from harness.store.run import Run

# These name files and programs, which each machine may keep in another place.
_LOCAL = ("shard", "paths", "python", "baseline", "known", "against", "op_files", "changed")


def compared(old: Path, new: Path) -> Run:
    earlier, run = load_run(old), load_run(new)
    run.apply(Record(baseline=statistics_of(earlier, old)))
    has_own_file = run.header.options.findings.known and not run.header.options.baseline
    accepted = {f.id for f in run.findings.values() if f.state == "known" and has_own_file}
    for finding in list(Earlier(earlier).restated(run, accepted)):
        run.apply(Record(finding=finding))
    return run


def save(run: Run, out: Path) -> None:
    with contextlib.closing(Store.create(out, run.header)) as store:
        for record in (*run.records(), Record(ending=run.ending)):
            store.add(record)


def _is_graver(run: Run, a: Finding, b: Finding) -> bool:
    """Of what two shards say under one id."""
    ours, theirs = ((run.fails(f), f.standing == "regression", f.state == "new") for f in (a, b))
    return ours > theirs


def merge(folders: Sequence[Path], out: Path, here: Options, watcher: Watcher) -> None:
    """`here` says how this machine runs cases, and whether to triage."""
    require_unused(out)
    shards = [(folder, load_run(folder)) for folder in folders]
    if problems := _problems(shards):
        raise InputError("cannot merge: " + "; ".join(problems))
    runs = sorted((run for _, run in shards), key=lambda run: run.header.options.selection.shard)
    options = runs[0].header.options.but(shard=1, shards=1)
    started = min(run.header.started for run in runs)
    union = Run(replace(runs[0].header, started=started, options=options))
    for record in (record for run in reversed(runs) for record in run.records()):
        old = union.findings.get(record.finding.id) if record.finding else None
        if not (old and record.finding and _is_graver(union, old, record.finding)):
            union.apply(record)
    endings = [run.ending for run in runs if run.ending]
    union.ending = Ending(sum(e.seconds for e in endings), sum(e.triage_seconds for e in endings))
    if (
        options.budget is None
        and options.findings.triage
        and here.findings.triage
        and _unsettled(union)
    ):
        pool_options = options.but(
            jobs=here.workers.jobs, python=here.workers.python, scheduler=None
        )
        with plan.open_pool(pool_options.workers) as pool:
            if obstacle := _obstacle(pool, union, Trust(here.trust)):
                watcher.stage(f"findings are joined by their ids alone, because {obstacle}")
            else:
                return _triage_together(pool, union, out, watcher)
    return save(union, out)


def _problems(shards: Sequence[tuple[Path, Run]]) -> list[str]:
    first_folder, first = shards[0]
    options, found = first.header.options, []
    holders: dict[int, list[str]] = defaultdict(list)
    for folder, run in shards:
        theirs = run.header.options
        differences = theirs.differences(
            options, *_LOCAL, *(["seed"] if options.budget is not None else [])
        )
        differences += [
            f"{name} {now}, not {then}" for name, now, then in _facts(run, first) if now != then
        ]
        if differences:
            found.append(f"{folder} does not match {first_folder}: {', '.join(differences)}")
        if not run.is_finished:
            found.append(f"{folder} did not finish")
        if theirs.selection.shards == options.selection.shards:
            holders[theirs.selection.shard].append(str(folder))
    for number in range(1, options.selection.shards + 1):
        if len(holders[number]) != 1:
            state = f"repeated ({', '.join(holders[number])})" if holders[number] else "missing"
            found.append(f"shard {number}/{options.selection.shards} is {state}")
    return found


def _facts(run: Run, other: Run) -> list[tuple[str, str, str]]:
    def of(side: Run) -> dict[str, str]:
        known = side.header.options.findings.known
        return {
            "stridediff": side.header.stridediff,
            "case files": side.header.files,
            "known findings": "shipped" if known is None else Path(known).name or "none",
            "good build": "given" if side.header.options.findings.against else "none",
            "baseline": side.baseline.trend[-1].started if side.baseline else "none",
            **{
                f"{name} on torch": a.environment.get("torch", "none")
                for name, a in side.backends.items()
            },
        }

    ours, theirs = of(run), of(other)
    return [(name, ours[name], theirs[name]) for name in ours if name in theirs]


def _unsettled(run: Run) -> dict[str, Finding]:
    """The findings that depend on which rows were reduced first, and so on the shard."""
    new = {
        name: f for name, f in run.findings.items() if f.state == "new" and f.data and not f.rate
    }
    # Without the good build, triage could not tell a regression from a known or an old bug.
    is_dated = run.header.options.findings.against or any(
        f.standing == "regression" for f in new.values()
    )
    return {} if is_dated else new


def _obstacle(pool: Pool, run: Run, trust: Trust) -> str:
    rows = run.rows_by_finding()
    if pool.preload and not trust.knows(pool.preload):
        return "its --import or --op-file has not been run on this machine (see --trust)"
    for backend in sorted({backend for name in _unsettled(run) for _, backend in rows[name]}):
        if not trust.backend(backend):
            return f"{backend} has not been run on this machine (see --trust)"
        try:
            here = pool.availability(backend).environment.get("torch")
        except InputError as error:
            return str(error)
        if here != run.build_for(backend):
            return f"{backend} does not run on torch {run.build_for(backend)} here (see --python)"
    return ""


def _triage_together(pool: Pool, union: Run, out: Path, watcher: Watcher) -> None:
    """As one plain run would have, with the known findings that the shards met."""
    unsettled, ending = _unsettled(union), union.ending
    assert ending is not None
    union.findings = {name: f for name, f in union.findings.items() if name not in unsettled}
    kept = union.assignments.items()
    union.assignments = {row: names for row, names in kept if unsettled.keys().isdisjoint(names)}
    known = _met(union)
    options = union.header.options
    header = replace(union.header, options=options.but(known=options.findings.known and ""))
    # The findings of case files are settled, and their code is not ours to run. They join later.
    later = [record for record in union.records() if _is_about_a_file(record, union)]
    with contextlib.closing(Store.create(out, header)) as store:
        for record in union.records():
            if not _is_about_a_file(record, union):
                store.add(record)
        budget = Budget(options, ending.seconds)
        Execution(pool, store, known, watcher, budget).triage_all()
        for name, finding in list(store.run.findings.items()):
            if name in unsettled:
                store.add(Record(finding=replace(finding, standing=unsettled[name].standing)))
        for record in later:
            store.add(record)
        extra = round(budget.triage_seconds, 1)
        store.add(Record(ending=Ending(ending.seconds + extra, ending.triage_seconds + extra)))


def _is_about_a_file(record: Record, run: Run) -> bool:
    row = record.verdict or record.assignment
    holder = run.entries[row.case_id] if row else record.entry or record.finding
    return bool(holder and holder.case and holder.case.has_user_code)


def _met(run: Run) -> Known:
    replayed = (
        f for f in run.findings.values() if f.state == "known" and f.standing != "not replayed"
    )
    try:
        return Known(tuple(entry_for(f) for f in replayed if f.signature and f.ablation and f.data))
    except ValueError as error:
        raise InputError(f"cannot merge: a known finding is damaged: {error}") from None
