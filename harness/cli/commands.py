"""What each command does. It is apart from `app` so that `--help` imports next to nothing."""

import tempfile
from dataclasses import replace
from pathlib import Path

from harness.campaign import plan, single
from harness.campaign.conformance import REQUIREMENTS, shortfall
from harness.campaign.execution import execute_run, open_pool
from harness.cli import show
from harness.cli.progress import Display
from harness.generate.cases import generate_case
from harness.model.errors import InputError, UnavailableError
from harness.model.messages import Job
from harness.model.names import BUILT_IN, registered_backends
from harness.model.records import Options
from harness.model.verdict import Severity, Status, Verdict
from harness.render.source import case_source
from harness.report.summary import count
from harness.runner.files import read_case
from harness.runner.store import claim_folder, load_run
from harness.triage.accept import accept as accept_run

_LATEST = Path("reports/latest")


def run(options: Options, out: Path | None) -> int:
    with Display() as display:
        store = execute_run(options, out, display)
    return report(store.folder)


def report(folder: Path) -> int:
    from harness.report.folder import (
        write_reports,
    )  # pandas takes longer to import than `repro` may

    run = load_run(folder)
    write_reports(run, folder)
    show.show_run(run, folder)
    return run.exit_status


def generate(options: Options, out: Path) -> None:
    claim_folder(out)
    for entry in plan.generated_entries(options):
        path = out / f"{entry.case.id}.py"
        try:
            path.write_text(case_source(entry.case), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    show.say(f"Wrote {count(len(list(out.iterdir())), 'case file')} to {out}")


def repro(
    name: str | None,
    folder: Path | None,
    index: int | None,
    options: Options,
    *,
    pdb: bool,
    keep_artifacts: bool,
) -> int:
    subject, options = _subject(name, folder, index, options)
    show.show_case(subject.case)
    verdicts = []
    with open_pool(options) as pool:
        for backend in options.backends or subject.backends[: 1 if pdb else None]:
            job = Job(subject.case, backend, details=True)
            if keep_artifacts:
                job = replace(job, artifacts=_artifacts_folder(subject.case.id))
            verdicts.append(single.debug(job, pool.python) if pdb else pool.execute(job, "fresh"))
            show.show_verdict(verdicts[-1])
            if job.artifacts:
                show.say(f"Artifacts: {job.artifacts}")
    return _exit_status(verdicts, options)


def _subject(
    name: str | None, folder: Path | None, index: int | None, options: Options
) -> tuple[single.Subject, Options]:
    if (name is None) == (index is None):
        raise InputError("name one case: an ID with --from DIR, a case file, or --seed N --index I")
    if index is not None:
        return single.Subject(generate_case(options.seed, index), ("inductor",)), options
    assert name is not None
    if folder is None and name.endswith(".py"):
        return single.Subject(read_case(Path(name)), ("inductor",)), options
    run = load_run(folder or _LATEST)
    inherited = replace(
        options, fail_on_drift=options.fail_on_drift or run.header.options.fail_on_drift
    )
    return single.find_subject(run, name, folder or _LATEST), inherited


def _artifacts_folder(case_id: str) -> str:
    return tempfile.mkdtemp(prefix=f"stridediff-{case_id}-")


def _exit_status(verdicts: list[Verdict], options: Options) -> int:
    if any(verdict.status in (Status.SKIPPED, Status.HARNESS_ERROR) for verdict in verdicts):
        return 3
    return int(
        any(v.diffs and (v.severity != Severity.DRIFT or options.fail_on_drift) for v in verdicts)
    )


def accept(folder: Path, known: Path) -> None:
    done = accept_run(load_run(folder), known)
    show.say(
        f"{known}: {done.added} added"
        + f", {done.closed} marked as fixed in this release" * bool(done.closed)
    )
    for name in dict.fromkeys(done.stale):
        show.say(f"{name} is fixed. Delete its entry, so that the bug counts as new if it returns.")


def backends(options: Options) -> None:
    with open_pool(options) as pool:
        show.show_backends(
            plan.open_backends(
                pool, options.backends or (*BUILT_IN, *registered_backends(), "eager@cuda")
            )
        )


def conformance(options: Options) -> int:
    with open_pool(options) as pool:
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
