"""`junit.xml`: a suite for each backend, and a test for each row."""

import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.sax.saxutils import quoteattr

from harness.protocol.verdict import Status
from harness.report.failure import failure_text
from harness.report.results import Result, Results
from harness.store.outcome import obstacles
from harness.store.run import Run
from harness.text import printable

_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(run: Run, results: Results) -> Iterator[str]:
    suites: dict[str, Counter[str]] = defaultdict(Counter)
    for row in results:
        suites[row.label][_outcome(run, row)[0]] += 1
    missing = obstacles(run)
    whole = sum(suites.values(), Counter({"error": int(bool(missing))}))
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    # The schema has no `skipped` here.
    yield f"<testsuites {_attributes('stridediff', whole, 'failure', 'error')}>\n"
    for label, counts in suites.items():
        yield f"  <testsuite {_attributes(label, counts, *_COUNTERS)}>\n"
        yield from (_text(_test(run, row)) for row in results if row.label == label)
        yield "  </testsuite>\n"
    if missing:  # or a run that tested nothing would look green
        test = ET.Element("testcase", classname="run", name="could test")
        ET.SubElement(test, "error", message="; ".join(missing))
        yield f"  <testsuite {_attributes('run', Counter(['error']), *_COUNTERS)}>\n"
        yield f"{_text(test)}  </testsuite>\n"
    yield "</testsuites>\n"


def _attributes(name: str, counts: Counter[str], *tags: str) -> str:
    numbers = {"tests": counts.total()} | {_COUNTERS[tag]: counts[tag] for tag in tags}
    pairs = (f'{key}="{number}"' for key, number in numbers.items())
    return " ".join([f"name={quoteattr(printable(name))}", *pairs])


def _text(test: ET.Element) -> str:
    return f"    {printable(ET.tostring(test, 'unicode'))}\n"


def _test(run: Run, row: Result) -> ET.Element:
    name = row.case if row.case == row.case_id else f"{row.case}[{row.case_id}]"
    test = ET.Element("testcase", classname=row.label, name=name, time=str(row.seconds))
    tag, message = _outcome(run, row)
    if tag:
        element = ET.SubElement(test, tag, message=message)
    if tag == "failure":
        verdict = run.verdicts[row.case_id, row.backend]
        element.text = failure_text(run.entries[row.case_id].case, verdict)
    return test


def _outcome(run: Run, row: Result) -> tuple[str, str]:
    if row.status == Status.MATCH:
        return "", ""
    findings = [run.findings[name] for name in run.assignments.get((row.case_id, row.backend), ())]
    if not findings:
        tag = "error" if row.status == Status.HARNESS_ERROR else "skipped"
        return tag, ("flaky: " if row.status == Status.FLAKY else "") + row.detail
    named = ", ".join(f"{f.state} {f.severity} finding {f.id}" for f in findings)
    return "failure" if any(map(run.fails, findings)) else "skipped", f"{named}: {row.detail}"
