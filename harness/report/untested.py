"""What a run has not tested, and why."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator

from harness.ops.op import base_label
from harness.ops.registry import catalogue
from harness.protocol.verdict import Status
from harness.store.finding import Finding
from harness.store.outcome import is_required
from harness.store.run import Run

_OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "div", "FloorDiv": "floor_divide",
    "Mod": "remainder", "Pow": "pow", "MatMult": "matmul", "USub": "neg", "Invert": "bitwise_not",
    "BitAnd": "bitwise_and", "BitOr": "bitwise_or", "BitXor": "bitwise_xor",
    "LShift": "bitwise_left_shift", "RShift": "bitwise_right_shift",
    "Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge",
    "Subscript": "getitem",
}  # fmt: skip
_MOST_IDS = 5


def untested_ops(run: Run, generated: Collection[str]) -> list[str]:
    """The catalogued ops that are not among `generated`, and that no executed case file names."""
    files = (
        entry.case
        for name, entry in run.entries.items()
        if entry.case.has_user_code
        if any((row := run.verdicts.get((name, of))) and row.executed for of in run.backends)
    )
    named = {
        _plain(word)
        for source in {case.as_written.code for case in files}
        for word in _words(source)
    }
    return [op for op in catalogue() if op not in generated and _plain(op) not in named]


def _plain(name: str) -> str:
    """The same for an op, its in-place form and its module, as for `layer_norm` and `LayerNorm`."""
    return base_label(name).rpartition(".")[2].replace("_", "").lower()


def _words(source: str) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Attribute | ast.alias):
                yield node.attr if isinstance(node, ast.Attribute) else node.name
            elif type(node).__name__ in _OPERATORS:
                yield _OPERATORS[type(node).__name__]


def why_not_replayed(run: Run, finding: Finding) -> str:
    """Of one that the baseline had."""
    names = finding.seen_on or (finding.stage,)
    present = [run.backends[name] for name in names if name in run.backends]
    if not present:
        return f"{' and '.join(names)} {'was' if len(names) == 1 else 'were'} not in this run"
    if all(found.missing for found in present):
        return f"{present[0].backend} is unavailable"
    for name in names if finding.case else ():
        assert finding.case is not None
        if (row := run.verdicts.get((finding.case.id, name))) and row.status != Status.MATCH:
            return f"its case's row on {row.label} is {row.status}: {row.detail}"
    given = run.header.options.baseline
    if not (given and run.baseline and given.rstrip("/").endswith(run.baseline.folder)):
        return "the later run did not hold its case, and `compare` executes nothing"
    if not run.is_finished:
        return "the run did not finish"
    if finding.case and finding.case.has_user_code and not run.header.options.trust:
        return "a case file from another machine is replayed only with --trust"
    return "its case was not run"


def not_replayed(run: Run) -> Iterator[str]:
    """A sentence for each reason."""
    ids = defaultdict(list)
    for finding in run.listed_findings():
        if finding.standing == "not replayed":
            ids[why_not_replayed(run, finding)].append(finding.id)
    for reason, names in ids.items():
        more = f" and {len(names) - _MOST_IDS} more" if len(names) > _MOST_IDS else ""
        yield f"Not replayed ({', '.join(names[:_MOST_IDS])}{more}): {reason}."


def unfollowed_calls(run: Run) -> Iterator[str]:
    if (left := run.failed_calls - run.followed_calls) > 0:
        yield (
            f"{left} of {run.failed_calls} failed extra calls did not become cases, since a run "
            "that has failed takes only a few of each kind. The rows of their cases have a note."
        )


def absent_backends(run: Run) -> Iterator[str]:
    options, before = run.header.options, run.baseline.executed if run.baseline else {}
    for found in run.backends.values():
        if found.missing and not is_required(options, found.backend):
            yield f"{found.backend} was left out: {found.missing}."
    for name in (name for name in before if name not in run.backends):
        yield f"{name} ran in the baseline, and not in this run."
