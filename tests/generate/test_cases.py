import collections
import itertools
import os
import subprocess
import sys

import pytest

from harness.campaign.generation import filter_of
from harness.errors import InputError
from harness.generate.cases import drawn_features, generate_case
from harness.generate.helper_cases import helper_case
from harness.generate.selection import picked
from harness.ir.edits.extra_calls import extra_calls
from harness.ir.filter import Filter
from harness.ir.layouts.registry import LAYOUTS
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import traits_in
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.dtypes import INEXACT, INTEGER, family
from harness.ops.op import base_label
from harness.ops.registry import catalogue, samples_of, varied_ops, varied_samples_of
from harness.protocol.requests import RunEager
from harness.store.options import FilterOptions
from tests.examples import drawn


@pytest.fixture(scope="module")
def cases():
    return [drawn(index) for index in range(300)]


@pytest.fixture(scope="module")
def plain_cases():
    """Those of the first 3,000 that draw no feature."""
    return [drawn(index) for index in range(3000) if not drawn_features(0, index)]


def test_case_depends_on_seed_and_index_alone(cases):
    code = (
        "import sys; from harness.generate.cases import generate_case as g;"
        "print(*(g(0, i).id for i in range(299, 249, -1)), 'torch' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == [*(case.id for case in cases[:249:-1]), "False"]
    assert generate_case(1, 0) != cases[0]


def test_any_300_cases_hold_every_layout_and_kind_of_type(cases):
    traits = collections.Counter(trait for case in cases for trait in case.traits)
    assert {trait for trait in LAYOUTS if traits[trait] >= 5} == set(LAYOUTS)
    types = {family(storage.dtype) for case in cases for storage in case.calls[0].storages}
    assert types == {"float", "half", "integer", "bool", "complex"}
    assert {len(case.program.lines) for case in cases} >= {1, 2, 3, 4, 5, 6}


def test_eager_accepts_nearly_every_case(cases, pool):
    results = list(pool.each(pool.ask, (RunEager(case, "eager") for case in cases)))
    assert sum(not (result.error or result.reason) for result in results) >= 0.95 * len(cases)
    assert not [result.reason for result in results if not result.inputs]  # the harness has failed


def test_any_300_cases_mix_every_mechanism(cases):
    found = collections.Counter(name for case in cases for name in traits_in(case))
    # Only a helper's input requires a gradient without a backward pass to follow.
    found["requires-grad"] = sum(
        "requires-grad" in traits_in(helper_case(0, n)) for n in range(300)
    )
    for name in ("whole-values", "wide-values"):  # only extra calls have these
        found[name] = sum(
            name in traits_in(extra.as_case()) for case in cases[:5] for extra in extra_calls(case)
        )
    drawn = [
        name for name, trait in TRAITS.items() if trait.topic not in (Topic.CONSTRUCT, Topic.STEPS)
    ]
    assert [name for name in drawn if not found[name] and name != "zero-tensor"] == []
    ops = " ".join(op for case in cases for op in case.program.ops)
    assert all(
        part in ops for part in ("(out=)", "_foreach_", "setitem", "resize_", "set_", "linalg.")
    )


def test_filter_chooses_indices_and_changes_no_case():
    wanted = Filter.parse(
        ops=["torch.kron", "aten.tril"], dtypes=["torch.Float32"], traits=["stepped"]
    )
    for index, case in itertools.islice(picked(wanted, 0), 5):
        assert case == generate_case(0, index)
        assert {"kron", "tril"} & set(
            map(base_label, case.program.ops)
        ) and "stepped" in case.traits
    with pytest.raises(InputError, match=r"--ops: .*Did you mean 'kron'"):
        filter_of(FilterOptions(ops=("krone",)))


def test_temporary_that_feeds_a_write_is_rarely_returned(plain_cases):
    programs = [case.program for case in plain_cases]
    fed = [
        (program.steps[0].results[0], program.outputs)
        for program in programs
        if len(program.lines) == len(program.steps) == 2
        and program.steps[1].writes == ("a",)
        and set(program.steps[0].results) & set(program.steps[1].reads)
    ]
    assert len(fed) >= 10 and sum(name in outputs for name, outputs in fed) < len(fed) / 2


def test_every_op_with_an_out_form_gets_it_within_5000_cases():
    written = {op for index in range(15, 5000, 16) for op in drawn(index).ops}
    wanted = [op for op in catalogue() if any(sample.out for sample in samples_of(op))]
    assert "nn.functional.avg_pool3d" in wanted
    labels = {base_label(op).rpartition(".")[2] for op in written if op.endswith("(out=)")}
    assert [op for op in wanted if op.rpartition(".")[2] not in labels] == []


def test_common_reduction_meets_every_integer_type_within_3000_cases(plain_cases):
    met = {
        case.calls[0].storages[0].dtype
        for case in plain_cases
        if any("= a.amin(" in line for line in case.program.lines)
    }
    assert met >= INTEGER


def test_every_16th_case_has_arguments_or_types_that_opinfo_lacks_and_eager_accepts(pool):
    cases = [generate_case(4, index) for index in range(13, 16 * 150, 16)]
    types = [{s.dtype for s in case.calls[0].storages} - {"bool"} for case in cases]
    assert sum(len(some & INEXACT) > 1 for some in types) >= 8
    assert sum("dtype=" in case.program.lines[-1] for case in cases) >= 3
    results = pool.each(pool.ask, (RunEager(case, "eager") for case in cases))
    assert sum(not (result.error or result.reason) for result in results) >= 140


def test_no_varied_sample_has_an_empty_operand():
    samples = [sample for op in varied_ops() for sample in varied_samples_of(op)]
    assert samples and not [s.call for s in samples if any(0 in o.shape for o in s.operands)]
