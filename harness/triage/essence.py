"""From a shrunk case to what the bug needs: its key, its cure, and a sentence."""

import functools
from dataclasses import dataclass

from harness.ir.case import GeneratedCase
from harness.ir.layout import Layout
from harness.ir.style import plainest
from harness.protocol.verdict import Kind
from harness.store.finding import KEY_VERSION, Key
from harness.triage import inputs, operations
from harness.triage.cures import NO_CURE, apply_cure, cures_for
from harness.triage.features import (
    DTYPE_TRAITS,
    FEATURES,
    SECOND_CALL,
    STRIDE_TRAITS,
    features_of,
    rank_of,
)
from harness.triage.probe import Outcome, Probe, Target
from harness.triage.shrink import Shrinker

_CLASSES = ("non-contiguous", "not-float32")
_SHAPE = ("long-dim", "several-dims")


@dataclass(frozen=True, slots=True)
class Essence:
    """Asks what a minimal case cannot do without."""

    probe: Probe
    target: Target
    shrunk: Shrinker

    def key(self, stage: str) -> Key:
        traits, named = self._traits(), self.shrunk.named_ops
        ops = set()
        for step in self.shrunk.case.program.steps:
            name, kind = operations.family(step), operations.class_of(step)
            # Which view of a shared input shows a bug is, like its layout, a matter of geometry.
            incidental = "shared" in traits and kind == "view" and name != "as_strided"
            ops.add(name if name in named and not incidental else kind)
        ops.discard("")
        writes = any(step.writes for step in self.shrunk.case.program.steps)
        if (
            self.target.symptom == Kind.STRIDE
            and writes
            and stage != "fake"
            and "shared" not in traits
        ):
            # Functionalization swaps a write for an op that lays out its result afresh, whichever it is.
            ops, traits = {"write"}, set()
        if not traits and operations.CLASSES.keys() >= ops:
            # Shapes shrink unevenly, so they enter a key only when nothing else tells bugs apart.
            traits = {name for name in _SHAPE if self._needs(name)}
        return Key(KEY_VERSION, stage, self.target.symptom, (*sorted(ops),), (*sorted(traits),))

    def cure(self, key: Key) -> str:
        describe = functools.partial(self.probe.describe, backend=self.target.backend)
        for cure in cures_for(key):
            cured = apply_cure(cure, self.shrunk.case, describe)
            if cured and not any(self.probe.shows(case, self.target) for case in cured):
                return cure
        return next(cures_for(key), NO_CURE)

    def _needs(self, name: str) -> bool:
        case, feature = self.shrunk.case, FEATURES[name]
        return (
            feature.is_in(case)
            and self.probe.outcome(feature.remove(case), self.target) is Outcome.CLEAN
        )

    def _traits(self) -> set[str]:
        names = [name for name in FEATURES if name not in (*_CLASSES, *_SHAPE)]
        case = self.shrunk.case
        self.probe.foresee((FEATURES[name].remove(case) for name in features_of(case)), self.target)
        needed = {name for name in names if FEATURES[name].topic != "layout" and self._needs(name)}
        # There, layouts decide how inputs overlap, calls differ or a window lies, and any that does so will do.
        if needed.isdisjoint({SECOND_CALL, "shared"}) and "as_strided" not in self.shrunk.named_ops:
            needed |= {name for name in names if self._needs(name)}
        if "conj" in needed:
            needed.discard("complex")
        if "large-values" in needed:
            needed.discard("integer")
        if "unaligned" in needed:
            needed.discard("offset")
        if "channels-last" in needed:
            needed.discard("channels-last" if self._shows_as("permuted") else "permuted")
        strides = needed.intersection(STRIDE_TRAITS)
        if len(strides) == 1 and all(map(self._shows_as, ("permuted", "stepped", "padded"))):
            needed = needed - strides | {"non-contiguous"}
        types = needed.intersection(DTYPE_TRAITS)
        if len(types) == 1 and all(map(self._shows_in, ("float64", "int32", "bfloat16"))):
            needed = needed - types | {"not-float32"}
        return needed

    def _shows_as(self, trait: str) -> bool:
        def change(layout: Layout) -> Layout:
            return layout if layout.is_contiguous else plainest(trait, layout)

        other = inputs.with_layouts(self.shrunk.case, change)
        return trait in other.traits and self.probe.shows(other, self.target)

    def _shows_in(self, dtype: str) -> bool:
        odd = {name for dtypes in DTYPE_TRAITS.values() for name in dtypes}
        return self.probe.shows(inputs.retyped(self.shrunk.case, odd, dtype), self.target)


def explanation(key: Key, shrunk: Shrinker, original: GeneratedCase) -> str:
    """What resisted shrinking, and then what was tried and did not matter."""
    case = shrunk.case
    needs = [
        FEATURES[name].phrase for name in FEATURES if name in key.traits and name != SECOND_CALL
    ]
    needs += [operations.CLASSES.get(op, op) for op in key.ops]
    if SECOND_CALL in key.traits:
        changes = {"relaid": " with other strides", "moved": " at another offset"}
        needs.append(
            "a second call" + next((t for n, t in changes.items() if n in case.traits), "")
        )
    topics = [{FEATURES[name].topic for name in features_of(side)} for side in (original, case)]
    gone = topics[0] - topics[1] | ({"rank"} if rank_of(case) < rank_of(original) else set())
    idle: list[str] = [topic for topic in ("dtype", "layout", "sharing", "rank") if topic in gone]
    if shrunk.swapped and not shrunk.named_ops:
        idle.append("which op")
    return sentence(needs, idle)


def sentence(needs: list[str], idle: list[str]) -> str:
    listed = f"{', '.join(needs[:-1])} and {needs[-1]}" if len(needs) > 1 else "".join(needs)
    denied = ", ".join(f"not {topic}" for topic in idle)
    return f"needs {listed or 'nothing unusual'}" + (f"; {denied}" if denied else "")
