"""The options that several commands share, in the groups that `Options` has."""

import enum
import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.errors import InputError
from harness.store.options import CaseOptions, FilterOptions, FindingOptions, Options, WorkerOptions

_PATCH_SECONDS = 300.0


class FailOn(str, enum.Enum):
    DRIFT = "drift"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a positive number")
    return value


def seconds(text: str) -> Any:
    return typer.Option(metavar="SECONDS", callback=_positive, help=text)


Backends = Annotated[
    list[str] | None,
    typer.Option("--backend", "-b", metavar="NAMES", help="Comma-separated backends."),
]
Python = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[BACKEND=]EXE", help="Execute the cases, or one backend's, in another interpreter."
    ),
]
Torch = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[BACKEND=]VERSION",
        help="The same, in an environment that uv builds for that release.",
    ),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Workers; one per core by default.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The run folder; a new one in reports/ by default."),
]
From = Annotated[
    Path | None, typer.Option("--from", metavar="DIR", help="The run; reports/latest by default.")
]
KnownFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Known findings, in place of the shipped ones.")
]
Trusting = Annotated[
    bool, typer.Option("--trust", help="Execute code from a run folder that was made elsewhere.")
]
Timeout = Annotated[float, seconds("The limit for one case on one backend.")]
Memory = Annotated[
    float, typer.Option(metavar="GB", callback=_positive, help="The limit for one case.")
]
Drift = Annotated[FailOn | None, typer.Option(help="Let drift fail too.")]
Imports = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="Every worker and script imports it first."),
]
OpFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--op-file", metavar="FILE", help="Generate programs around the ops that it samples."
    ),
]


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _names_option(text: str) -> Any:
    return typer.Option(metavar="NAMES", help=text)


def case_options(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Case files or folders.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="0 by default; a new one with --budget.")
    ] = None,
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Run exactly N generated cases.")
    ] = None,
    layouts: Annotated[
        int, typer.Option(metavar="N", min=0, help="Also lay out each file's inputs N other ways.")
    ] = 0,
    changed: Annotated[
        str | None,
        typer.Option(metavar="DIFF", help="Aim at the functions of torch that this diff touches."),
    ] = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Run one part of N, for `merge`.", show_default=False)
    ] = "1/1",
) -> tuple[CaseOptions, bool]:
    """And whether a seed was given."""
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard {shard}: expected I/N, with I from 1 to N")
    options = CaseOptions(tuple(paths or ()), seed or 0, cases, layouts, changed)
    return replace(options, shard=int(found[1]), shards=int(found[2])), seed is not None


def filter_options(
    ops: Annotated[
        list[str] | None, _names_option("Only generated cases with one of these ops.")
    ] = None,
    dtypes: Annotated[
        list[str] | None, _names_option("Only those with an input of one of these types.")
    ] = None,
    traits: Annotated[
        list[str] | None,
        _names_option("Only those with one of these layouts, and all of these features."),
    ] = None,
    only: Annotated[
        list[str] | None,
        _names_option("The ops, dtypes, traits and constructs that cases keep to."),
    ] = None,
    without: Annotated[
        list[str] | None, _names_option("Those that no generated case holds.")
    ] = None,
) -> FilterOptions:
    given = {"ops": ops, "dtypes": dtypes, "traits": traits, "only": only, "without": without}
    return FilterOptions(**{option: _names(option, texts) for option, texts in given.items()})


def finding_options(
    known: KnownFile = None,
    no_known: Annotated[bool, typer.Option("--no-known", help="Apply no known findings.")] = False,
    no_triage: Annotated[
        bool, typer.Option("--no-triage", help="No reducing or locating.")
    ] = False,
    triage_budget: Annotated[
        float | None, seconds("The time for reducing; by default 3 times the run's, or 300.")
    ] = None,
    fail_on: Drift = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="EXE",
            help="The interpreter of a good build. What is wrong there in the same way does not fail the run.",
        ),
    ] = None,
) -> FindingOptions:
    from harness.runner.launch import find_interpreter

    if known and no_known:
        raise InputError("--known and --no-known exclude each other")
    file = "" if no_known else str(known) if known else None
    good = None if against is None else find_interpreter(against, "--against")
    return FindingOptions(file, not no_triage, triage_budget, fail_on is not None, good)


