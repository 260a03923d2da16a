"""What is printed, read or stored is the same program."""

import json
import math

import pytest
import tomli
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from harness.ir.programs.node import CONSTANTS, OPAQUE, Symbol, Torch, Var, call
from harness.ir.programs.node_data import node_from_data, node_to_data
from harness.ir.programs.parser import parse_step
from harness.ir.programs.printer import expression, lines_of
from harness.ir.programs.program import Program
from tests.examples import NESTED, drawn

pytestmark = pytest.mark.unit
VARIABLES = st.sampled_from([Var("a"), Var("b")])
LITERALS = (
    st.sampled_from([None, True, ..., -0.0, math.inf, -math.inf, math.nan, 1e-7])
    | st.integers(-9, 2**40)
    | st.floats(allow_nan=False)
    | st.text("a\"'\\{\né😀", max_size=3)
    | st.sampled_from(sorted(CONSTANTS)).map(Torch)
    | st.builds(Symbol, st.just("a"), st.integers(-2, 2))
)
BOUNDS = st.none() | st.integers(-3, 3)
INDICES = st.builds(slice, BOUNDS, BOUNDS, BOUNDS) | st.integers(-3, 3) | VARIABLES
OPERATORS = ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "{} ** {}", "{} < {}", "{} & {}"]


def nodes(tensors):
    values = tensors | LITERALS
    arguments = values | st.lists(values, max_size=2) | st.lists(values, max_size=2).map(tuple)
    return st.one_of(
        st.builds(call, st.sampled_from(OPERATORS), values, values),
        st.builds(call, st.sampled_from(["-{}", "~{}", "{}.mT"]), tensors),
        st.builds(
            call,
            st.just("{}[{}]"),
            tensors,
            INDICES | st.lists(INDICES, min_size=2, max_size=3).map(tuple),
        ),
        st.builds(
            call,
            st.sampled_from([".view", ".permute", "torch.cat"]),
            tensors,
            arguments,
            dim=arguments,
        ),
    )


NODES = nodes(st.recursive(VARIABLES, nodes, max_leaves=3))


@given(NODES, st.sampled_from([(), ("v",), ("v", "w")]))
def test_printed_step_reads_back_as_the_same_node(node, results):
    [line] = lines_of([node.into(*results)])
    assert parse_step(line) == node.into(*results)


@given(NODES)
def test_stored_node_reads_back_from_json_and_from_toml(node):
    assert node_from_data(json.loads(json.dumps(node_to_data(node), allow_nan=False))) == node
    assert node_from_data(tomli.loads(tomlkit.dumps({"n": node_to_data(node)}))["n"]) == node


def test_generated_programs_read_back_from_their_lines():
    for program in (drawn(index).program for index in range(300)):
        if not program.constructs:  # blocks are stored only as nodes
            parts = program.inputs, program.lines, program.outputs, program.numbers
            assert Program.parse(*parts) == program


def test_nested_operators_keep_their_meaning():
    node = call("{} ** {}", -2, call("{} - {}", 5, call("{} - {}", 4, 1)))
    assert eval(expression(node)) == 4


def test_blocks_print_as_plain_python():
    assert "\n".join(NESTED.program.body) == (
        """\
v0 = a.flip(0)
for _ in range(3):
    v0.add_(b)
    with torch.no_grad():
        v1 = v0 * 2
def _checkpoint2(v1, a):
    v2 = v1.sin()
    v3 = v2.view(a.shape[0], -1)
    return v3
v3 = torch.utils.checkpoint.checkpoint(_checkpoint2, v1, a, use_reentrant=False)
v4 = b.sum() > 0
def _cond3_true(v3):
    v5 = v3 + 1
    return v5
def _cond3_false(v3):
    v5 = v3.roll(1, 0)
    return v5
v5 = torch.cond(v4, _cond3_true, _cond3_false, (v3,))
return v5"""
    )


def test_step_in_another_spelling_is_typed_and_is_stored_as_it_was_read():
    stored = {"inputs": ["a"], "lines": ["v=a.flip( 0 )  # turn", "a = a + v"], "outputs": ["a"]}
    program = Program.from_data(stored)
    assert program.body == ("v = a.flip(0)", "w0 = a + v", "return w0")
    assert program.to_data() == stored


def test_step_that_fits_no_node_is_opaque_and_can_still_be_renamed():
    node = parse_step("v = w = a < b < a.to('é{}')")
    assert (node.spelling, node.results, node.writes) == (OPAQUE, ("v", "w"), ("a", "b"))
    assert lines_of([node.renamed({"a": "b", "b": "a", "w": "u"})]) == [
        "v = u = b < a < b.to('é{}')"
    ]
