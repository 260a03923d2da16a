"""The sentences with which every rendering of a run opens and closes."""

from collections import Counter

from harness.protocol.verdict import Severity, Status
from harness.report.changed import reach_warnings
from harness.report.support import declarations
from harness.report.untested import absent_backends, not_replayed, unfollowed_calls
from harness.store.outcome import obstacles
from harness.store.records import RunSummary
from harness.store.run import Run


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def outcome(run: Run) -> str:
    listed = [finding for finding in run.listed_findings() if not finding.duplicate_of]
    states = Counter(finding.state for finding in listed)
    passing = [f for f in listed if f.state == "new" and not run.fails(f)]
    drift = sum(f.severity == Severity.DRIFT for f in passing)
    numbers = {"only drift": drift, "in the good build too": len(passing) - drift}
    among = ", ".join(f"{number} {text}" for text, number in numbers.items() if number)
    parts = [count(states["new"], "new finding") + (f" ({among})" if among else "")]
    unplayed = sum(finding.standing == "not replayed" for finding in listed)
    parts.append(f"{count(states['known'] - unplayed, 'known bug')} met")
    if unplayed:
        parts.append(f"{unplayed} of the baseline's not replayed")
    if states["fixed"]:
        parts.append(f"{states['fixed']} fixed")
    flaky = run.rows_by_backend(Status.FLAKY).total()
    if flaky:
        parts.append(count(flaky, "flaky row"))
    return f"{count(len(run.entries), 'case')}: {', '.join(parts)}."


def headline(run: Run) -> tuple[str, str]:
    """The exit status in a word or three, and its reason."""
    failing = Counter(str(f.severity) for f in run.listed_findings() if run.fails(f))
    kinds = ", ".join(f"{number} {severity}" for severity, number in failing.items())
    found = f"{count(failing.total(), 'new finding')} ({kinds})"
    if not run.is_finished:
        return "Did not finish", f"{found} so far" if failing else "nothing has failed so far"
    if missing := obstacles(run):
        return "Could not test", "; ".join([missing[0], *([found] if failing else [])])
    subject = "regression" if run.header.options.findings.against else "new finding"
    return ("Failed", found) if failing else ("Passed", f"no {subject} is wrong or broken")


def warnings(run: Run) -> list[str]:
    """What keeps the run from meaning what it seems to."""
    found = [f"Could not test: {obstacle}." for obstacle in obstacles(run)]
    if not run.is_finished:
        found.insert(1, "These are the results so far; --resume goes on.")
    found += [*not_replayed(run), *reach_warnings(run), *absent_backends(run)]
    return [*found, *unfollowed_calls(run), *run.hints]


def properties(run: Run) -> list[str]:
    own = [f"{a.backend}: {text}." for a in run.backends.values() for text in a.properties]
    return [*own, *declarations(run)]


def environment(run: Run) -> dict[str, str]:
    """Each fact once, unless the backends disagree on it."""
    facts = {"stridediff": run.header.stridediff, "started": run.header.started}
    if run.ending:
        facts["duration"] = (
            f"{run.ending.seconds:g} s, of which triage {run.ending.triage_seconds:g} s"
        )
    options = run.header.options
    facts["seed"] = str(options.selection.seed)
    if options.selection.shards > 1:
        facts["shard"] = f"{options.selection.shard}/{options.selection.shards}"
    if options.findings.against:
        facts["good build"] = options.findings.against
    if run.baseline:
        before = run.baseline.trend[-1]
        facts["baseline"] = f"{run.baseline.folder}, of {before.started}, on torch {before.torch}"
    for name in dict.fromkeys(name for a in run.backends.values() for name in a.environment):
        values = {
            a.backend: a.environment[name] for a in run.backends.values() if name in a.environment
        }
        same = len(set(values.values())) == 1
        facts[name] = (
            next(iter(values.values()))
            if same
            else ", ".join(f"{v} ({b})" for b, v in values.items())
        )
    return facts


def trend(run: Run) -> list[RunSummary]:
    """This run, after the chain of its baselines."""
    return [*run.baseline.trend, run.summary] if run.baseline else []
