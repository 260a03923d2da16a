"""The `stridediff` command line: its commands and their arguments."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.arguments import (
    Backends,
    Drift,
    Dtypes,
    From,
    Imports,
    Jobs,
    KnownFile,
    Memory,
    NoTriage,
    Only,
    OpFiles,
    Ops,
    Out,
    Python,
    Timeout,
    Torch,
    Traits,
    Trusting,
    Without,
    options_from,
    parse_shard,
    seconds,
)
from harness.cli.ending import run_to_its_end
from harness.errors import InputError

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
def run(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Case files or folders.")
    ] = None,
    backend: Backends = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="0 by default; a new one with --budget.")
    ] = None,
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Run exactly N generated cases.")
    ] = None,
    budget: Annotated[
        float | None, seconds("Generate until this time is used, triage included.")
    ] = None,
    layouts: Annotated[
        int, typer.Option(metavar="N", min=0, help="Also lay out each file's inputs N other ways.")
    ] = 0,
    ops: Ops = None,
    dtypes: Dtypes = None,
    traits: Traits = None,
    imports: Imports = None,
    op_files: OpFiles = None,
    only: Only = None,
    without: Without = None,
    changed: Annotated[
        str | None,
        typer.Option(metavar="DIFF", help="Aim at the functions of torch that this diff touches."),
    ] = None,
    jobs: Jobs = None,
    timeout: Timeout = 120,
    memory: Memory = 8,
    out: Out = None,
    python: Python = None,
    torch: Torch = None,
    known: KnownFile = None,
    no_known: Annotated[bool, typer.Option("--no-known", help="Apply no known findings.")] = False,
    no_triage: NoTriage = False,
    no_batch: Annotated[
        bool, typer.Option("--no-batch", help="Build each case's kernels on their own.")
    ] = False,
    triage_budget: Annotated[
        float | None, seconds("The time for reducing; by default 3 times the run's, or 300.")
    ] = None,
    fail_on: Drift = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="DIR", help="An earlier run, to replay and compare with.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --out.")] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run one part of N, for `merge`.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    trust: Trusting = False,
) -> None:
    """Run cases through the backends. With no PATH, --cases or --budget: the corpus and a few more."""
    from harness.cli import commands

    if known and no_known:
        raise InputError("--known and --no-known exclude each other")
    options = options_from(
        backend,
        paths=tuple(paths or ()),
        seed=seed if seed is not None else secrets.randbelow(10**9) if budget else 0,
        cases=cases,
        budget=budget,
        layouts=layouts,
        ops=ops,
        dtypes=dtypes,
        traits=traits,
        imports=imports,
        op_files=op_files,
        only=only,
        without=without,
        changed=changed,
        jobs=jobs,
        timeout=timeout,
        memory=memory,
        python=python,
        torch=torch,
        baseline=baseline,
        scheduler=scheduler,
        trust=trust,
        **parse_shard(shard),
        known="" if no_known else str(known) if known else None,
        triage=not no_triage,
        batch=not no_batch,
        triage_budget=triage_budget,
        fail_on_drift=fail_on is not None,
    )
    raise typer.Exit(commands.run(options, out, resume=resume, has_seed=seed is not None))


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
        python,
        torch,
        probe=True,
        seed=seed,
        cases=cases,
        jobs=jobs,
        known=str(known) if known else None,
        fail_on_drift=fail_on is not None,
    )
    raise typer.Exit(commands.run(options, out))


@app.command()
def generate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="As many as `run` by default.")
    ] = None,
    ops: Ops = None,
    dtypes: Dtypes = None,
    traits: Traits = None,
    imports: Imports = None,
    op_files: OpFiles = None,
    only: Only = None,
    without: Without = None,
    backend: Backends = None,
    python: Python = None,
) -> None:
    """Write the cases that `run` would run, as Python case files."""
    from harness.cli import commands

    commands.generate(
        options_from(
            backend,
            python,
            seed=seed,
            cases=cases,
            ops=ops,
            dtypes=dtypes,
            traits=traits,
            imports=imports,
            op_files=op_files,
            only=only,
            without=without,
        ),
        out,
    )


@app.command()
def repro(
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A finding, a case, or a case file.")
    ] = None,
    folder: From = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    index: Annotated[
        int | None, typer.Option(metavar="I", min=0, help="Generated case I of the seed.")
    ] = None,
    backend: Backends = None,
    python: Python = None,
    torch: Torch = None,
    trust: Trusting = False,
    timeout: Timeout = 120,
    memory: Memory = 8,
    imports: Imports = None,
    op_files: OpFiles = None,
    only: Only = None,
    without: Without = None,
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
        seed=seed,
        python=python,
        torch=torch,
        trust=trust,
        timeout=timeout,
        memory=memory,
        fail_on_drift=bool(fail_on),
        imports=imports,
        op_files=op_files,
        only=only,
        without=without,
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

    options = options_from(backend, trust=trust, timeout=timeout)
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

    here = options_from(None, python, jobs=jobs, triage=not no_triage, trust=trust)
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

    commands.backends(options_from(backend, python, torch, imports=imports))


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

    raise typer.Exit(commands.conformance(options_from(backend, python, torch, imports=imports)))


def main() -> None:
    run_to_its_end(lambda: app(prog_name="stridediff"))
