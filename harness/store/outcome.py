"""Whether a run passes. It does only if all that was asked for was executed and compared.

The command, pytest and `assert_same` all ask here.
"""

from collections.abc import Iterator, Sequence

from harness.protocol.verdict import (
    EAGER_FAILED,
    EAGER_RAISES,
    SELF_SKIPPED,
    Kind,
    Severity,
    Status,
    Verdict,
)
from harness.protocol.warm_up import WARM_UPS
from harness.store.options import Options
from harness.store.run import Run

_TELLING = 8  # with fewer cases than this, a drop may be chance
_MOST_NAMED, _MOST_OPS = 10, 200


def exit_status(run: Run) -> int:
    if run.ending and run.ending.interrupted:
        return 130
    return 3 if obstacles(run) else int(has_failed(run))


def obstacles(run: Run) -> list[str]:
    """Why the run could not test what it was asked to."""
    if not run.is_finished:
        return ["the run did not finish", *_faults(run)]
    found = [*_of_backends(run), *_faults(run), *_of_case_files(run)]
    if run.header.options.selection.shards == 1:  # a shard holds only a part, so `merge` tells
        found += [*_of_ops(run), *_of_the_patch(run)]
    return [*found, *_shortfalls(run)]


def is_required(options: Options, backend: str) -> bool:
    """Those that were named, or of the default ones, the compiler that the others lead up to."""
    usual = "aot_eager" if options.workers.op_files else "inductor"
    return backend in (options.backends or [usual])


def untested(row: Verdict) -> str:
    """Why a user's case has given this row nothing to compare with, if so."""
    return row.reason if row.reason.startswith((EAGER_FAILED, EAGER_RAISES)) else ""


def has_failed(run: Run) -> bool:
    return any(map(run.fails, run.listed_findings()))


def _of_backends(run: Run) -> Iterator[str]:
    options, executed = run.header.options, run.executed
    is_spare = options.selection.shards > 1 and not run.entries  # more shards than cases
    required = [name for name in run.backends if is_required(options, name)]
    for name in required:
        if missing := run.backends[name].missing:
            yield f"{name} is unavailable: {missing}"
        elif name not in executed and not is_spare:
            reasons = [row.reason for row in run.verdicts.values() if row.backend == name]
            is_excused = bool(reasons) and all(why.startswith(SELF_SKIPPED) for why in reasons)
            if options.backends or not (is_excused and executed):
                yield ": ".join([f"{name} executed no case", *reasons[:1]])
    if not (executed or required or is_spare):
        yield "no backend executed a case"
    for name, found in run.backends.items():
        is_finding = any(run.assignments.get((case.id, name)) for case in WARM_UPS)
        if found.warm_up_error and not (is_finding or has_failed(run)):
            yield f"{name} fails on its warm-up program: {found.warm_up_error}"


def _faults(run: Run) -> Iterator[str]:
    if failed := run.rows_by_backend(Status.HARNESS_ERROR).total():
        first = next(row for row in run.verdicts.values() if row.status == Status.HARNESS_ERROR)
        yield (
            f"stridediff or this machine failed on {failed} of the rows (status harness-error), "
            f"as on {first.case} with {first.label}: {first.reason}"
        )
    yield from (f"stridediff itself failed in triage: {fault}" for fault in run.faults[:3])


def _of_case_files(run: Run) -> Iterator[str]:
    usable = [name for name, found in run.backends.items() if not found.missing]
    found = []
    for case_id, name in run.required.cases.items() if usable else ():
        rows = [row for backend in usable if (row := run.verdicts.get((case_id, backend)))]
        is_data = bool(rows) and not run.entries[case_id].case.has_user_code
        if why := _why_untested(rows, is_data=is_data):
            found.append(f"{name}: {why}")
    yield from found[:_MOST_NAMED]
    if more := found[_MOST_NAMED:]:
        yield f"{len(more)} more case files were not tested either"


def _why_untested(rows: Sequence[Verdict], *, is_data: bool) -> str:
    """One backend is enough, since a path may have nothing to do with a case."""
    if not rows:
        return "the time was used up before it ran"
    if failed := [row for row in rows if row.reason.startswith(EAGER_FAILED)]:
        return failed[0].reason
    executed = [row for row in rows if row.executed]
    if not executed:
        left = [r for r in rows if r.status == Status.SKIPPED]
        left = [r for r in left if not r.reason.startswith(SELF_SKIPPED)]
        reasons = (*map(untested, left), *(f"{r.label} skips it: {r.reason}" for r in left))
        return next(filter(None, reasons), "")
    if is_data and not any(row.has_compared for row in executed):
        return "nothing was tested, since eager raises; only a Python case file can be meant to"
    if all(row.lacks_gradient and row.severity in (None, Severity.DRIFT) for row in executed):
        return f"no gradient was compared: {executed[0].lacks_gradient}"
    return ""


def _of_ops(run: Run) -> Iterator[str]:
    tested, ops = {op.removesuffix("(out=)") for op in run.tested_ops}, run.required.ops
    if left := [name for name, labels in ops.items() if tested.isdisjoint(labels)]:
        names = ", ".join(left[:_MOST_OPS]) + (", and others" if left[_MOST_OPS:] else "")
        yield (
            f"no executed case has {len(left)} of the {len(ops)} ops that were asked for, "
            f"so run more cases, or these ops alone: {names}"
        )


def _of_the_patch(run: Run) -> Iterator[str]:
    """Once it has shown a fault, the functions that were not reached no longer matter."""
    if run.changes is None:
        return
    if has_failed(run) and (run.reached or any(map(_has_died, run.diverged_rows))):
        return
    if not run.changes.functions:
        yield "the patch changes no function, so no case is known to have reached it"
    for name in (name for name in run.changes.functions if name not in run.reached):
        if name in run.changes.unpatched:
            yield f"torch/{name} lacks the patch, and no case reached one from --import"
        else:
            yield f"no case reached torch/{name}"


def _has_died(row: Verdict) -> bool:
    """Then its worker could not tell what it reached."""
    return any(diff.kind in (Kind.CRASH, Kind.TIMEOUT) for diff in row.diffs)


def _shortfalls(run: Run) -> Iterator[str]:
    """Backends that executed far fewer cases than the baseline did with as many tries or as much time."""
    before, rows, executed = run.baseline, run.rows_by_backend(), run.executed
    if before is None:
        return
    for name, found in run.backends.items():
        then = before.executed.get(name, 0)
        due = then if found.missing else then * rows[name] / max(before.rows.get(name, 0), 1)
        timed = then * run.effort / before.effort if before.effort else 0
        # Throughput varies with the machine and the draw, so it gets more slack.
        if max(due, timed) >= _TELLING and executed[name] < max(due / 2, timed / 4):
            yield (
                f"{name} executed {executed[name]} cases, "
                f"where the baseline suggests {max(due, timed):.0f}"
            )
