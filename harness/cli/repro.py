"""The commands that work on one case: `repro` and `bisect`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from harness.campaign import plan, single
from harness.campaign.bisection import Bisection, Health, health_of
from harness.campaign.generation import Generation
from harness.campaign.lifecycle import execute_run
from harness.cli import show
from harness.cli.arguments import tell
from harness.cli.progress import Display
from harness.errors import InputError, UnavailableError
from harness.protocol.requests import Inspect
from harness.protocol.verdict import Severity, Status, Verdict
from harness.runner.releases import RELEASES, interpreter_for
from harness.runner.trust import Trust
from harness.store.case_files import read_any_case
from harness.store.folder import LATEST, load_run
from harness.store.options import Options
from harness.triage.intermittent import RERUNS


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
    verdicts: list[Verdict] = []
    with plan.open_pool(options.workers) as pool:
        for backend in options.backends or subject.backends[: 1 if pdb else None]:
            artifacts = _artifacts_folder(subject.case.id) if keep_artifacts else ""
            request = Inspect(subject.case, backend, artifacts=artifacts)
            if pdb:
                verdict = single.debug(request, pool.interpreters.of(backend), pool.preload)
            else:
                for _ in range(RERUNS if subject.is_intermittent else 1):
                    if (verdict := pool.ask(request)).status != Status.MATCH:
                        break
            verdicts.append(verdict)
            show.show_verdict(verdict)
            if artifacts:
                show.say(f"Artifacts: {artifacts}")
    return _exit_status(verdicts, options)


def reduce(
    name: str | None, folder: Path | None, index: int | None, options: Options, out: Path
) -> int:
    """A run of this one case. No finding counts as known, so each is reduced and gets its script."""
    from harness.cli import commands  # it needs pandas, which plain `repro` must not wait for

    subject, options = _subject(name, folder, index, options)
    options = options.but(backends=options.backends or subject.backends, known="", cases=0)
    with Display() as display:
        execute_run(options, out, display, given=[subject.case])
    return commands.report(out)


def _subject(
    name: str | None, folder: Path | None, index: int | None, options: Options
) -> tuple[single.Subject, Options]:
    if (name is None) == (index is None):
        raise InputError("name one case: an ID with --from DIR, a case file, or --seed N --index I")
    if index is not None:
        with plan.open_pool(options.workers) as pool:
            case = Generation.of(options, pool).draw(options.selection.seed, index)
        usual = plan.backends_of(options) if options.workers.op_files else ("inductor",)
        return single.Subject(case, usual), options
    assert name is not None
    if folder is None and name.endswith((".py", ".json")):
        return single.Subject(read_any_case(Path(name)), ("inductor",)), options
    run = load_run(folder or LATEST)
    inherited = options.but(
        fail_on_drift=options.findings.fail_on_drift or run.header.options.findings.fail_on_drift
    )
    subject = single.find_subject(run, name, folder or LATEST)
    trust = Trust(options.trust)
    trust.require_backends(folder or LATEST, () if options.backends else subject.backends)
    if not options.workers.preload:
        then = run.header.options
        trust.require_preload(folder or LATEST, then.workers.preload)
        inherited = inherited.but(imports=then.workers.imports, op_files=then.workers.op_files)
    return replace(subject, case=trust.require(folder or LATEST, subject.case)), inherited


def _artifacts_folder(case_id: str) -> str:
    return tempfile.mkdtemp(prefix=f"stridediff-{case_id}-")


def _exit_status(verdicts: list[Verdict], options: Options) -> int:
    if any(not v.executed or (v.lacks_gradient and not v.diffs) for v in verdicts):
        return 3
    return int(
        any(
            v.diffs and (v.severity != Severity.DRIFT or options.findings.fail_on_drift)
            for v in verdicts
        )
    )


def bisect(name: str, folder: Path | None, options: Options, releases: str | None) -> int:
    subject, options = _subject(name, folder, None, options)
    backend = (options.backends or subject.backends)[0]
    listed = [part.strip() for part in releases.split(",")] if releases else RELEASES
    try:
        sorted(listed, key=Version)
    except InvalidVersion as error:
        raise InputError(f"--releases: {error}") from None

    def ask(release: str) -> Health:
        try:
            python = interpreter_for(release, tell, xla=backend.startswith("xla"))
            with plan.open_pool(replace(options.workers, python=(python,))) as pool:
                health, verdict = health_of(pool, subject.case, backend, subject.symptom)
        except InputError as error:  # no such release for this Python, or for torch_xla
            show.say(f"torch {release}: {Health.UNKNOWN.value} ({error})")
            return Health.UNKNOWN
        why = f" ({verdict.detail})" if health is Health.UNKNOWN else ""
        show.say(f"torch {release}: {verdict.label} {health.value}{why}")
        return health

    seen_in = subject.release if backend == subject.backends[0] else ""
    conclusions = Bisection(listed, ask, seen_in).conclusions()
    if not conclusions:
        raise UnavailableError(f"none of these releases shows {name} on {backend}")
    show.say("\n".join(conclusions))
    return 0
