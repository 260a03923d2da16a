"""Whether two reduced findings have one cause, although their signatures differ."""

from dataclasses import dataclass
from typing import get_args

from harness.ir.case import Case
from harness.ir.properties.registry import has
from harness.protocol.names import BUILT_IN, BackendName, without_device
from harness.protocol.requests import AsIf
from harness.protocol.verdict import Kind
from harness.store.finding import NO_ABLATION, Finding, Signature
from harness.triage.dedup.ablation import ablated, could_have, named_ops, signature_of
from harness.triage.dedup.signature import SHAPE_TRAITS, raise_alike
from harness.triage.trials import SymptomTest, Trials

_IMITATIONS: tuple[AsIf, ...] = get_args(AsIf)[2:]
_EAGER = {"eager", "contiguous"}
# They share fake tensors, meta functions and functionalization.
_TRACING = {*BUILT_IN} - {"xla", "xla-dynamo", *_EAGER}


@dataclass(frozen=True, slots=True)
class Causes:
    trials: Trials

    def may_be_one(self, a: Finding, b: Finding) -> bool:
        """It runs nothing, so that a known finding need not be replayed for it."""
        return a.stage == b.stage or (_share_code(a, b) and _need_alike(a, b))

    def are_one(self, a: Finding, b: Finding) -> bool:
        if _errors_differ(a, b):
            return False
        return _have_one_site(a, b) or _have_one_switch(a, b) or self._mend_each_other(a, b)

    def imitation(self, a: Finding, b: Finding) -> AsIf:
        """What the backend does to any op, if that explains both."""
        pairs = ((a, b), (b, a)) if a.stage == b.stage else ()
        fitting = [
            how
            for how in _IMITATIONS
            if any(_is_wider(wide, narrow, how) for wide, narrow in pairs)
            and all(self._is_imitated(finding, how) for finding in (a, b))
        ]

        def unexplained(how: AsIf) -> int:
            return sum(len(self.trials.as_if(_case(f), f.stage, how).diffs) for f in (a, b))

        return min(fitting, key=unexplained) if fitting else ""

    def _is_imitated(self, finding: Finding, as_if: AsIf) -> bool:
        return self._test(finding).is_imitated(_case(finding), as_if)

    def _mend_each_other(self, a: Finding, b: Finding) -> bool:
        if not _need_alike(a, b) or (a.stage == b.stage and _has_site(a) != _has_site(b)):
            return False
        shows_in_other = self._test(a)(_case(b)) or self._test(b)(_case(a))
        return (a.stage == b.stage or shows_in_other) and self._mends(a, b) and self._mends(b, a)

    def _mends(self, finding: Finding, other: Finding) -> bool:
        test = self._test(other)
        cases = ablated(finding.ablation, _case(other), test.outputs)
        return cases is not None and all(map(test.is_gone, cases))

    def _test(self, finding: Finding) -> SymptomTest:
        return SymptomTest(self.trials, finding.stage, signature_of(finding).kind, "", "clean")


def _case(finding: Finding) -> Case:
    assert finding.case is not None
    return finding.case


def _share_code(a: Finding, b: Finding) -> bool:
    paths = {BackendName.parse(finding.stage).path for finding in (a, b)}
    return paths <= _TRACING or paths <= _EAGER


def _essentials(finding: Finding) -> Signature:
    """Without the kinds of step and the shapes, which only decide how a bug shows."""
    full = signature_of(finding)
    traits = tuple(name for name in full.traits if name not in SHAPE_TRAITS)
    return Signature(full.version, full.stage, full.kind, tuple(named_ops(full)), traits)


def _need_alike(a: Finding, b: Finding) -> bool:
    needs = [_essentials(finding) for finding in (a, b)]
    if NO_ABLATION in (a.ablation, b.ablation) or not all(n.ops or n.traits for n in needs):
        return False
    return could_have(needs[0], _case(b)) and could_have(needs[1], _case(a))


def _is_wider(wide: Finding, narrow: Finding, as_if: AsIf) -> bool:
    """A view op can make the non-contiguous output for which `wide` needs such an input."""
    needs = _essentials(wide)
    given = {"non-contiguous"} if as_if == "it makes its outputs contiguous" else set()
    return not needs.ops and all(has(_case(narrow), n) for n in {*needs.traits} - given)


def _has_site(finding: Finding) -> bool:
    return bool(finding.diff and finding.diff.site)


def _errors_differ(a: Finding, b: Finding) -> bool:
    if not (a.diff and b.diff and a.diff.kind == b.diff.kind == Kind.ERROR):
        return False
    return not raise_alike(a.diff, b.diff)


def _have_one_site(a: Finding, b: Finding) -> bool:
    return bool(a.diff and b.diff and raise_alike(a.diff, b.diff, anywhere=False))


def _have_one_switch(a: Finding, b: Finding) -> bool:
    """Falling back from one lowering changes what is fused, which hides many an unrelated bug."""
    is_named = " pass " in a.location or a.location.startswith("decomposition ")
    is_alike = without_device(a.stage) == without_device(b.stage) and a.severity == b.severity
    return is_named and is_alike and a.location == b.location
