"""A second fault in the op of a known finding is new. The backend is simulated."""

from dataclasses import replace

import pytest

from harness.ir.edits.arguments import labels_in, without_argument
from harness.ir.edits.inputs import retyped
from harness.ir.properties.traits import dtypes_in
from harness.ir.tensors.layout import Layout
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Kind, Status
from harness.triage.dedup.deduplicator import Failure
from tests.examples import case_of
from tests.triage.test_deduplicator import AT_OFFSET, BACKEND, FLIP, OFFSET, WRONG, Simulated, error

pytestmark = pytest.mark.unit
OTHERWISE = replace(WRONG, actual="3")
RESIZE = "nn.functional.interpolate"


def resizing(arguments=""):
    return case_of(f"v0 = torch.{RESIZE}(a, scale_factor=1.1{arguments})", a=(2, 2, 2))


def flipping(dtype="float32", layout=(4,)):
    return retyped(case_of("v0 = a.flip(0)", a=layout), ["float32"], dtype)


def is_linear(case):
    return 'mode="linear"' in case.code


def flips(*dtypes):
    return lambda case: FLIP[0](case) and not dtypes_in(case).isdisjoint(dtypes)


def identified(backend, case, known):
    row = backend.ask_again(Compare(case, BACKEND))
    return backend.dedup(known).identified(Failure(row, ((case, row),)))


NEAREST = (lambda case: RESIZE in case.ops and not is_linear(case), WRONG)
LINEAR = (is_linear, OTHERWISE)


def test_another_mode_is_another_bug_and_reduction_does_not_slip_back():
    known = Simulated(NEAREST).find(resizing())
    backend, case = Simulated(NEAREST, LINEAR), resizing(', mode="linear"')
    assert backend.examine(case, known).unexplained
    assert identified(backend, case, known).signature.arguments == ('mode="linear"',)


def test_argument_that_changes_nothing_is_the_same_bug():
    known = Simulated(NEAREST).find(resizing())
    failure = Simulated(NEAREST).examine(resizing(', mode="nearest"'), known)
    assert (failure.findings, failure.unexplained) == ((known.id,), ())


def test_faults_in_eval_and_in_training_mode_have_two_ids():
    def finding(is_training):
        def fires(case):
            return "batch_norm" in case.code and ("training=True" in case.code) == is_training

        line = f"v0 = torch.nn.functional.batch_norm(a, b, c, training={is_training})"
        return Simulated((fires, WRONG)).find(case_of(line, a=(2, 2), b=(2,), c=(2,)))

    assert finding(True).signature.arguments == ("training=True",)
    assert finding(True).id != finding(False).id


@pytest.mark.parametrize("is_old_entry", [False, True])
def test_bug_that_needs_an_argument_explains_no_case_without_it(is_old_entry):
    known = Simulated(LINEAR).find(resizing(', mode="linear"'))
    if is_old_entry:
        signature = replace(known.signature, arguments=())
        known = replace(known, signature=signature, ablation=f"without op {RESIZE}")
    assert Simulated(LINEAR).examine(known.case, known).findings == (known.id,)
    cubic = (lambda case: "cubic" in case.code, OTHERWISE)
    assert Simulated(LINEAR, cubic).examine(resizing(', mode="cubic"'), known).unexplained


@pytest.mark.parametrize("is_old_entry", [False, True])
def test_another_dtype_of_the_family_is_another_bug(is_old_entry):
    of_bytes = (flips("uint8", "int8"), WRONG)
    known = Simulated(of_bytes).find(flipping("uint8"))
    assert known.signature.dtypes == ("int8", "uint8")
    if is_old_entry:
        known = replace(known, signature=replace(known.signature, dtypes=()))
    backend = Simulated(of_bytes, (flips("int64"), OTHERWISE))
    assert backend.examine(flipping("int8"), known).findings == (known.id,)
    assert backend.examine(flipping("int64"), known).unexplained


def test_layout_that_the_known_bug_needs_is_not_waived_for_a_longer_program():
    old = (lambda case: FLIP[0](case) and OFFSET[0](case), WRONG)
    known = Simulated(old).find(flipping(layout=AT_OFFSET))
    for layout in ((4,), AT_OFFSET):
        case = case_of("v1 = a.flip(0)", "v0 = v1.sin()", a=layout)
        assert Simulated(FLIP).examine(case, known).unexplained
    assert Simulated(old).examine(case, known).findings == (known.id,)


def test_layout_that_the_known_bug_does_not_need_is_another_bug():
    of_fives = (lambda case: FLIP[0](case) and case.placed[0][0].layout.shape == (5,), WRONG)
    known = Simulated(of_fives).find(flipping(layout=(5,)))
    stepped = (lambda case: FLIP[0](case) and "stepped" in case.traits, WRONG)
    backend = Simulated(of_fives, stepped)
    assert backend.examine(flipping(layout=Layout((4,), (2,))), known).unexplained
    assert Simulated(of_fives).examine(flipping(layout=Layout((5,), (2,))), known).findings


