"""Re-checks the ledger of bugs in `reports/ledger` against one torch.

Each script runs in an interpreter that cannot import stridediff. The exit status is 1 if one does
not do what the ledger says of that release, and 3 if none could run.
"""

import argparse
import enum
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tomli
import tomlkit
from packaging.version import Version

from harness.codec import decode, encode
from harness.errors import InputError, StridediffError
from harness.protocol.verdict import Severity
from harness.runner.pool import Pool, default_jobs
from harness.runner.releases import interpreter_for
from harness.runner.scripts import exceptions_in
from harness.store.case_files import read_text

FOLDER = Path(__file__).parents[1] / "reports" / "ledger"
_VERSION = 1
_SIGNAL = "a signal"
_TABLES = "<!-- `python -m tools.ledger --record` writes everything below from bugs.toml. -->"
_HEADINGS = {
    Severity.WRONG: "Silent wrong results",
    Severity.BROKEN: "Errors and crashes where eager works",
    Severity.DRIFT: "Drift",
}


class Outcome(enum.Enum):
    FAILS = "fails"
    PASSES = "passes"
    OTHER = "fails in another way"
    NOT_RUN = "cannot run"


@dataclass(frozen=True, slots=True)
class Bug:
    name: str  # of its script
    summary: str
    severity: Severity
    stage: str
    raises: str = "AssertionError"  # words of the script's error, or "a signal"
    upstream: tuple[str, ...] = ()  # as in pytorch/pytorch#1
    emulated: bool = False
    fails: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()

    def expected_on(self, release: str) -> Outcome | None:
        if release in self.fails:
            return Outcome.FAILS
        return Outcome.PASSES if release in self.passes else None


@dataclass(frozen=True, slots=True)
class Ledger:
    version: int
    bug: tuple[Bug, ...]


@dataclass(frozen=True, slots=True)
class Result:
    bug: Bug
    outcome: Outcome
    release: str = ""
    words: str = ""

    @property
    def is_news(self) -> bool:
        return self.bug.expected_on(self.release) not in (None, self.outcome)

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


def load(folder: Path) -> list[Bug]:
    path = folder / "bugs.toml"
    try:
        ledger = decode(Ledger, tomli.loads(read_text(path)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if ledger.version != _VERSION:
        raise InputError(f"{path}: format version {ledger.version} needs a newer stridediff")
    return list(ledger.bug)


def check(pool: Pool, folder: Path, bug: Bug) -> Result:
    found = pool.availability(bug.stage)
    if found.missing or found.emulated:
        return Result(bug, Outcome.NOT_RUN, words=found.missing or "it needs a GPU")
    release = ".".join(found.environment["torch"].split(".")[:2])
    status, output = pool.run_script(read_text(folder / f"{bug.name}.py"), bug.stage)
    errors = "\n".join(exceptions_in(output))
    if not status:
        return Result(bug, Outcome.PASSES, release)
    if status < 0 if bug.raises == _SIGNAL else bug.raises in errors:
        return Result(bug, Outcome.FAILS, release)
    return Result(bug, Outcome.OTHER, release, errors.rpartition("\n")[2] or f"status {status}")


def page(folder: Path, bugs: Sequence[Bug]) -> str:
    """The folder's README, with its tables made anew."""
    groups = {
        heading: [bug for bug in bugs if bug.severity == severity and not bug.emulated]
        for severity, heading in _HEADINGS.items()
    }
    groups["Unconfirmed: seen only on emulated CUDA primitives"] = [b for b in bugs if b.emulated]
    parts = [read_text(folder / "README.md").partition(_TABLES)[0] + _TABLES]
    head = ["| What goes wrong | Stage | Fails on | Passes on | Upstream |", "|---" * 5 + "|"]
    for heading, group in groups.items():
        if group:
            parts += [f"## {heading} ({len(group)})", "\n".join([*head, *map(_row, group)])]
    return "\n\n".join(parts) + "\n"


def _row(bug: Bug) -> str:
    links = [f"[{r}](https://github.com/{r.replace('#', '/issues/')})" for r in bug.upstream]
    cells = (
        f"{bug.summary} [Script]({bug.name}.py)",
        bug.stage + (" (emulated)" if bug.emulated else ""),
        ", ".join(bug.fails),
        ", ".join(bug.passes),
        ", ".join(links) or "none found",
    )
    return f"| {' | '.join(cells)} |"


def save(folder: Path, bugs: Sequence[Bug]) -> None:
    data = tomlkit.dumps(encode(Ledger(_VERSION, tuple(bugs))))
    for name, text in (("README.md", page(folder, bugs)), ("bugs.toml", data)):
        (folder / name).write_text(text, encoding="utf-8")


def recheck(arguments: argparse.Namespace) -> int:
    folder = arguments.ledger
    bugs = {bug.name: bug for bug in load(folder)}
    if unknown := [name for name in arguments.names if name not in bugs]:
        raise InputError(f"{folder}: it has no bug called {unknown[0]!r}")
    python = arguments.python
    if arguments.torch:
        python = interpreter_for(arguments.torch, print, xla=arguments.xla)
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
        save(folder, list((bugs | {r.bug.name: r.recorded() for r in results}).values()))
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
