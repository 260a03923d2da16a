import pytest

from harness.ir.programs.node import Const, Dim, Size
from harness.ir.programs.parser import parse_step
from tests.examples import NESTED, around, case_of

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("line", "writes"),
    [
        ("v = a.add_(1) * 2", "a"),
        ("v = torch.cat([a, b.t()[0].zero_()])", "b"),
        ("v = a.clone().add_(b)", ""),
        ("a[b] += c", "a"),
        ("a.data = b", "a"),
        ("torch.sort(a, out=(b, c))", "bc"),
        ("torch._foreach_add_([a, b], [c, c])", "ab"),
        ("v = torch.nn.functional.relu(a, inplace=True)", "a"),
        ("v = torch.nn.functional.relu(a, inplace=False)", ""),
        ("v = torch.nn.functional.batch_norm(a, b, running_var=c, training=True)", "bc"),
        ("v = a.__radd__(b)", ""),
    ],
)
def test_writes_come_from_the_registry(line, writes):
    assert "".join(parse_step(line).writes) == writes


def test_an_integer_knows_what_it_counts():
    assert parse_step("a.permute(0, 3, 1, 2)").args[2] == Dim(3)
    assert parse_step("a.view(3, -1)").args[1] == Size(3)
    assert parse_step("a.roll(3, 3)").args[1:] == (Const(3), Dim(3))
    assert parse_step("torch.sum(a, dim=3)").kwargs == (("dim", Dim(3)),)


def test_construct_has_the_effects_of_its_blocks():
    loop = NESTED.program.nodes[1]
    assert (loop.reads, loop.writes, loop.results) == (("v0", "b"), ("v0",), ("v1",))
    assert NESTED.ops == ("flip", "add_", "mul", "sin", "view", "gt", "add", "roll")


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (
            [around("loop", ["v1 = a + 1"], args=[2]), "v0 = v1 * 2"],
            "reads 'v1', which is not defined",
        ),
        (
            [around("cond", ["v0 = a + 1"], ["v1 = a + 2"], args=["a"], results=["v0"])],
            "does not define 'v0'",
        ),
        ([around("loop", ["a = a + 1"], args=[2])], "assigns 'a' again"),
        ([around("cond", ["v0 = a + 1"], args=["a"])], "takes 1 arguments and 2 blocks"),
        ([around("while", [])], "takes no blocks"),
        ([{"call": "torch.load", "args": [{"text": "f"}]}], "no registered op"),
        (
            [{"call": ".sum", "args": ["a"], "kwargs": {"x=exit(), y": 1}}],
            "cannot name an argument",
        ),
        ([{"call": ".to", "args": ["a", {"torch": "os.abort()"}]}], "no dtype or memory format"),
        ([{"call": ".neg", "args": ["exit()"]}], "not defined"),
        ([{"call": ".neg", "args": ["a"], "results": ["exit(); v0"]}], "cannot name a variable"),
        ([{"call": "{} += {}", "args": [1, "a"]}], "no valid assignment"),
    ],
)
def test_invalid_program_is_refused(steps, cause):
    with pytest.raises(ValueError, match=cause):
        case_of(*steps, a=(2,))
