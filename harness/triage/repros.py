"""Gives a finding its repro script, and tries that script as a stranger would."""

import re
import signal
import textwrap
from dataclasses import replace

from harness.protocol.error_text import without_numbers
from harness.protocol.requests import PrintScript
from harness.protocol.verdict import Diff, Kind
from harness.runner.pool import Pool
from harness.runner.scripts import exceptions_in
from harness.runner.supervise import FROM_OUTSIDE
from harness.store.finding import Finding
from harness.text import printable

_LONGEST_TITLE, _MOST_LINES = 180, 80
_REPRODUCES = "reproduces"
_ON_GPU_ONLY = "unconfirmed: found under emulation; the script needs a GPU and was not run"
_SANITIZER = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer python"


def with_script(pool: Pool, finding: Finding, *, barriers: bool = False) -> Finding:
    case, diff = finding.case, finding.diff
    assert case is not None and diff is not None
    title = textwrap.shorten(
        printable(replace(finding, emulated=False).title), _LONGEST_TITLE, placeholder=" ..."
    )
    if finding.emulated:
        title += "\nUnconfirmed on a GPU: this was found under emulation."
        if diff.kind == Kind.OUT_OF_BOUNDS:
            title += f"\nThe kernel made {diff.actual}.\nA GPU shows that under: {_SANITIZER}"
    request = PrintScript(case, finding.stage, diff, title, pool.limits.seconds, barriers)
    script = pool.ask_again(request)
    state = _ON_GPU_ONLY if finding.emulated else "not run"
    state = state if script.source else f"there is no script: {script.reason}"
    return replace(finding, script=script.source, script_state=state)


def with_tried_script(pool: Pool, finding: Finding) -> Finding:
    finding = with_script(pool, finding)
    if finding.emulated or not finding.script:
        return finding
    finding = _tried(pool, finding)
    if finding.script_state == _REPRODUCES:
        return finding
    # Without barriers, a lazy backend fuses the call with the code that makes and checks tensors.
    longer = with_script(pool, finding, barriers=True)
    return finding if longer.script in ("", finding.script) else _tried(pool, longer)


def _tried(pool: Pool, finding: Finding) -> Finding:
    assert finding.diff is not None and finding.case is not None
    cached = finding.case.may_compile_again
    status, output = pool.run_script(finding.script, finding.stage, cached)
    if -status in FROM_OUTSIDE and finding.diff.kind not in (Kind.CRASH, Kind.TIMEOUT):
        status, output = pool.run_script(finding.script, finding.stage, cached)
    ending = ", ".join([f"exit status {status}", *exceptions_in(output)[-1:]])
    works = shows_symptom(finding.diff, status, output)
    return replace(
        finding,
        script_state=_REPRODUCES if works else f"does not reproduce ({ending:.220})",
        script_output="\n".join(line[:300] for line in output.splitlines()[-_MOST_LINES:]),
    )


def shows_symptom(diff: Diff, status: int, output: str) -> bool:
    """Whether a script that ended so has failed for this diff, and not for another reason."""
    if diff.kind in (Kind.CRASH, Kind.TIMEOUT):
        return status not in (0, 1) or "Timeout (" in output
    if diff.kind == Kind.OUT_OF_BOUNDS:
        return status == -signal.SIGSEGV
    if status != 1:  # memory that the bug corrupts may kill the script before it compares
        return status < 0 and -status not in FROM_OUTSIDE
    if diff.kind == Kind.CONTRACT:  # by our check, or by one of torch's
        return bool(re.search(r"ContractError: |/(schema_check_mode|fake_utils)\.py", output))
    if not (diff.raised or diff.kind == Kind.REJECTED_LAYOUT):
        return any(line.startswith("AssertionError: actual=") for line in exceptions_in(output))
    kind, *words = without_numbers(diff.actual).split()
    return kind[:-1] in output and 2 * sum(word in output for word in words) >= len(words)
