"""From a reduced case to what the bug needs: its signature, and the ablation that takes that away."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits.arguments import labels_in, without_argument
from harness.ir.edits.inputs import retyped
from harness.ir.programs.labels import CATEGORIES, category, family
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import BY_PRODUCTS, traits_in
from harness.ir.properties.traits import DTYPE_TRAITS, STRIDE_TRAITS, TRAITS
from harness.ir.tensors.layout import Layout
from harness.ir.tensors.style import plainest
from harness.ops import registry
from harness.ops.op import Tag
from harness.protocol.error_text import are_alike, without_numbers
from harness.protocol.names import BackendName
from harness.protocol.verdict import Diff, Kind
from harness.store.finding import NO_ABLATION, Signature
from harness.store.migrations import SIGNATURE_VERSION
from harness.triage.ablation import ablated, ablations_for, named_ops
from harness.triage.trials import SymptomTest

_GENERAL = ("non-contiguous", "not-float32")  # each stands for several others
SHAPE_TRAITS = ("long-dim", "several-dims")
# A backend that mixes up views of one storage shows any of these, by the luck of their shapes.
_OF_MIXED_VIEWS = (Kind.VALUES, Kind.SHAPE, Kind.ERROR, Kind.STRIDE)


def symptoms_of(signature: Signature) -> tuple[Kind, ...]:
    """What the bug may show as. Never anything graver than its kind, which would be news."""
    mixes = _mixes_views(signature.traits) or any(map(_is_storage_relative, signature.ops))
    if mixes and signature.kind in _OF_MIXED_VIEWS:
        return _OF_MIXED_VIEWS[_OF_MIXED_VIEWS.index(signature.kind) :]
    return (signature.kind,)


def raise_alike(a: Diff, b: Diff, *, anywhere: bool = True) -> bool:
    """Unless `anywhere`, at one site and in the same words, which makes two errors one bug."""
    if anywhere:
        return are_alike(a.actual, b.actual)
    return bool(a.site) and (a.site, without_numbers(a.actual)) == (
        b.site,
        without_numbers(b.actual),
    )


def with_error(signature: Signature, diff: Diff) -> Signature:
    if diff.kind != Kind.ERROR:
        return signature
    if _mixes_views(signature.traits):  # which error they give is the luck of their shapes
        return replace(signature, site=_function(diff))
    return replace(signature, error=without_numbers(diff.actual), site=diff.site)


def is_its_error(signature: Signature, own: Diff, diff: Diff) -> bool:
    """Whether the error `diff` could come from a bug whose own case gives `own`."""
    if signature.site and own.site:  # another release may raise it from elsewhere
        return (
            raise_alike(own, diff, anywhere=False)
            if signature.error
            else _function(own) == _function(diff)
        )
    if len(symptoms_of(signature)) > 1:  # an op may well raise on mixed-up views
        return _function(diff) in ("", _function(own))
    return raise_alike(own, diff)


def _function(diff: Diff) -> str:
    return diff.site.partition(":")[0]


def _mixes_views(traits: Iterable[str]) -> bool:
    return any(TRAITS[name].mixes_views for name in traits)


def is_geometric(signature: Signature) -> bool:
    """Whether layouts only decide how its inputs overlap, or which elements its op reaches."""
    by_trait = any(TRAITS[name].is_geometric for name in signature.traits)
    return by_trait or any(map(_is_storage_relative, signature.ops))


def needed_arguments(
    case: GeneratedCase, ops: Collection[str], test: SymptomTest
) -> tuple[str, ...]:
    """Those of `ops` without which `case` is right."""
    edited = {name: without_argument(case, ops, name) for name in sorted(labels_in(case, ops))}
    test.prefetch(filter(None, edited.values()))
    return tuple(name for name, other in edited.items() if other and test.is_gone(other))


def _is_storage_relative(label: str) -> bool:
    op = registry.labels().get(label)
    return op is not None and Tag.STORAGE_RELATIVE in op.tags


def file_signature(case: Case, stage: str, kind: Kind, *, is_variant: bool = False) -> Signature:
    """A file's ops cannot be taken apart. Its layouts count only if we changed them."""
    traits = odd_layouts(case) if is_variant else ()
    return Signature(SIGNATURE_VERSION, stage, kind, (), traits, case.as_written.id)


def odd_layouts(case: Case) -> tuple[str, ...]:
    return tuple(name for name in case.traits if name not in {*BY_PRODUCTS, "contiguous"})


