"""Under any test, a reduced case is valid, no larger, and still interesting."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.codec import decode, encode
from harness.generate.cases import generate_case
from harness.ir.case import FileCase, GeneratedCase
from harness.ir.edits.inputs import with_storages, with_views
from harness.ir.edits.steps import cut
from harness.ir.programs.node import Dim
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import traits_in
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.layout import Layout, Placed
from harness.ir.weight import numbers_in, weight
from harness.ops.op import base_label
from harness.triage.reduce.reducer import reduce
from tests.examples import NESTED, call_of, case_of

pytestmark = pytest.mark.unit
CASES = st.integers(0, 10**6).map(lambda index: generate_case(9, index)) | st.just(NESTED)


def result_of(case):
    namespace = {}
    exec(case.code, namespace)
    return namespace["fn"](*namespace["make_inputs"]())


def runs(case):
    try:
        result_of(case)
    except (RuntimeError, IndexError, TypeError):
        return False
    return True


@settings(max_examples=20)
@given(CASES, st.integers(0, 99))
def test_every_case_that_is_tried_is_valid_and_the_result_is_interesting_and_no_larger(case, seed):
    def is_interesting(trial):
        assert decode(GeneratedCase, json.loads(json.dumps(encode(trial)))) == trial
        compile(trial.code, "case", "exec")
        return trial == case or random.Random(f"{seed}{trial.id}").random() < 0.3

    small = reduce(case, is_interesting)
    assert is_interesting(small)
    assert len(small.ops) <= len(case.ops) and weight(small)[:1] <= weight(case)[:1]


@settings(max_examples=20)
@given(CASES, st.data())
def test_case_keeps_the_op_and_the_trait_that_it_needs_and_no_second_call(case, data):
    op = data.draw(st.sampled_from(case.ops or [None]))
    trait = TRAITS[data.draw(st.sampled_from(traits_in(case) or ["offset"]))]

    def is_interesting(trial):
        return (op is None or op in trial.ops) and trait.is_in(trial) == trait.is_in(case)

    small = reduce(case, is_interesting)
    assert is_interesting(small) and weight(small) <= weight(case)
    assert trait.topic == Topic.CHANGE or len(small.calls) == 1 + (trait.topic == Topic.CALLS)


def test_a_dim_is_not_reduced_like_a_size():
    tried = []

    def is_interesting(case):
        tried.extend(step for step in case.program.steps if step.label == "permute")
        return "permute" in case.ops and runs(case)

    small = reduce(case_of("v0 = a.permute(0, 3, 1, 2)", a=(3, 3, 3, 3)), is_interesting)
    for step in tried:
        assert sorted(dim.value for dim in step.args[1:]) == list(range(len(step.args) - 1))
    assert (small.program.steps[0].args[1:], small.placed[0][0].layout.shape) == ((Dim(0),), (2,))


def test_a_size_follows_the_input_and_a_constant_does_not():
    case = case_of("v0 = a.view(18, -1) * 18", a=(18,))
    small = reduce(case, lambda trial: "view" in trial.code and runs(trial))
    assert small.program.lines == ("v0 = a.view(2, -1) * 18",)


def test_write_inside_an_expression_is_not_dead_code():
    case = case_of("v1 = a.add_(1) * 2", "v2 = b.sin()", "v0 = a.flip(0)", a=(2,), b=(2,))
    small = reduce(case, lambda trial: "add_" in trial.code and "flip" in trial.ops)
    assert small.ops == ("mul", "flip")


@pytest.mark.parametrize("construct", ["loop", "no-grad-block", "checkpoint", "cond"])
def test_only_the_construct_that_matters_stays(construct):
    small = reduce(NESTED, TRAITS[construct].is_in)
    assert [node.spelling for node in small.program.constructs] == [construct]


def test_step_is_taken_out_of_the_blocks_that_it_does_not_need():
    small = reduce(NESTED, lambda case: "roll" in case.ops)
    assert small.program.lines == ("v0 = a.roll(1, 0)",)


def test_symbol_stays_where_the_calls_differ_in_size():
    case = replace(
        case_of("v0 = a.view(a.shape[0], 1)", a=(5,)), calls=(call_of((5,)), call_of((7,)))
    )

    def fits_every_call(trial):
        sizes = {call[0].layout.shape for call in trial.placed}
        return (
            "view" in trial.ops
            and len(sizes) > 1
            and all(runs(trial.keeping([at])) for at in (0, 1))
        )

    assert reduce(case, fits_every_call).program.lines == ("v0 = a.view(a.shape[0], 1)",)


def test_case_file_goes_through_the_same_reducer():
    odd, plain = (
        Placed("float32", Layout((2, 3), (1, 4), 5), 0, 20),
        Placed("float32", Layout((3,), (2,)), 1, 5),
    )
    case = FileCase("file", "", inputs=((odd, plain),) * 3)
    small = reduce(case, lambda trial: "permuted" in trial.traits)
    assert [[tensor.layout for tensor in call] for call in small.placed] == [
        [Layout((2, 3), (1, 2)), Layout((3,), (1,))]
    ]


def test_plain_op_default_arguments_and_public_spelling_are_tried():
    case = case_of("v0 = torch.masked.median(a, 0, keepdim=True)", a=(4,))
    case = with_views(case, lambda view: replace(view, lazy="neg"))
    small = reduce(case, lambda c: "median" in c.code and TRAITS["neg"].is_in(c))
    assert small.program.body[0] == "v0 = torch.median(a, 0)" and "_neg_view" not in small.code


def test_out_is_dropped_where_the_op_alone_is_enough():
    case = case_of("torch.cumsum(a, 0, out=b)", outputs=(), a=(4,), b=(4,))
    assert reduce(case, lambda c: "cumsum" in c.code).ops == ("cumsum",)


def test_storage_that_an_argument_keeps_large_gets_small():
    case = case_of("v0 = a.as_strided((2,), (3,), 400)", a=Layout((2,), (200,), 248))

    def fits(c):
        numbers = numbers_in(c)
        return (
            c.ops == ("as_strided",)
            and "stepped" in c.traits
            and sum(numbers) < c.calls[0].storages[0].size
        )

    assert reduce(case, fits).calls[0].storages[0].size <= 12


def test_op_that_only_reads_two_shared_inputs_is_swapped_once_their_shapes_fit():
    case = case_of("v0 = a.select_scatter(b, 1, 0)", a=(5, 3), b=(5,))
    [call] = case.calls
    views = tuple(replace(view, storage=0) for view in call.views)
    case = replace(case, calls=(replace(call, storages=call.storages[:1], views=views),))

    def is_interesting(trial):
        reads = {name for step in trial.program.steps for name in step.reads}
        return len(reads) == 2 and "shared" in trial.traits and runs(trial)

    assert reduce(case, is_interesting).program.body[0] == "v0 = a + b"


@pytest.mark.parametrize("check", ["isnan", "isposinf", "isneginf"])
def test_special_value_moves_to_the_front_of_a_smaller_tensor(check):
    case = with_storages(
        case_of("v0 = a + 5", a=(40,)), lambda s: replace(s, fill="special", seed=1)
    )

    def is_interesting(trial):
        namespace = {}
        exec(trial.code, namespace)
        return bool(getattr(namespace["make_inputs"]()[0], check)().any())

    assert reduce(case, is_interesting).calls[0].storages[0].size <= 4


def test_view_of_an_input_becomes_an_input_with_the_same_values():
    case = case_of("v0 = a.t()", "v1 = v0 + 5", outputs=["v1"], a=(2, 3))
    case = with_storages(case, lambda storage: replace(storage, fill="mixed", seed=31))
    transposed = Placed("float32", Layout((3, 2), (1, 3)))
    plain = cut(case, case.program.steps[0], lambda _: [transposed])
    assert plain.ops == ("add",) and "permuted" in plain.traits
    assert result_of(plain).equal(result_of(case))


def test_offset_that_only_picks_an_infinity_is_no_part_of_the_bug():
    case = case_of("v0 = a + 5", a=(1,)).with_layouts(lambda layout: replace(layout, offset=12))
    case = with_storages(case, lambda s: replace(s, fill="special", seed=0))

    def is_interesting(trial):
        namespace = {}
        exec(trial.code, namespace)
        return bool(namespace["make_inputs"]()[0].isposinf().any())

    assert is_interesting(case) and "offset" not in reduce(case, is_interesting).traits


@pytest.mark.parametrize(
    ("line", "shapes"),
    [
        ("a.remainder_(b)", {"a": (3,), "b": (3,)}),
        ("torch.remainder(a, 2, out=b)", {"a": (3,), "b": (3,)}),
        ("torch.nn.functional.elu(a, inplace=True)", {"a": (3,)}),
    ],
)
def test_write_becomes_the_plain_form_only_if_that_shows_the_bug_too(line, shapes):
    case = case_of(line, outputs=("a",), **shapes)
    (written,) = case.ops
    plain = base_label(written)

    def in_any_form(trial):
        return plain in map(base_label, trial.ops) and runs(trial)

    small = reduce(case, in_any_form)
    assert small.ops == (plain,) and small.program.outputs == small.program.steps[0].results
    assert reduce(case, lambda trial: written in trial.ops).ops == (written,)


@pytest.mark.parametrize("output", ["v0", "v1"])
def test_op_with_two_results_is_not_named_for_a_bug_of_any_op(output):
    case = case_of("v0, v1 = torch.nanmedian(a, dim=0)", outputs=(output,), a=(3,))
    small = reduce(case, lambda trial: bool(trial.ops and trial.program.outputs) and runs(trial))
    assert small.ops == ("add",)
