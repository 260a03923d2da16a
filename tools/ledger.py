"""Re-checks the ledger of bugs in `reports/ledger` against one torch.

Each script runs in an interpreter that cannot import stridediff. It fails as its entry says only
on its last statement, and with the entry's words. Where a script needs a GPU and there is none,
its generated case runs under emulation instead. The exit status is 1 if one does not do what the
ledger says of that release, and 3 if none could run.
"""

import argparse
import ast
import enum
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from harness.errors import InputError, StridediffError
from harness.protocol.verdict import Severity
from harness.runner.pool import Pool, default_jobs
from harness.runner.releases import interpreter_for
from harness.runner.scripts import exceptions_in
from harness.store.case_files import read_text
from harness.store.known import SHIPPED, load_known
from harness.triage.trials import Trials
from tools.ledger_entries import Bug, load, save
from tools.ledger_pages import draft, page

FOLDER = Path(__file__).parents[1] / "reports" / "ledger"
_COMPARISONS = ("assert ", "torch.testing.assert_close(")
_GUARD_PAGE_FAULT = "SIGSEGV"  # how a script shows an access outside a storage


class Outcome(enum.Enum):
    FAILS = "fails"
    PASSES = "passes"
    OTHER = "fails in another way"
    NOT_RUN = "cannot run"


@dataclass(frozen=True, slots=True)
class Result:
    bug: Bug
    outcome: Outcome
    release: str = ""
    words: str = ""
    output: str = ""
    versions: str = ""

    @property
    def is_news(self) -> bool:
        if self.release in self.bug.fails:
            return self.outcome is not Outcome.FAILS
        return self.release in self.bug.passes and self.outcome is not Outcome.PASSES

    def recorded(self) -> Bug:
        def listed(releases: Iterable[str], outcome: Outcome) -> tuple[str, ...]:
            others = set(releases) - {self.release}
            now = {self.release} if self.outcome is outcome else set()
            return tuple(sorted(others | now, key=Version))

        return replace(
            self.bug,
            fails=listed(self.bug.fails, Outcome.FAILS),
            passes=listed(self.bug.passes, Outcome.PASSES),
        )


def check(pool: Pool, folder: Path, bug: Bug) -> Result:
    found = pool.availability(bug.stage)
    if found.emulated and not (real := pool.availability(f"{bug.stage}@cuda")).missing:
        found = real
    if found.missing:
        return Result(bug, Outcome.NOT_RUN, words=found.missing)
    release = ".".join(found.environment["torch"].split(".")[:2])
    packages = ["torch", "torch_xla"] if bug.stage.startswith("xla") else ["torch"]
    versions = " and ".join(f"{name} {found.environment[name]}" for name in packages)
    if found.emulated:
        outcome, words = _emulate(pool, bug)
        return Result(bug, outcome, release, f"emulated: {words}", words, versions)
    script = read_text(folder / f"{bug.name}.py")
    status, output = pool.run_script(script, found.backend)
    if not status:
        return Result(bug, Outcome.PASSES, release)
    errors = [signal.Signals(-status).name] if status < 0 else exceptions_in(output)
    is_as_stated = bug.raises in (errors[0] if status < 0 else output)
    is_as_stated &= _fails_last(bug, script, output)
    outcome = Outcome.FAILS if is_as_stated else Outcome.OTHER
    words = errors[-1] if errors else f"status {status}"
    return Result(bug, outcome, release, words, output, versions)


def _emulate(pool: Pool, bug: Bug) -> tuple[Outcome, str]:
    """Its script needs a GPU, so its generated case stands in."""
    case = next((f.case for f in load_known(SHIPPED).findings if f.id == bug.finding), None)
    if case is None:
        raise InputError(f"{bug.name}: no shipped known finding has the id {bug.finding!r}")
    verdict = Trials(pool, batch=False).alone(case, bug.stage)
    if verdict.worst is None:
        return Outcome.PASSES if verdict.executed else Outcome.OTHER, str(verdict.status)
    words = str(verdict.worst)
    return Outcome.FAILS if bug.raises in words else Outcome.OTHER, words


def _fails_last(bug: Bug, script: str, output: str) -> bool:
    """Eager ran first, and a silent result got as far as being compared."""
    last = ast.parse(script).body[-1]
    lines = re.findall(r'File "repro.py", line (\d+),? in <module>', output)
    compares = ast.unparse(last).startswith(_COMPARISONS)
    is_silent = bug.severity != Severity.BROKEN and bug.raises != _GUARD_PAGE_FAULT
    return bool(lines) and int(lines[-1]) >= last.lineno and compares == is_silent


def record(folder: Path, bugs: dict[str, Bug], results: Sequence[Result]) -> None:
    """A draft quotes the newest release that fails."""
    now = bugs | {result.bug.name: result.recorded() for result in results}
    save(folder, list(now.values()))
    (folder / "README.md").write_text(page(folder, list(now.values())), encoding="utf-8")
    (folder / "drafts").mkdir(exist_ok=True)
    for result in results:
        bug = now[result.bug.name]
        if bug.fails[-1:] == (result.release,):
            text = draft(bug, read_text(folder / f"{bug.name}.py"), result.output, result.versions)
            (folder / "drafts" / f"{bug.name}.md").write_text(text, encoding="utf-8")


def recheck(arguments: argparse.Namespace) -> int:
    folder = arguments.ledger
    bugs = {bug.name: bug for bug in load(folder)}
    if unknown := [name for name in arguments.names if name not in bugs]:
        raise InputError(f"{folder}: it has no bug called {unknown[0]!r}")
    python = arguments.python
    if arguments.torch:
        python = interpreter_for(arguments.torch, print, xla=arguments.xla)
    os.environ["PYTHONFAULTHANDLER"] = "1"  # so that a crash names its line too
    results = []
    with Pool(default_jobs(), python=[python]) as pool:
        chosen = [bugs[name] for name in arguments.names or bugs]
        for result in pool.each(lambda bug: check(pool, folder, bug), chosen):
            news = ", unlike in the ledger" if result.is_news else ""
            words = f" ({result.words:.120})" if result.words else ""
            print(f"{result.bug.name}: {result.outcome.value}{news}{words}", flush=True)
            results.append(result)
    counts = Counter(result.outcome for result in results)
    print("; ".join(f"{outcome.value}: {counts[outcome]}" for outcome in Outcome))
    if arguments.record:
        record(folder, bugs, results)
    if counts[Outcome.NOT_RUN] == len(results):
        return 3
    return int(any(result.is_news for result in results))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.ledger", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these bugs")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--python", default=sys.executable, metavar="EXE", help="this by default")
    which.add_argument("--torch", metavar="VERSION", help="an environment that uv builds")
    parser.add_argument("--xla", action="store_true", help="with --torch: add torch_xla")
    parser.add_argument("--record", action="store_true", help="write the outcomes to the ledger")
    parser.add_argument("--ledger", type=Path, default=FOLDER, metavar="DIR")
    try:
        return recheck(parser.parse_args())
    except StridediffError as error:
        print(f"ledger: {error}", file=sys.stderr)
        return error.exit_status


if __name__ == "__main__":
    sys.exit(main())
