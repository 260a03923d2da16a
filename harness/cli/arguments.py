"""The options that several commands share, and their translation into `Options`."""

import enum
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.store.options import Options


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
NoTriage = Annotated[bool, typer.Option("--no-triage", help="No reducing or locating.")]
Trusting = Annotated[
    bool, typer.Option("--trust", help="Execute code from a run folder that was made elsewhere.")
]
Timeout = Annotated[float, seconds("The limit for one case on one backend.")]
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
    str | None,
    typer.Option(
        metavar="NAMES", help="Only those with one of these layouts, and all of these features."
    ),
]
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
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES", help="The ops, dtypes, traits and constructs that cases keep to."
    ),
]
Without = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="Those that no generated case holds.")
]
_PATCH_SECONDS = 300.0


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def parse_shard(text: str | None) -> dict[str, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", (text or "1/1").strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard {text}: expected I/N, with I from 1 to N")
    return {"shard": int(found[1]), "shards": int(found[2])}


def options_from(
    backend: list[str] | None = None,
    python: list[str] | None = None,
    torch: list[str] | None = None,
    **fields: Any,
) -> "Options":
    from harness.campaign.generation import scope_of
    from harness.campaign.patches import read_patch
    from harness.generate.filter import op_names, parse_dtypes, parse_ops, parse_traits
    from harness.protocol.names import parse_backends
    from harness.runner.pool import default_jobs
    from harness.store.case_files import read_case
    from harness.store.options import Options

    parsers: dict[str, Callable[[str | None], tuple[str, ...]]] = {
        "ops": parse_ops,
        "dtypes": parse_dtypes,
        "traits": parse_traits,
    }
    for name in ("imports", "only", "without"):
        fields[name] = _names(name, fields.get(name) or ())
    fields["op_files"] = tuple(dict.fromkeys(map(os.path.abspath, fields.get("op_files") or ())))
    for path in fields["op_files"]:
        read_case(Path(path))
        parsers["ops"] = op_names
    fields |= {name: parse(fields.get(name)) for name, parse in parsers.items()}
    fields["jobs"] = fields.get("jobs") or default_jobs()
    backends = parse_backends(",".join(backend)) if backend else ()
    if torch and fields.get("scheduler"):
        raise InputError(
            "--torch builds an environment on this machine; with --scheduler, use --python"
        )
    if fields.get("changed"):
        patch = read_patch(fields["changed"])
        backends = backends or patch.backends
        fields["budget"] = fields["budget"] or (_PATCH_SECONDS if fields["cases"] is None else None)
    options = Options(backends, python=_interpreters(backends, python or [], torch or []), **fields)
    if not options.op_files:
        scope_of(options)  # raises for an unknown name
    return options


def _names(field: str, texts: Sequence[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name for text in texts for name in text.replace(",", " ").split()))
    if texts and not names:
        raise InputError(f"--{field.replace('imports', 'import')}: the list of names is empty")
    for name in names if field == "imports" else ():
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise InputError(f"--import {name}: expected the name of a module, such as my_patch")
    return names


def _interpreters(
    backends: Sequence[str], pythons: list[str], releases: list[str]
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
