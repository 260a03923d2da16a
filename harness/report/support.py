"""What a user's backend executed and refused, and the declaration that would skip the refusals."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from harness.ir.filter import Name, declarable, names_in
from harness.ops.registry import dispatched
from harness.protocol.names import HELPER, BackendName
from harness.protocol.verdict import DECLARED, Kind, Status, Verdict
from harness.store.run import Run

_WORDED_AS_A_LIMIT = re.compile(
    r"(\bun|\bnot |n't )(currently |yet )?(support|implement)\w*|\bNOT_IMPLEMENTED\b", re.IGNORECASE
)
_GROUPS = ("dtype", "layout", "construct", "feature", "op")


class _Row(NamedTuple):
    names: set[Name]
    verdict: Verdict

    @property
    def undeclared(self) -> str:
        """The words by which an error says that the case is unsupported, if it does."""
        worst = self.verdict.worst
        found = worst and worst.kind == Kind.ERROR and _WORDED_AS_A_LIMIT.search(worst.actual)
        return found[0] if found else ""

    @property
    def is_refused(self) -> bool:
        return self.verdict.reason.startswith(DECLARED) or bool(self.undeclared)

    @property
    def blamed(self) -> list[Name]:
        """The ops and dtypes that the message names."""

        def is_named(name: Name) -> bool:
            words = (name.name.rpartition(".")[2], *dispatched(always=True).get(name.name, ()))
            if name.name.startswith("complex"):
                words += ("complex",)
            pattern = rf"(?<![a-z])({'|'.join(map(re.escape, words))})(?![a-z])"
            return bool(re.search(pattern, self.verdict.detail.lower()))

        return [name for name in self.names if name.group in ("op", "dtype") and is_named(name)]

    @property
    def has_run(self) -> bool:
        raised = self.verdict.reference_raised or any(d.raised for d in self.verdict.diffs)
        return self.verdict.executed and not raised


def _rows(run: Run) -> dict[str, list[_Row]]:
    parsed = {name: BackendName.parse(name) for name in run.backends}
    own = {name for name, found in parsed.items() if found.is_custom and found.path != HELPER}
    rows = defaultdict(list)
    for (case_id, backend), verdict in sorted(run.verdicts.items()) if own else ():
        if backend in own and (case := run.entries[case_id].case.data):
            rows[backend].append(_Row(names_in(case), verdict))
    return rows


def support_rows(run: Run) -> Iterator[tuple[object, ...]]:
    """A case counts for each thing that it holds, whichever of them was refused."""
    for backend, rows in _rows(run).items():
        diverged = (r for r in rows if r.verdict.status == Status.DIVERGED and not r.is_refused)
        kinds = (rows, (r for r in rows if r.has_run), (r for r in rows if r.is_refused), diverged)
        counts = [Counter(name for row in chosen for name in row.names) for chosen in kinds]
        for name in sorted(counts[0], key=lambda n: (_GROUPS.index(n.group), n.name)):
            yield backend, *name, *(count[name] for count in counts)


def declarations(run: Run) -> Iterator[str]:
    for backend, rows in _rows(run).items():
        refused = [row for row in rows if row.is_refused]
        without, left = _cover(refused, [row for row in rows if row.has_run])
        phrases = sorted({row.undeclared for row in refused} - {""})
        terms = {"without": [*run.backends[backend].without, *without], "unsupported": phrases}
        if without or phrases:
            covered = len(refused) - (sum(not row.undeclared for row in left))
            declared = json.dumps({key: value for key, value in terms.items() if value})
            yield (
                f"{backend} refused {len(refused)} of {len(rows)} cases. "
                f"To skip {covered} of those, add to its `stridediff` attribute: {declared}"
            )


def _cover(refused: list[_Row], executed: list[_Row]) -> tuple[list[str], list[_Row]]:
    """Few names that the refused cases hold and next to no executed one, and the cases left over."""
    passing = Counter(name for row in executed for name in row.names)
    chosen = []
    while refused:
        counts = Counter(name for row in refused for name in row.names)
        blamed = Counter(name for row in refused for name in row.blamed)
        # One or two cases with a thing are chance, unless there is more to point at it.
        suspects = [n for n, k in counts.items() if k > 5 * passing[n] and (k > 2 or blamed[n])]
        if not suspects:
            break
        best = max(suspects, key=lambda n: (counts[n] + 2 * blamed[n], n.group == "op", n))
        chosen.append(declarable(best))
        refused = [row for row in refused if best not in row.names]
    return sorted(chosen), refused