@dataclass(frozen=True, slots=True)
class Workers:
    """The interpreters can be settled only once the backends are known."""

    options: WorkerOptions
    python: Sequence[str]
    torch: Sequence[str]


def worker_options(
    jobs: Jobs = None,
    timeout: Timeout = 120,
    memory: Memory = 8,
    python: Python = None,
    torch: Torch = None,
    imports: Imports = None,
    op_files: OpFiles = None,
    no_batch: Annotated[
        bool, typer.Option("--no-batch", help="Build each case's kernels on their own.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> Workers:
    from harness.runner.pool import default_jobs
    from harness.store.case_files import read_case

    if torch and scheduler:
        raise InputError(
            "--torch builds an environment on this machine; with --scheduler, use --python"
        )
    modules, files = (
        _names("import", imports),
        tuple(dict.fromkeys(map(os.path.abspath, op_files or ()))),
    )
    for name in modules:
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise InputError(f"--import {name}: expected the name of a module, such as my_patch")
    for path in files:
        read_case(Path(path))
    options = WorkerOptions(
        jobs or default_jobs(), timeout, memory, (), scheduler, not no_batch, modules, files
    )
    return Workers(options, python or (), torch or ())


def one_worker(
    timeout: Timeout = 120,
    memory: Memory = 8,
    python: Python = None,
    torch: Torch = None,
    imports: Imports = None,
    op_files: OpFiles = None,
) -> Workers:
    """For a command that runs a few cases here."""
    return worker_options(None, timeout, memory, python, torch, imports, op_files)


def options_from(backend: Sequence[str] | None, workers: Workers, **others: Any) -> Options:
    """`others` are the remaining fields of `Options`."""
    from harness.campaign.diffs import read_patch
    from harness.campaign.generation import filter_of
    from harness.campaign.patches import backends_for
    from harness.protocol.names import parse_backends

    options = Options(parse_backends(",".join(backend)) if backend else (), **others)
    if options.selection.changed:
        patch = read_patch(options.selection.changed)
        options = replace(options, backends=options.backends or backends_for(patch))
        if options.selection.cases is None:
            options = replace(options, budget=options.budget or _PATCH_SECONDS)
    if not workers.options.op_files:  # whose ops only a worker knows
        filter_of(options.filter)  # raises for an unknown name
    python = _interpreters(options.backends, workers.python, workers.torch)
    return replace(options, workers=replace(workers.options, python=python))


def _names(option: str, texts: Sequence[str] | None) -> tuple[str, ...]:
    names = (name for text in texts or () for name in text.replace(",", " ").split())
    distinct = tuple(dict.fromkeys(names))
    if texts and not distinct:
        raise InputError(f"--{option}: the list of names is empty")
    return distinct


def _interpreters(
    backends: Sequence[str], pythons: Sequence[str], releases: Sequence[str]
) -> tuple[str, ...]:
    from harness.protocol.names import BackendName, parse_backends, stages_through
    from harness.runner.launch import split_choice
    from harness.runner.releases import interpreter_for

    def paths(names: Sequence[str]) -> set[str]:
        return {BackendName.parse(name).path for name in names}

    in_use = {stage for name in backends for stage in stages_through(name)} | paths(backends)
    asked: dict[str, tuple[str, bool]] = {}
    for text, is_release in (*((t, False) for t in pythons), *((t, True) for t in releases)):
        names, value = split_choice(text)
        for name in parse_backends(names) if names else ("",):
            if name in asked:
                raise InputError(f"{name or 'the run'} is given more than one interpreter")
            if name and backends and name not in in_use:
                raise InputError(f"{text}: {name} is not among the backends of this run")
            asked[name] = value, is_release
    chosen = {}
    for name, (value, is_release) in asked.items():
        served = [name] if name else [b for b in backends if {b, *paths([b])}.isdisjoint(asked)]
        xla = any(path.startswith("xla") for path in paths(served))
        chosen[name] = interpreter_for(value, tell, xla=xla) if is_release else value
    if "eager" in backends and chosen.keys() - {""}:  # as a second opinion, it would follow another
        chosen.setdefault("eager", chosen.get("", sys.executable))
    # Case files are first loaded by the default one.
    if backends and chosen.keys() >= set(backends):
        chosen.setdefault("", chosen[backends[0]])
    return tuple(f"{name}={python}" if name else python for name, python in chosen.items())