def test_error_at_a_known_site_leaves_the_other_diffs_of_its_row():
    raises = (FLIP[0], replace(error("IndexError: no"), site="bridge.run: return xs[i]", call=2))
    known = Simulated(raises).find(flipping())
    drift = (OFFSET[0], Diff(Kind.STRIDE, "output", "(1,)", "(2,)"))
    failure = Simulated(raises, drift).examine(flipping(layout=AT_OFFSET), known)
    assert (failure.findings, failure.unexplained[0][1].kinds) == ((known.id,), "stride")


def test_skipped_trial_mends_nothing():
    class Declining(Simulated):
        def ask_again(self, request, isolation=""):
            if isinstance(request, Compare) and "flip" not in request.case.ops:
                return request.verdict(Status.SKIPPED, "it declines")
            return super().ask_again(request)

    known = Simulated(FLIP).find(flipping())
    case = case_of("v1 = a.flip(0)", "v0 = v1.sin()", a=(4,))
    backend = Declining(FLIP)
    assert backend.dedup(known).examine(case, backend.ask_again(Compare(case, BACKEND))).unexplained


@pytest.mark.parametrize("backend", ["inductor-triton", "inductor@cuda"], ids=["kernels", "device"])
def test_bug_of_the_cpu_does_not_cover_a_backend_that_gets_its_case_right(backend):
    class WithOwnKernels(Simulated):
        def ask_again(self, request, isolation=""):
            self.bugs = ((OFFSET[0], OTHERWISE),) if request.backend == backend else (FLIP,)
            return super().ask_again(request)

    known = Simulated(FLIP).find(flipping())
    known = replace(known, signature=replace(known.signature, stage="inductor"))
    machine, case = WithOwnKernels(), flipping(layout=AT_OFFSET)
    assert (
        machine.dedup(known).examine(case, machine.ask_again(Compare(case, backend))).findings == ()
    )


def test_argument_is_named_alike_by_position_and_by_keyword():
    lines = ("v0 = a.amax(0, True)", "v0 = a.amax(dim=0, keepdim=True)")
    assert [labels_in(case_of(line, a=(2,)), ["amax"]) for line in lines] == [{"keepdim=True"}] * 2
    case = case_of("v0 = torch.nn.functional.avg_pool2d(a, 2, 1, 1, True)", a=(1, 4, 4))
    edited = without_argument(case, ["nn.functional.avg_pool2d"], "stride")
    assert "avg_pool2d(a, 2, padding=1, ceil_mode=True)" in edited.code


def test_row_that_only_reduction_tied_to_a_finding_follows_the_ablation_that_leaves_it_failing():
    both = (lambda case: {"flip", "cumsum"} <= {*case.ops}, WRONG)
    case = case_of("v0 = a.flip(0)", "v1 = v0.cumsum(0)", "v2 = v1.sin()", a=(4,))
    case = replace(case, program=replace(case.program, outputs=("v2",)))
    known = Simulated(both).find(case)
    backend = Simulated(both, (lambda case: "cumsum" in case.ops, OTHERWISE))
    dedup, row = backend.dedup(known), backend.ask_again(Compare(case, BACKEND))
    failure = Failure(row, ((case, row),), by_ablation=False)
    [(rest, _)] = dedup.without(failure, dedup.evidence_for(known, row)).unexplained
    assert "cumsum" in rest.ops and "flip" not in rest.ops


def test_error_that_has_no_site_on_this_release_is_explained_by_its_ablation():
    raised = error("ValueError: cannot view that")
    known = Simulated((FLIP[0], replace(raised, site="utils.fake: raise"))).find(flipping())
    assert known.signature.site
    backend = Simulated((lambda case: bool({"flip", "roll"} & {*case.ops}), raised))
    assert backend.examine(flipping(), known).findings == (known.id,)
    assert backend.examine(case_of("v0 = a.roll(1)", a=(4,)), known).unexplained


def test_error_of_dynamic_shapes_explains_the_same_error_on_a_call_that_recompiles():
    raised = error("RuntimeError: cannot call numel on symbolic sizes")
    symbolic = (lambda case: FLIP[0](case) and (case.dynamic or len(case.calls) > 1), raised)
    known = Simulated(symbolic).find(replace(flipping(), dynamic=True))
    twice = replace(flipping(), calls=(*flipping().calls, *flipping(layout=(5,)).calls))
    assert Simulated(symbolic).examine(twice, known).findings == (known.id,)
    for second in (error("RuntimeError: a guard has failed"), WRONG):
        dynamic = (lambda case: FLIP[0](case) and case.dynamic, raised)
        backend = Simulated(dynamic, (lambda case: len(case.calls) > 1, second))
        assert backend.examine(twice, known).unexplained
