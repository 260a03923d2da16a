"""With `--changed`: how many cases reached each changed function."""

from collections.abc import Iterator

from harness.store.outcome import obstacles
from harness.store.run import Run


def reach_rows(run: Run) -> list[tuple[str, int, int]]:
    cases: dict[str, tuple[set[str], set[str]]] = {
        name: (set(), set()) for name in (run.changes.functions if run.changes else ())
    }
    for verdict in run.verdicts.values() if cases else ():
        for name in cases.keys() & verdict.reached if verdict.has_compared else ():
            cases[name][0].add(verdict.case_id)
            cases[name][1].update([verdict.case_id] if verdict.diffs else [])
    return [(f"torch/{name}", len(every), len(bad)) for name, (every, bad) in cases.items()]


def reach_warnings(run: Run) -> Iterator[str]:
    if run.changes:
        if not obstacles(run):  # which would name them
            left = (name for name in run.changes.functions if name not in run.reached)
            yield from (f"No case reached torch/{name}." for name in left)
        yield from (f"Not traced: {text}." for text in run.changes.untraced)
