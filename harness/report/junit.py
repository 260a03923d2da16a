"""`junit.xml`: a suite for each backend, and a test for each row."""

import re
import xml.etree.ElementTree as ET

from harness.protocol.verdict import Status, Verdict
from harness.report.failure import failure_text
from harness.report.tables import ordered_verdicts
from harness.store.run import Run

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(run: Run) -> str:
    root = ET.Element("testsuites", name="stridediff")
    suites: dict[str, ET.Element] = {}
    for verdict in ordered_verdicts(run):
        if verdict.label not in suites:
            suites[verdict.label] = ET.SubElement(root, "testsuite", name=verdict.label)
        name = (
            verdict.case
            if verdict.case == verdict.case_id
            else f"{verdict.case}[{verdict.case_id}]"
        )
        test = ET.SubElement(
            suites[verdict.label],
            "testcase",
            classname=verdict.label,
            name=name,
            time=str(verdict.seconds),
        )
        if outcome := _outcome(run, verdict):
            element = ET.SubElement(test, outcome[0], message=outcome[1])
            if outcome[0] == "failure":
                element.text = failure_text(run.entries[verdict.case_id].case, verdict)
    if obstacles := run.obstacles():  # or a run that tested nothing would look green
        test = ET.SubElement(
            ET.SubElement(root, "testsuite", name="run"),
            "testcase",
            classname="run",
            name="could test",
        )
        ET.SubElement(test, "error", message="; ".join(obstacles))
    for group in (root, *root):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for tag, counter in _COUNTERS.items():
            group.set(counter, str(len(group.findall(f".//{tag}"))))
    ET.indent(root)
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        + _NOT_XML.sub("\ufffd", ET.tostring(root, "unicode"))
        + "\n"
    )


def _outcome(run: Run, verdict: Verdict) -> tuple[str, str] | None:
    if verdict.status == Status.MATCH:
        return None
    if verdict.status != Status.DIVERGED:
        tag = "error" if verdict.status == Status.HARNESS_ERROR else "skipped"
        return tag, "flaky: " * (verdict.status == Status.FLAKY) + verdict.detail
    findings = [run.findings[name] for name in run.assignments[verdict.case_id, verdict.backend]]
    named = ", ".join(f"{f.state} {f.severity} finding {f.id}" for f in findings)
    return "failure" if any(map(run.fails, findings)) else "skipped", f"{named}: {verdict.detail}"
