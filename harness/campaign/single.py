"""One case for `repro`: find it, and run it again with every detail."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.codec import decode
from harness.errors import InputError, UnavailableError
from harness.ir.case import Case
from harness.protocol.command import worker_command
from harness.protocol.messages import BadInput, from_line, to_line
from harness.protocol.preload import Preload
from harness.protocol.requests import Inspect, Inspection
from harness.protocol.verdict import Kind
from harness.runner.launch import worker_environment
from harness.store.finding import Finding, symptom_of
from harness.store.run import Run


@dataclass(frozen=True, slots=True)
class Subject:
    case: Case
    backends: tuple[str, ...]
    symptom: Kind | None = None  # of a finding
    release: str = ""  # of torch, if a run saw it there
    is_intermittent: bool = False


def find_subject(run: Run, name: str, folder: Path) -> Subject:
    """`name` is a finding's id, a case's id or the start of either, or a case file's stem."""
    found = {
        f"finding {f.id}": _of_finding(run, f)
        for f in run.listed_findings()
        if f.case and f.id.startswith(name)
    }
    for case_id, entry in run.entries.items():
        case = entry.case
        if case_id.startswith(name) or (case.name == name and case == case.as_written):
            rows = [v for (of, _), v in run.verdicts.items() if of == case_id]
            chosen = [v for v in rows if v.diffs] or [v for v in rows if v.executed] or rows
            backends = sorted((v.backend for v in chosen), key=list(run.backends).index)
            found[f"case {case_id}"] = Subject(case, tuple(backends or run.backends))
    if len(found) != 1:
        cause = (
            f"could be {', '.join(list(found)[:5])}"
            if found
            else "is no case or finding of this run"
        )
        raise InputError(f"{folder}: {name!r} {cause}")
    return next(iter(found.values()))


def _of_finding(run: Run, finding: Finding) -> Subject:
    assert finding.case is not None
    is_current = finding.state != "fixed" and finding.standing != "not replayed"
    release = run.torch_for(finding.stage) if is_current else ""
    symptom = symptom_of(finding.diff) if finding.diff else None
    return Subject(finding.case, (finding.stage,), symptom, release, bool(finding.rate))


def debug(request: Inspect, python: str, preload: Preload) -> Inspection:
    """Has it answered on this terminal, under pdb."""
    with tempfile.TemporaryDirectory() as folder:
        asked, reply = Path(folder, "request"), Path(folder, "reply")
        asked.write_bytes(to_line(request))
        command = worker_command(python, "foreground", str(asked), str(reply))
        environment = worker_environment(python, request.backend) | preload.environment
        status = subprocess.run(command, env=environment, check=False).returncode
        if not reply.exists():
            raise UnavailableError(
                f"the worker ended with status {status}, before it had a verdict"
            )
        _, last = from_line(reply.read_bytes())
    if isinstance(last, BadInput):
        raise InputError(last.message)
    return decode(Inspection, last.reply)
