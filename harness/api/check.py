"""A caller's function as a case, run by the same workers as any other."""

import atexit
import contextlib
import functools
import hashlib
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from harness.api.capture import dumps
from harness.api.forking import ForkedServer
from harness.campaign import plan
from harness.errors import InputError
from harness.ir.case import FileCase
from harness.oracle.captured import HELD
from harness.protocol.messages import Job
from harness.protocol.names import parse_backends
from harness.protocol.verdict import Severity, Status, Verdict
from harness.report import tables
from harness.report.failure import failure_text
from harness.runner.pool import Pool, default_jobs
from harness.runner.supervise import Limits
from harness.store.finding import Assignment
from harness.store.folder import new_run
from harness.store.options import Options
from harness.store.records import Entry, Record
from harness.store.run import Run

if TYPE_CHECKING:
    import pandas as pd

Backend = str | Callable[..., Any]
_MOST_SHOWN = 3
_SOURCE = """\
# {digest}
from pathlib import Path

import torch

from harness.oracle import captured

fn = {wrap}(captured.load(Path(__file__).with_name("fn.pickle")))
make_inputs = lambda: captured.load(Path(__file__).with_name("inputs.pickle"))
COMPILE = captured.load(Path(__file__).with_name("options.pickle"))
BACKWARD = {backward}
CONTEXT = {context}
"""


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
) -> "pd.DataFrame":
    """Run `fn(*args, **kwargs)` in eager and on each backend, and return the table of results.

    `layouts` also tries the tensor arguments in that many other layouts. It all happens in worker
    processes, so the arguments, `fn` and torch's state stay as they are.
    """
    options = _options(backends, layouts, seed, timeout)
    return tables.results(_run(fn, args, kwargs, options, backward, compile_options))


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
) -> None:
    """As `check`, but raise AssertionError if a backend is wrong or broken, or executed nothing."""
    __tracebackhide__ = True
    run = _run(
        fn, args, kwargs, _options(backends, layouts, seed, timeout), backward, compile_options
    )
    rows = tables.ordered_verdicts(run)
    failed = [
        v
        for v in rows
        if v.status == Status.DIVERGED and (fail_on_drift or v.severity != Severity.DRIFT)
    ]
    if failed:
        shown = [failure_text(run.entries[v.case_id].case, v) for v in failed[:_MOST_SHOWN]]
        raise AssertionError("\n".join([f"{len(failed)} of {len(rows)} rows diverged", *shown]))
    if obstacles := run.obstacles():
        reasons = dict.fromkeys(verdict.reason for verdict in rows if verdict.reason)
        raise AssertionError(f"could not test: {'; '.join([*obstacles, *reasons])}")


def _options(
    backends: Backend | Sequence[Backend], layouts: int, seed: int, timeout: float
) -> Options:
    listed = [backends] if isinstance(backends, str) or callable(backends) else backends
    names = parse_backends(",".join(map(_name_of, listed)))
    return Options(names, paths=("captured",), layouts=layouts, seed=seed, timeout=timeout)


def _name_of(backend: Backend) -> str:
    if isinstance(backend, str):
        return backend
    name = f"{getattr(backend, '__module__', '')}:{getattr(backend, '__qualname__', '<object>')}"
    if "<" in name or name.startswith("__main__:"):
        raise InputError(
            f"the backend {name} must be importable by the workers: define it at the top of a module"
        )
    return name


@functools.cache
def _pool() -> Pool:
    """Kept warm from call to call."""
    pool = Pool(min(default_jobs(), 4))
    atexit.register(pool.close)
    return pool


def _run(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None,
    options: Options,
    backward: bool,
    compile_options: Mapping[str, Any] | None,
) -> Run:
    run = new_run(options)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="stridediff-"))
        stack.callback(HELD.clear)
        case = _as_case(Path(folder), fn, args, kwargs, backward, compile_options)
        pool = stack.enter_context(Pool(start=ForkedServer)) if HELD else _pool()
        pool.limits = Limits(options.timeout, float("inf"))
        for availability in plan.open_backends(pool, options.backends):
            run.apply(Record(backend=availability))
        usable = next((name for name, found in run.backends.items() if not found.missing), "eager")
        # Both sides raising is a match, but here it is far more likely to be a mistake in the call.
        tried = pool.execute(Job(case, usable, needs_result=True, stop_after="reference"))
        if tried.reference_raised:
            raise InputError(f"{case.name}: {tried.reason}")
        entries = (
            plan.file_entries(pool, [case], options, usable) if options.layouts else [Entry(case)]
        )
        for entry in entries:
            run.apply(Record(entry=entry))
        jobs = [Job(entry.case, backend) for entry in entries for backend in options.backends]
        for verdict, repeats in pool.each(functools.partial(_confirmed, pool), jobs):
            run.apply(Record(verdict=verdict))
            if not repeats:
                run.apply(Record(assignment=Assignment(verdict.case_id, verdict.backend)))
    return run


def _confirmed(pool: Pool, job: Job) -> tuple[Verdict, bool]:
    verdict = pool.execute(job)
    return verdict, not verdict.diffs or bool(pool.execute(job).diffs)


def _as_case(
    folder: Path,
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None,
    backward: bool,
    compile_options: Mapping[str, Any] | None,
) -> FileCase:
    name = re.sub(r"\W", "", getattr(fn, "__name__", type(fn).__name__))
    if not callable(fn):
        raise InputError(f"the first argument must be callable, but is a {type(fn).__name__}")
    digest = hashlib.sha256()
    parts = {
        "fn": fn,
        "inputs": (args, dict(kwargs)) if kwargs else args,
        "options": dict(compile_options or {}),
    }
    for part, value in parts.items():
        try:
            data = dumps(value, fn, HELD)
        except Exception as error:
            advice = "write it as a case file, which each worker builds for itself"
            raise InputError(
                f"{name}: its {part} cannot be sent to a worker ({error}); {advice}"
            ) from None
        digest.update(data)
        (folder / f"{part}.pickle").write_bytes(data)
    context = "torch.enable_grad" if backward or torch.is_grad_enabled() else "torch.no_grad"
    context = (
        "torch.inference_mode" if torch.is_inference_mode_enabled() and not backward else context
    )
    wrap = "captured.with_keywords" if kwargs else ""
    source = _SOURCE.format(
        digest=digest.hexdigest(), wrap=wrap, backward=bool(backward), context=context
    )
    source += f"torch.set_default_dtype({torch.get_default_dtype()})\n"
    return FileCase(name, source, str(folder / f"{name}.py"))
