"""Gives a finding its repro script, and tries that script as a stranger would."""

from dataclasses import replace

from harness.ir.case import FileCase
from harness.protocol.messages import Job
from harness.protocol.verdict import Kind
from harness.repro.script import Calls, needs_inputs, script_source
from harness.runner.pool import Pool
from harness.store.finding import Finding, headline

_ON_GPU_ONLY = (
    "unconfirmed: found on emulated CUDA primitives; the script needs a GPU and was not run"
)


def with_script(pool: Pool, finding: Finding) -> Finding:
    case, diff = finding.case, finding.diff
    assert case is not None and diff is not None
    placed: Calls = ()
    if isinstance(case, FileCase) and needs_inputs(finding.stage):
        placed = pool.execute(Job(case, finding.stage, details=True, stop_after="load")).inputs
    title = f"{finding.stage}: {headline(diff)}."
    if finding.emulated:
        title += "\nUnconfirmed on a GPU: this was found on emulated CUDA primitives."
    torch = pool.availability(finding.stage).environment.get("torch", "")
    script = script_source(case, finding.stage, diff, title, placed, pool.limits.seconds, torch)
    return replace(
        finding, script=script, script_state=_ON_GPU_ONLY if finding.emulated else "not run"
    )


def with_tried_script(pool: Pool, finding: Finding) -> Finding:
    finding = with_script(pool, finding)
    if finding.emulated:
        return finding
    assert finding.diff is not None
    status, last_words = pool.run_script(finding.script, finding.stage)
    if finding.diff.kind in (Kind.CRASH, Kind.TIMEOUT):
        works = status != 0
    else:
        expected = (
            finding.diff.actual.partition(":")[0] if finding.diff.raised else "AssertionError"
        )
        # Memory that the bug corrupts may kill the script before it gets to compare.
        works = status < 0 or (status == 1 and expected in last_words)
    ending = f"exit status {status}" + (
        f", {last_words.splitlines()[-1]:.200}" if status and last_words else ""
    )
    return replace(
        finding, script_state="reproduces" if works else f"does not reproduce ({ending})"
    )
