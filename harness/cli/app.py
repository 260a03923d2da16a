"""The `stridediff` command line: its arguments, and how it ends."""

import enum
import math
import secrets
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import harness
from harness.model.errors import InputError, StridediffError

if TYPE_CHECKING:
    from harness.model.records import Options

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class FailOn(str, enum.Enum):
    DRIFT = "drift"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a positive number")
    return value


def _seconds(text: str) -> Any:
    return typer.Option(metavar="SECONDS", callback=_positive, help=text)


Backends = Annotated[
    list[str] | None,
    typer.Option("--backend", "-b", metavar="NAMES", help="Comma-separated backends."),
]
Python = Annotated[
    str | None, typer.Option(metavar="EXE", help="Execute the cases in another interpreter.")
]
Timeout = Annotated[float, _seconds("The limit for one case on one backend.")]
Memory = Annotated[
    float, typer.Option(metavar="GB", callback=_positive, help="The limit for one case.")
]
Drift = Annotated[FailOn | None, typer.Option(help="Let drift fail too.")]
Ops = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Only generated cases with one of these ops.")
]
Dtypes = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="Only those with an input of one of these types."),
]
Traits = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Only those with one of these layouts.")
]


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


def _options(backend: list[str] | None = None, **fields: Any) -> "Options":
    from harness.generate import aim
    from harness.model.names import parse_backends
    from harness.model.records import Options
    from harness.runner.pool import default_jobs

    parsers = {"ops": aim.parse_ops, "dtypes": aim.parse_dtypes, "traits": aim.parse_traits}
    fields |= {name: parse(fields.get(name)) for name, parse in parsers.items()}
    fields["jobs"] = fields.get("jobs") or default_jobs()
    return Options(parse_backends(",".join(backend)) if backend else (), **fields)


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
        float | None, _seconds("Generate until this time is used, triage included.")
    ] = None,
    layouts: Annotated[
        int, typer.Option(metavar="N", min=0, help="Also lay out each file's inputs N other ways.")
    ] = 0,
    ops: Ops = None,
    dtypes: Dtypes = None,
    traits: Traits = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Workers; one per core by default.")
    ] = None,
    timeout: Timeout = 120,
    memory: Memory = 8,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder; a new one in reports/ by default."),
    ] = None,
    python: Python = None,
    known: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Known findings, in place of the shipped ones."),
    ] = None,
    no_known: Annotated[bool, typer.Option("--no-known", help="Apply no known findings.")] = False,
    no_triage: Annotated[
        bool, typer.Option("--no-triage", help="No shrinking or locating.")
    ] = False,
    no_batch: Annotated[
        bool, typer.Option("--no-batch", help="Build each case's kernels on their own.")
    ] = False,
    triage_budget: Annotated[
        float | None, _seconds("The time for shrinking; by default 3 times the run's, or 300.")
    ] = None,
    fail_on: Drift = None,
) -> None:
    """Run cases through the backends. With no PATH, --cases or --budget: the corpus and a few more."""
    from harness.cli import commands

    if known and no_known:
        raise InputError("--known and --no-known exclude each other")
    options = _options(
        backend,
        paths=tuple(paths or ()),
        seed=seed if seed is not None else secrets.randbelow(10**9) if budget else 0,
        cases=cases,
        budget=budget,
        layouts=layouts,
        ops=ops,
        dtypes=dtypes,
        traits=traits,
        jobs=jobs,
        timeout=timeout,
        memory=memory,
        python=python,
        known="" if no_known else str(known) if known else None,
        triage=not no_triage,
        batch=not no_batch,
        triage_budget=triage_budget,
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
) -> None:
    """Write the cases that `run` would run, as Python case files."""
    from harness.cli import commands

    commands.generate(_options(seed=seed, cases=cases, ops=ops, dtypes=dtypes, traits=traits), out)


@app.command()
def repro(
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A finding, a case, or a case file.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="The run; reports/latest by default."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    index: Annotated[
        int | None, typer.Option(metavar="I", min=0, help="Generated case I of the seed.")
    ] = None,
    backend: Backends = None,
    python: Python = None,
    timeout: Timeout = 120,
    memory: Memory = 8,
    fail_on: Drift = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Run in the foreground, under the debugger.")
    ] = False,
    keep_artifacts: Annotated[
        bool, typer.Option("--keep-artifacts", help="Keep the generated kernels or HLO.")
    ] = False,
) -> None:
    """Run one case or finding again, and show eager beside the backend."""
    from harness.cli import commands

    options = _options(
        backend,
        seed=seed,
        python=python,
        timeout=timeout,
        memory=memory,
        fail_on_drift=bool(fail_on),
    )
    raise typer.Exit(
        commands.repro(name, folder, index, options, pdb=pdb, keep_artifacts=keep_artifacts)
    )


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
def backends(backend: Backends = None, python: Python = None) -> None:
    """Show what can run here, and how to get the rest."""
    from harness.cli import commands

    commands.backends(_options(backend, python=python))


@app.command()
def conformance(
    backend: Annotated[
        list[str],
        typer.Option("--backend", "-b", metavar="NAMES", help="Comma-separated backends."),
    ],
    python: Python = None,
) -> None:
    """Check that a backend is wired up so that its verdicts can be trusted."""
    from harness.cli import commands

    raise typer.Exit(commands.conformance(_options(backend, python=python)))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # CI servers cancel a job with it
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="stridediff")
    except StridediffError as error:
        print(f"stridediff: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
