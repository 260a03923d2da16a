"""Gives a finding its repro script, and tries that script as a stranger would."""

from dataclasses import replace

from harness.protocol.messages import Job, ScriptRequest
from harness.protocol.verdict import Kind
from harness.runner.pool import Pool
from harness.store.finding import Finding, headline

_ON_GPU_ONLY = (
    "unconfirmed: found on emulated CUDA primitives; the script needs a GPU and was not run"
)


def with_script(pool: Pool, finding: Finding) -> Finding:
    case, diff = finding.case, finding.diff
    assert case is not None and diff is not None
    title = f"{finding.stage}: {headline(diff)}."
    if finding.emulated:
        title += "\nUnconfirmed on a GPU: this was found on emulated CUDA primitives."
    request = ScriptRequest(diff, title, pool.limits.seconds)
    answer = pool.verdict(Job(case, finding.stage, script=request))
    state = _ON_GPU_ONLY if finding.emulated else "not run"
    state = state if answer.script else f"there is no script: {answer.reason}"
    return replace(finding, script=answer.script, script_state=state)


def with_tried_script(pool: Pool, finding: Finding) -> Finding:
    finding = with_script(pool, finding)
    if finding.emulated or not finding.script:
        return finding
    assert finding.diff is not None and finding.case is not None
    cached = finding.case.may_compile_again
    status, last_words = pool.run_script(finding.script, finding.stage, cached)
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
