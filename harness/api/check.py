"""A caller's function as a case, run by the same workers as any other."""

import contextlib
import itertools
import numbers
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.as_case import Given, as_case
from harness.api.forking import ForkedServer, require_forkable
from harness.api.reduction import explain, rerun
from harness.api.workers import warm_pool
from harness.campaign import plan
from harness.campaign.scheduler import Scheduler
from harness.errors import InputError
from harness.generate.variants import layout_variants
from harness.protocol.names import parse_backends
from harness.protocol.requests import RunEager
from harness.protocol.verdict import Severity, Status, Verdict
from harness.report import tables
from harness.report.failure import failure_text
from harness.report.folder import write_reports
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from harness.store.finding import Finding
from harness.store.folder import new_run, require_unused
from harness.store.known import known_for
from harness.store.options import CaseOptions, FindingOptions, Options, WorkerOptions
from harness.store.outcome import obstacles
from harness.store.records import Ending, Entry, Record, Required
from harness.store.run import Run
from harness.worker.oracle.calls.captured import HELD

if TYPE_CHECKING:
    import pandas as pd

Backend = str | Callable[..., Any]
File = str | os.PathLike[str]
_MOST_SHOWN = 3


def check(
    fn: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    backends: Backend | Sequence[Backend] = "inductor",
    layouts: int = 0,
    backward: bool = False,
    compile_options: Mapping[str, Any] | None = None,
    seed: int = 0,
    timeout: float = 600,
    later_calls: Sequence[Sequence[Any]] = (),
    reduce: bool = True,
    known: bool | File = False,
    out: File | None = None,
) -> "pd.DataFrame":
    """Run `fn(*args, **kwargs)` in eager and on each backend, and return the table of results.

    `layouts` also tries the tensor arguments in that many other layouts. It all happens in worker
    processes, so the arguments, `fn` and torch's state stay as they are.
    """
    given = Given(fn, (args, *later_calls), kwargs, backward, compile_options)
    run = _run(given, _options(backends, layouts, seed, timeout, reduce, known), out)
    found = [_findings(run, row) for row in tables.ordered_verdicts(run)]
    return tables.results(run).assign(
        known=[_are_known(some) for some in found],
        script=[some[0].script if some else "" for some in found],
    )


def assert_same(
    fn: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    backends: Backend | Sequence[Backend] = "inductor",
    layouts: int = 0,
    backward: bool = False,
    compile_options: Mapping[str, Any] | None = None,
    seed: int = 0,
    timeout: float = 600,
    fail_on_drift: bool = False,
    later_calls: Sequence[Sequence[Any]] = (),
    reduce: bool = True,
    known: bool | File = False,
    out: File | None = None,
) -> None:
    """As `check`, but raise AssertionError if a backend is wrong or broken, or was not tested."""
    __tracebackhide__ = True
    given = Given(fn, (args, *later_calls), kwargs, backward, compile_options)
    options = _options(backends, layouts, seed, timeout, reduce, known)
    run = _run(given, options.but(fail_on_drift=fail_on_drift), out)
    rows = tables.ordered_verdicts(run)
    if failed := [row for row in _failing(run) if not _are_known(_findings(run, row))]:
        shown = [failure_text(run.entries[v.case_id].case, v) for v in failed[:_MOST_SHOWN]]
        scripts = (f.script for v in failed for f in _findings(run, v) if f.script)
        shown += [f"reduced to:\n{script}" for script in dict.fromkeys(scripts)][:_MOST_SHOWN]
        raise AssertionError("\n".join([f"{len(failed)} of {len(rows)} rows diverged", *shown]))
    if missing := obstacles(run):
        raise AssertionError(f"could not test: {'; '.join(missing)}")


def _failing(run: Run) -> list[Verdict]:
    """A flaky row without a finding is a timeout that did not repeat."""
    rows = (
        row
        for row in tables.ordered_verdicts(run)
        if row.status == Status.DIVERGED or _findings(run, row)
    )
    return [
        v for v in rows if run.header.options.findings.fail_on_drift or v.severity != Severity.DRIFT
    ]


