"""With `--changed`: how many cases reached each changed function."""

from collections.abc import Iterator

from harness.store.run import Run


def reach_rows(run: Run) -> list[tuple[str, int, int]]:
    cases: dict[str, tuple[set[str], set[str]]] = {
        name: (set(), set()) for name in (run.changes.functions if run.changes else ())
    }
    for verdict in run.verdicts.values() if cases else ():
        for name in cases.keys() & verdict.reached:
            cases[name][0].add(verdict.case_id)
            cases[name][1].update([verdict.case_id] if verdict.diffs else [])
    return [(f"torch/{name}", len(every), len(bad)) for name, (every, bad) in cases.items()]


def reach_warnings(run: Run) -> Iterator[str]:
    yield from (f"No case reached {name}." for name, cases, _ in reach_rows(run) if not cases)
    if run.changes:
        yield from (f"Not traced: {text}." for text in run.changes.untraced)
