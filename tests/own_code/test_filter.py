"""`--only`, `--without`, and what a backend declares."""

import json

import pytest

from harness.errors import InputError
from harness.generate.narrowed import narrowed_case
from harness.ir.filter import Filter, Name, declarable
from harness.protocol.requests import Compare
from tests.examples import case_of
from tests.test_docs import blocks, save_files, shell

unit = pytest.mark.unit


def cases(only="", without=""):
    scope = Filter.parse(only=only.split(), without=without.split())
    return [narrowed_case(scope, {}, 0, index) for index in range(25)]


def dtypes(found):
    return {storage.dtype for case in found for call in case.calls for storage in call.storages}


@unit
def test_only_narrows_what_it_names_and_leaves_the_rest_free():
    found = cases("add mul")
    assert {op.removesuffix("(out=)") for c in found for op in c.ops} == {
        "add",
        "add_",
        "mul",
        "mul_",
    }
    assert len(dtypes(found)) > 3
    found = cases("int8 permuted loop")
    assert dtypes(found) == {"int8"}
    assert {trait for case in found for trait in case.traits} == {"contiguous", "permuted"}
    assert {node.spelling for case in found for node in case.program.constructs} == {"loop"}
    assert len({op for case in found for op in case.ops}) > 15


@unit
def test_without_holds_for_every_case():
    for case in cases(without="dynamic write offset float32 getitem"):
        assert not case.dynamic and len({(*(p.layout.shape for p in c),) for c in case.placed}) == 1
        assert not any(step.writes for step in case.program.steps)
        assert "offset" not in case.traits and "getitem" not in case.ops
        assert "float32" not in dtypes([case])


@unit
@pytest.mark.parametrize(
    "name", ["aten.convolution", "aten::convolution", "torch.ops.aten.convolution.default"]
)
def test_aten_name_stands_for_the_ops_that_dispatch_to_it(name):
    assert not Filter.parse(without=[name]).allows("op", "nn.functional.conv2d")
    only = Filter.parse(only=[name])
    assert only.allows("op", "nn.functional.conv2d") and not only.allows("op", "add")


@unit
@pytest.mark.parametrize(
    "name", [Name("op", "contiguous"), Name("layout", "contiguous"), Name("op", "neg")]
)
def test_name_that_is_printed_means_that_again(name):
    banned = Filter.parse(without=[declarable(name)]).banned
    assert name in banned and {other.group for other in banned} == {name.group}


@unit
def test_misspelt_or_impossible_scope_is_an_error(monkeypatch):
    monkeypatch.setattr("harness.generate.narrowed._ATTEMPTS", 60)
    with pytest.raises(ValueError, match="Did you mean 'permuted'"):
        Filter.parse(only=["permutd"])
    with pytest.raises(InputError, match="no generated case fits"):
        cases("linalg.svd bool")


def test_declaration_skips_by_name_and_by_message_and_hides_no_wrong_answer(pool):
    def row(step):
        return pool.ask(Compare(case_of(step, a=(4,)), "tests.planted:choosy"))

    assert row("v0 = a.cos()").reason == "its declaration excludes the op cos"
    assert row("v0 = a.sin()").reason == "declared unsupported: RuntimeError: no kernel for sin"
    assert row("v0 = a.tanh()").kinds == "error"
    assert row("v0 = a.exp()").kinds == "values"


def test_recipe_ends_in_a_declaration_with_which_nothing_is_refused(tmp_path, table):
    save_files("backends.md", tmp_path)
    line = blocks("backends.md", "sh")[-1].strip()
    declared = json.loads(shell(line, tmp_path).stdout.split("attribute: ")[1].splitlines()[0])
    assert declared == {"without": ["complex64"]}
    support = {row["name"]: row for row in table("run/support.csv")}
    assert int(support["complex64"]["refused"]) > 0 < int(support["float32"]["executed"])
    with (tmp_path / "toy_backend.py").open("a") as file:
        file.write(f"compile_graph.stridediff |= {declared}\n")
    shell(line.replace("--out run", "--no-triage --out again"), tmp_path)
    assert {row["refused"] for row in table("again/support.csv")} == {"0"}


@unit
@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("ops", "tril"),
        ("ops", "torch.flip"),
        ("dtypes", "complex"),
        ("dtypes", "half"),
        ("traits", "Graph_Break"),
        ("traits", "write"),
    ],
)
def test_every_option_of_the_filter_reads_a_name_alike(option, text):
    [required] = Filter.parse(**{option: [text]}).required
    assert required == Filter.parse(without=[text]).banned >= Filter.parse(only=[text]).wanted


@unit
@pytest.mark.parametrize(
    ("option", "text"), [("ops", "float32"), ("dtypes", "flip"), ("traits", "flip")]
)
def test_name_of_another_group_is_an_error(option, text):
    with pytest.raises(ValueError, match=f"'{text}' is no {option[:-1]}"):
        Filter.parse(**{option: [text]})