def _findings(run: Run, row: Verdict) -> list[Finding]:
    """The new ones first."""
    names = run.assignments.get((row.case_id, row.backend), ())
    return sorted((run.findings[name] for name in names), key=lambda f: f.state != "new")


def _are_known(findings: Sequence[Finding]) -> bool:
    return bool(findings) and findings[0].state == "known"


def _options(
    backends: Backend | Sequence[Backend],
    layouts: int,
    seed: int,
    timeout: float,
    reduce: bool,
    known: bool | File,
) -> Options:
    if not (isinstance(backends, Iterable) or callable(backends)):
        raise InputError(
            f"`backends` must be a name, a callable or a list of them, not {backends!r}"
        )
    if not (isinstance(timeout, numbers.Real) and timeout > 0):
        raise InputError(f"`timeout` must be a positive number of seconds, not {timeout!r}")
    if not (isinstance(layouts, numbers.Integral) and layouts >= 0):
        raise InputError(f"`layouts` must be 0 or a positive whole number, not {layouts!r}")
    if not isinstance(seed, numbers.Integral):
        raise InputError(f"`seed` must be a whole number, not {seed!r}")
    if not isinstance(known, bool | str | os.PathLike | None):
        raise InputError(f"`known` must be True, False or a path, not {known!r}")
    listed = [backends] if isinstance(backends, str) or callable(backends) else backends
    names = parse_backends(",".join(map(_name_of, listed)))
    file = None if known is True else os.fspath(known or "")
    if file:
        known_for(file)  # a bad one is an error even if nothing fails
    return Options(
        names,
        CaseOptions(("captured",), seed, layouts=layouts),
        workers=WorkerOptions(timeout=timeout, batch=False),
        findings=FindingOptions(file, triage=reduce),
    )


def _name_of(backend: Backend) -> str:
    if isinstance(backend, str):
        return backend
    if not callable(backend):
        raise InputError(f"`backends` must hold names or callables, not {backend!r}")
    name = f"{getattr(backend, '__module__', '')}:{getattr(backend, '__qualname__', '<object>')}"
    if "<" in name or name.startswith("__main__:"):
        raise InputError(
            f"the backend {name} must be importable by the workers: define it at the top of a module"
        )
    return name


def _run(given: Given, options: Options, out: File | None) -> Run:
    run = new_run(options)
    if out:
        require_unused(Path(out))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stridediff-")))
        stack.callback(HELD.clear)
        case = as_case(given, folder)
        if HELD:
            require_forkable(case.name, next(iter(HELD.values())), options.backends)
        pool = stack.enter_context(Pool(start=ForkedServer)) if HELD else warm_pool()
        pool.limits = Limits(options.workers.timeout, float("inf"))
        for availability in plan.open_backends(pool, options.backends):
            run.apply(Record(backend=availability))
        usable = next((name for name, found in run.backends.items() if not found.missing), "eager")
        eager = pool.ask(RunEager(case, usable), "warm")
        if eager.error:
            raise InputError(f"{case.name}: eager raises {eager.error}")
        seed, layouts = options.selection.seed, options.selection.layouts
        variants = layout_variants(replace(case, inputs=eager.inputs), seed, layouts)
        tasks = itertools.product(map(Entry, (case, *variants)), options.backends)
        run.apply(Record(required=Required({case.id: case.name})))
        intermittent = Scheduler(pool, run, run.apply).run_on_warm_workers(tasks)
        failing = [row for row in _failing(run) if row not in intermittent]
        if intermittent:
            rerun(pool, run, intermittent)
        _tell_fallbacks(run, case.name)
        if out or (failing and (options.findings.triage or options.findings.known != "")):
            graphs = explain(pool, run, failing, Path(out or folder / "run"))
            if out:
                write_reports(graphs, Path(out))
    run.apply(Record(ending=Ending(0, 0)))
    return run


def _tell_fallbacks(run: Run, name: str) -> None:
    lines: dict[str, None] = {}
    for row in tables.ordered_verdicts(run):
        lines |= dict.fromkeys(f"{name} fell back to eager at {place}" for place in row.fallbacks)
        if re.search("(in|to) eager", row.reason):
            lines[f"{name} was skipped on {row.label}: {row.reason}"] = None
    for line in lines:
        print(f"stridediff: {line}", file=sys.stderr)
