"""What each command does. It is apart from `app` so that `--help` imports next to nothing."""

import functools
import importlib.util
from pathlib import Path

from harness.campaign import plan
from harness.campaign.conformance import REQUIREMENTS, shortfall
from harness.campaign.generation import Generation
from harness.campaign.lifecycle import execute_run, resume_run
from harness.campaign.nightly import combine
from harness.campaign.plan import open_pool
from harness.cli import show
from harness.cli.progress import Display
from harness.errors import InputError, UnavailableError
from harness.protocol.names import BUILT_IN, registered_backends
from harness.report.folder import write_reports, write_tables
from harness.report.history import history as history_of
from harness.report.summary import count
from harness.store.folder import claim_folder, load_run
from harness.store.options import Options
from harness.store.outcome import exit_status

_GENERATED = "\n\nGENERATED = True  # as in a run, it may raise or be skipped; delete this if you edit the case\n"


def run(options: Options, out: Path | None, *, resume: bool = False, has_seed: bool = False) -> int:
    with Display() as display:
        start = functools.partial(resume_run, has_seed=has_seed) if resume else execute_run
        folder = start(options, out, display)
    return report(folder)


def report(folder: Path) -> int:
    run = load_run(folder)
    write_reports(run, folder)
    show.show_run(run, folder)
    return exit_status(run)


def compare(old: Path, new: Path, out: Path | None) -> int:
    run = combine.compared(old, new)
    if out:
        combine.save(run, out)
        return report(out)
    show.show_run(run, new, has_report=False)
    return exit_status(run)


def merge(folders: list[Path], out: Path, here: Options) -> int:
    with Display() as display:
        combine.merge(folders, out, here, display)
    return report(out)


def history(parent: Path, out: Path | None) -> None:
    tables = dict(zip(("trend", "history"), history_of(parent), strict=True))
    if out:
        write_tables(tables, claim_folder(out))
    for frame in tables.values():
        show.table(list(frame.columns), frame.itertuples(index=False))
        show.say()


def generate(options: Options, out: Path) -> None:
    with open_pool(options.workers) as pool:
        generation = Generation.of(options, pool)
    next(generation.entries(), None)  # raises if no case can have what was asked for
    claim_folder(out)
    for entry in generation.entries():
        path = out / f"{entry.case.id}.py"
        try:
            path.write_text(entry.case.code + _GENERATED, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    show.say(f"Wrote {count(len(list(out.iterdir())), 'case file')} to {out}")


def accept(folder: Path, known: Path) -> None:
    if importlib.util.find_spec("tomlkit") is None:
        raise UnavailableError(
            "accept needs tomlkit, to keep the file's comments: pip install tomlkit"
        )
    from harness.store.accept import accept as accept_run

    done = accept_run(load_run(folder), known)
    show.say(
        f"{known}: {done.added} added"
        + (f", {done.closed} marked as fixed in this release" if done.closed else "")
    )
    for name in dict.fromkeys(done.stale):
        show.say(f"{name} is fixed. Delete its entry, so that the bug counts as new if it returns.")


def backends(options: Options) -> None:
    with open_pool(options.workers) as pool:
        show.show_backends(
            plan.open_backends(
                pool, options.backends or (*BUILT_IN, *registered_backends(), "eager@cuda")
            )
        )


def conformance(options: Options) -> int:
    with open_pool(options.workers) as pool:
        for found in plan.open_backends(pool, options.backends):
            if found.missing:
                raise UnavailableError(f"{found.backend} is unavailable: {found.missing}")
        results = [
            shortfall(pool, backend, name) for backend in options.backends for name in REQUIREMENTS
        ]
    rows = (
        (verdict.label, verdict.case, "failed" if text else "passed", text or verdict.reason)
        for verdict, text in results
    )
    show.table(["backend", "requirement", "outcome", "notes"], rows)
    return int(any(text for _, text in results))
