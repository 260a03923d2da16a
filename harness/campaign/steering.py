"""Under a budget: which backend runs next, and on which of the generated cases."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from harness.generate.cases import featured_op
from harness.protocol.names import BackendName, stages_through
from harness.protocol.verdict import Verdict
from harness.store.finding import Signature
from harness.store.records import Entry
from harness.triage.ablation import could_have
from harness.triage.deadlines import Deadline

_CHOICES = {True: 2, False: 6}  # candidates for each case that runs, by whether it is cheap
_MOST_CHOICES = 12  # while none has any promise
_EXPENSIVE_SECONDS = 0.1
# Cheap backends see thousands of the cases that are built around one catalogued op. Their novelty
# must not take all of an expensive one's time, whose own bugs mostly need several steps.
_SCREENED = 0.75
_SCREENING = 2
_USUAL_EFFORT = 1.2
_AVERSION = 0.6  # what a case loses of its promise if it is sure to meet a bug that we have


class _Stream:
    """One backend's own walk through the indices."""

    def __init__(self, backend: str, entries: Iterator[Entry]) -> None:
        self.backend, self.entries = backend, entries
        name = BackendName.parse(backend)
        self.stages = stages_through(backend)
        self.share, self.least = name.registration.share, name.registration.least
        self.tried: Counter[tuple[str, str]] = Counter()
        self._risked: dict[
            str, list[Signature]
        ] = {}  # by running case: the bugs that it could meet
        self._exposed: Counter[Signature] = Counter()
        self._struck: Counter[Signature] = Counter()
        self.started = self.finished = self.idle = self._quick = 0
        self.seconds = 0.0

    @property
    def cost(self) -> float:
        return self.seconds / self.finished if self.finished else _EXPENSIVE_SECONDS

    @property
    def _is_cheap(self) -> bool:
        """For most cases, whatever a few have taken."""
        return self._quick > self.finished / 2

    def choose(self, met: list[Signature]) -> Entry:
        def promise(entry: Entry) -> float:
            assert entry.seed is not None and entry.index is not None
            weight = _SCREENED if len(self.stages) > 2 else _SCREENING if self._is_cheap else 1
            weight = weight if featured_op(entry.seed, entry.index) else 1
            risk = max(map(self._risk, _within_reach(entry, met)), default=0)
            # Even eager compiles a higher-order op, in the time of a hundred cheap cases.
            if entry.case.needs and self._is_cheap and "dynamo" not in self.stages:
                return 0
            # A dear case gets as much time as a usual one, so it runs less often.
            if int(entry.case.id[4:8], 16) / 0xFFFF * entry.case.compile_seconds > _USUAL_EFFORT:
                return 0
            return _promise(entry, self.tried) * (1 - risk) * weight

        rated = ((promise(e), e) for e in itertools.islice(self.entries, _MOST_CHOICES))
        best, entry = max(itertools.islice(rated, _CHOICES[self._is_cheap]), key=lambda r: r[0])
        entry = entry if best else next((e for value, e in rated if value), entry)
        self.tried.update(_pairs(entry))
        self._risked[entry.case.id] = _within_reach(entry, met)
        self.started += 1
        return entry

    def note(self, verdict: Verdict) -> None:
        self.seconds += verdict.seconds
        if (signatures := self._risked.pop(verdict.case_id, None)) is None:
            return  # it was made of an extra call
        self.finished += 1
        self._quick += verdict.seconds < _EXPENSIVE_SECONDS
        self.idle += not verdict.executed
        self._exposed.update(signatures)
        self._struck.update(signatures if verdict.diffs else ())

    def _risk(self, signature: Signature) -> float:
        """How often cases with all that a bug needs diverge. Most that "need a write" do not."""
        return _AVERSION * self._struck[signature] / (self._exposed[signature] + 2)

    @property
    def usage(self) -> float:
        return (self.seconds + (self.started - self.finished) * self.cost) / self.share


class Steering:
    """Each backend gets its share of the time, so the cheap ones see many more cases."""

    def __init__(
        self,
        backends: Sequence[str],
        entries: Callable[[str], Iterator[Entry]],
        findings: Callable[[], list[Signature]],
    ) -> None:
        self._streams = {backend: _Stream(backend, entries(backend)) for backend in backends}
        self._findings = findings

    def tasks(self, deadline: Deadline) -> Iterator[tuple[Entry, str]]:
        """Until `deadline`, but at least one for each backend."""
        signatures = [
            signature for signature in self._findings() if signature.ops or signature.traits
        ]
        streams = self._streams.values()
        while streams and (
            not deadline.has_passed or not all(stream.started for stream in streams)
        ):
            stream = min(streams, key=lambda stream: (not self._lags(stream), stream.usage))
            met = [signature for signature in signatures if signature.stage in stream.stages]
            yield stream.choose(met), stream.backend

    def _lags(self, stream: _Stream) -> bool:
        """One that hardly executes any case must not take all the time."""
        inductor = self._streams.get("inductor")
        due = stream.least * (inductor.started - inductor.idle) if inductor else 0
        return stream.started - stream.idle < due and stream.started < 2 * due

    def note(self, verdict: Verdict) -> None:
        if stream := self._streams.get(verdict.backend):
            stream.note(verdict)


def _within_reach(entry: Entry, signatures: list[Signature]) -> list[Signature]:
    return [signature for signature in signatures if could_have(signature, entry.case)]


def _pairs(entry: Entry) -> set[tuple[str, str]]:
    """Each op with each layout, and with the op that follows it."""
    ops = entry.case.ops
    return {*itertools.product(ops, entry.case.traits), *itertools.pairwise(ops)}


def _promise(entry: Entry, tried: Counter[tuple[str, str]]) -> float:
    """High for pairs that have hardly been tried."""
    case, pairs = entry.case, _pairs(entry)
    novelty = sum(1 / (1 + tried[pair]) for pair in pairs) / max(len(pairs), 1)
    # Left at that, rare ops would crowd out the common ones, whose bugs need a combination.
    luck = int(case.id[:4], 16) / 0xFFFF
    return novelty + 2.5 * luck
