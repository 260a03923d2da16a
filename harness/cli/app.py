"""The `stridediff` command line: its commands and their arguments."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.arguments import (
    Backends,
    Drift,
    From,
    Imports,
    Jobs,
    KnownFile,
    Out,
    Python,
    Timeout,
    Torch,
    Trusting,
    Workers,
    case_options,
    filter_options,
    finding_options,
    one_worker,
    options_from,
    seconds,
    worker_options,
)
from harness.cli.ending import run_to_its_end
from harness.cli.groups import with_groups
from harness.errors import InputError
from harness.store.options import CaseOptions, FilterOptions, FindingOptions

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"stridediff {harness.__version__}")
        raise typer.Exit


@app.callback()
def _stridediff(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Differential testing of PyTorch's compilers on oddly laid-out tensors."""


@app.command()
@with_groups(
    selection=case_options, filter=filter_options, workers=worker_options, findings=finding_options
)
def run(
    *,
    backend: Backends = None,
    selection: tuple[CaseOptions, bool],
    budget: Annotated[
        float | None, seconds("Generate until this time is used, triage included.")
    ] = None,
    filter: FilterOptions,
    workers: Workers,
    findings: FindingOptions,
    out: Out = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="DIR", help="An earlier run, to replay and compare with.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --out.")] = False,
    trust: Trusting = False,
) -> None:
    """Run cases through the backends. With no PATH, --cases or --budget: the corpus and a few more."""
    from harness.cli import commands

    cases, has_seed = selection
    if budget and not has_seed:
        cases = replace(cases, seed=secrets.randbelow(10**9))
    groups = {"selection": cases, "filter": filter, "findings": findings}
    options = options_from(
        backend, workers, **groups, budget=budget, baseline=baseline, trust=trust
    )
    raise typer.Exit(commands.run(options, out, resume=resume, has_seed=has_seed))


@app.command()
def probe(
    helpers: Annotated[
        list[str] | None,
        typer.Argument(metavar="[HELPER]...", help="Shipped names, or module:function."),
    ] = None,
    keeps: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Which of shape, strides, offset and values it keeps."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    cases: Annotated[int, typer.Option(metavar="N", min=1, help="How many layouts.")] = 300,
    jobs: Jobs = None,
    out: Out = None,
    python: Python = None,
    torch: Torch = None,
    known: KnownFile = None,
    fail_on: Drift = None,
) -> None:
    """Sweep generated layouts through functions that promise to rebuild a tensor."""
    from harness.cli import commands

    if keeps and not helpers:
        raise InputError("--keeps needs the helpers that it is about")
    promises = [word.strip() for word in keeps.split(",")] if keeps else []
    options = options_from(
        ["/".join(["helper", name, *promises]) for name in helpers or ()],
        worker_options(jobs, python=python, torch=torch),
        selection=CaseOptions(seed=seed, cases=cases, probe=True),
        findings=finding_options(known, fail_on=fail_on),
    )
    raise typer.Exit(commands.run(options, out))


@app.command()
@with_groups(filter=filter_options, workers=one_worker)
def generate(
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="As many as `run` by default.")
    ] = None,
    filter: FilterOptions,
    backend: Backends = None,
    workers: Workers,
) -> None:
    """Write the cases that `run` would run, as Python case files."""
    from harness.cli import commands

    selection = CaseOptions(seed=seed, cases=cases)
    commands.generate(options_from(backend, workers, selection=selection, filter=filter), out)


@app.command()
@with_groups(filter=filter_options, workers=one_worker)
def repro(
    *,
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A finding, a case, or a case file.")
    ] = None,
    folder: From = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    index: Annotated[
        int | None, typer.Option(metavar="I", min=0, help="Generated case I of the seed.")
    ] = None,
    backend: Backends = None,
    filter: FilterOptions,
    workers: Workers,
    trust: Trusting = False,
    fail_on: Drift = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Run in the foreground, under the debugger.")
    ] = False,
    keep_artifacts: Annotated[
        bool, typer.Option("--keep-artifacts", help="Keep the generated kernels or HLO.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Reduce it, and write its script there.")
    ] = None,
) -> None:
    """Run one case or finding again, and show eager beside the backend."""
    from harness.cli import repro as single

    options = options_from(
        backend,
        workers,
        selection=CaseOptions(seed=seed),
        filter=filter,
        findings=finding_options(fail_on=fail_on),
        trust=trust,
    )
    if out and (pdb or keep_artifacts):
        raise InputError("--out excludes --pdb and --keep-artifacts")
    if out:
        raise typer.Exit(single.reduce(name, folder, index, options, out))
    raise typer.Exit(
        single.repro(name, folder, index, options, pdb=pdb, keep_artifacts=keep_artifacts)
    )


@app.command()
def bisect(
    name: Annotated[
        str, typer.Argument(metavar="FINDING", help="A finding, a case, or a case file.")
    ],
    folder: From = None,
    backend: Backends = None,
    releases: Annotated[
        str | None,
        typer.Option(metavar="VERSIONS", help="Comma-separated; 2.5.1 to 2.16.0 by default."),
    ] = None,
    trust: Trusting = False,
    timeout: Timeout = 300,
) -> None:
    """Walk the torch releases, and name the first that has a bug and the first that has it fixed."""
    from harness.cli import repro as single

    options = options_from(backend, worker_options(timeout=timeout), trust=trust)
    raise typer.Exit(single.bisect(name, folder, options, releases))


@app.command()
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD")],
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write it as a run folder.")
    ] = None,
) -> None:
    """Tell what is new and what is fixed between two finished runs. It executes nothing."""
    from harness.cli import commands

    raise typer.Exit(commands.compare(old, new, out))


@app.command()
def history(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of runs.")] = Path(
        "reports"
    ),
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the tables there.")
    ] = None,
) -> None:
    """Show the trend, and when each finding was first and last seen."""
    from harness.cli import commands

    commands.history(folder, out)


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    jobs: Jobs = None,
    python: Python = None,
    no_triage: Annotated[
        bool, typer.Option("--no-triage", help="Join findings by their ids alone.")
    ] = False,
    trust: Trusting = False,
) -> None:
    """Join the shards of a run."""
    from harness.cli import commands

    here = options_from(
        None,
        worker_options(jobs, python=python),
        findings=FindingOptions(triage=not no_triage),
        trust=trust,
    )
    raise typer.Exit(commands.merge(folders, out, here))


@app.command()
def accept(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    known: Annotated[Path, typer.Option(metavar="FILE", help="It is created if need be.")],
) -> None:
    """Add a run's findings to a known-findings file."""
    from harness.cli import commands

    commands.accept(folder, known)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Rebuild a run's reports from its records."""
    from harness.cli import commands

    commands.report(folder)


@app.command()
def backends(
    backend: Backends = None, python: Python = None, torch: Torch = None, imports: Imports = None
) -> None:
    """Show what can run here, and how to get the rest."""
    from harness.cli import commands

    commands.backends(
        options_from(backend, worker_options(python=python, torch=torch, imports=imports))
    )


@app.command()
def conformance(
    backend: Annotated[
        list[str],
        typer.Option("--backend", "-b", metavar="NAMES", help="Comma-separated backends."),
    ],
    python: Python = None,
    torch: Torch = None,
    imports: Imports = None,
) -> None:
    """Check that a backend is wired up so that its verdicts can be trusted."""
    from harness.cli import commands

    raise typer.Exit(
        commands.conformance(
            options_from(backend, worker_options(python=python, torch=torch, imports=imports))
        )
    )


def main() -> None:
    run_to_its_end(lambda: app(prog_name="stridediff"))