@dataclass(frozen=True, slots=True)
class Needs:
    """Asks what a reduced case cannot do without."""

    case: GeneratedCase
    named_ops: Collection[str]  # the families that no plain op could stand in for
    test: SymptomTest

    def signature(self, stage: str) -> Signature:
        traits, steps = self._traits(), self.case.program.steps
        ops = set()
        for step in steps:
            name, kind = family(step), category(step)
            # Which view of a shared input shows a bug is, like its layout, a matter of geometry.
            is_view = kind == "view" or name == "setitem"
            incidental = _mixes_views(traits) and is_view and not _is_storage_relative(name)
            ops.add(name if name in self.named_ops and not incidental else kind)
        ops.discard("")
        # Functionalization swaps a write for an op that lays out its result afresh, whichever it is.
        relaid = BackendName.parse(stage).registration.functionalizes and any(
            s.targets for s in steps
        )
        if self.test.symptom == Kind.STRIDE and relaid and not _mixes_views(traits):
            ops, traits = {"write"}, set()
        if not traits and ops <= set(CATEGORIES):
            # Shapes reduce unevenly, so they count only when nothing else tells bugs apart.
            traits = set(filter(self._needs, SHAPE_TRAITS))
        needs = tuple(sorted(ops)), tuple(sorted(traits))
        signature = Signature(SIGNATURE_VERSION, stage, self.test.symptom, *needs)
        arguments = needed_arguments(self.case, named_ops(signature), self.test)
        return replace(signature, arguments=arguments, dtypes=self.dtypes(traits))

    def dtypes(self, traits: Collection[str]) -> tuple[str, ...]:
        """If one of `traits` is a family of dtypes, and the case is right in some: the others."""
        families = [DTYPE_TRAITS[name] for name in traits if name in DTYPE_TRAITS]
        if len(families) != 1 or self.test.symptom == Kind.ERROR:
            return ()
        cases = {dtype: retyped(self.case, families[0], dtype) for dtype in sorted(families[0])}
        self.test.prefetch(cases.values())
        left = tuple(dtype for dtype, case in cases.items() if not self.test.is_gone(case))
        return left if len(left) < len(cases) else ()

    def ablation(self, signature: Signature) -> str:
        for ablation in ablations_for(signature):
            cases = ablated(ablation, self.case, named_ops(signature), self.test.outputs)
            if cases and all(map(self.test.is_gone, cases)):
                return ablation
        return next(reversed(ablations_for(signature)), NO_ABLATION)

    def _needs(self, name: str) -> bool:
        return TRAITS[name].is_in(self.case) and self.test.is_gone(TRAITS[name].without(self.case))

    def _traits(self) -> set[str]:
        names = [name for name in TRAITS if name not in (*_GENERAL, *SHAPE_TRAITS)]
        self.test.prefetch(TRAITS[name].without(self.case) for name in traits_in(self.case))
        needed = {
            name for name in names if TRAITS[name].topic != Topic.LAYOUT and self._needs(name)
        }
        by_geometry = any(TRAITS[name].is_geometric for name in needed)
        if not by_geometry and not any(map(_is_storage_relative, self.named_ops)):
            needed |= set(filter(self._needs, names))
        needed -= {TRAITS[name].implies for name in needed}
        if "channels-last" in needed:
            needed.discard("channels-last" if self._shows_as("permuted") else "permuted")
        strides = needed.intersection(STRIDE_TRAITS)
        if len(strides) == 1 and all(map(self._shows_as, ("permuted", "stepped", "padded"))):
            needed = needed - strides | {"non-contiguous"}
        if strides and self.case.custom_ops:  # a kernel that ignores strides has one bug
            needed = needed - strides | {"non-contiguous"}
        types = needed.intersection(DTYPE_TRAITS)
        if len(types) == 1 and all(map(self._shows_in, ("float64", "int32", "bfloat16"))):
            needed = needed - types | {"not-float32"}
        return needed

    def _shows_as(self, trait: str) -> bool:
        def change(layout: Layout) -> Layout:
            return layout if layout.is_contiguous else plainest(trait, layout)

        other = self.case.with_layouts(change)
        return trait in other.traits and self.test(other)

    def _shows_in(self, dtype: str) -> bool:
        odd = {name for dtypes in DTYPE_TRAITS.values() for name in dtypes}
        return self.test(retyped(self.case, odd, dtype))
