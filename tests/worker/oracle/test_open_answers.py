"""Where PyTorch leaves a choice, every valid answer matches and no other does."""

from pathlib import Path

import pytest

from harness.store.case_files import read_case
from tests.worker.oracle.conftest import in_process

pytestmark = pytest.mark.unit

TIES = "torch.tensor([3.0, 1, 3, 2, 1]),"
IMAGE = "torch.tensor([[[5.0, 5, 1, 2], [0, 5, 2, 0]]]),"
MATRIX = "torch.tensor([[4.0, 1, 2], [1, 3, 0], [2, 0, 5]]),"
RANK_1 = "torch.outer(torch.tensor([1.0, 2, 3]), torch.tensor([1.0, 2, 3])),"
EQUAL_PIVOTS = "torch.tensor([[2.0, 1], [-2, 3]]),"
ONES = "torch.ones(4, 3),"
SHARED = """
F, L, T = torch.nn.functional, torch.linalg, torch.tensor
SIGNS = T([1.0, -1, -1])
def then(value, f):
    return f(*value) if isinstance(value, tuple) else f(value)
def other(f):
    torch.manual_seed(99)
    return f()
def turned(v):
    return v @ T([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
"""


def cases(reference, inputs, right, wrong):
    answers = [(text, True) for text in right] + [(text, False) for text in wrong]
    return [
        pytest.param(reference, text, inputs, ok, id=f"{reference}: {text}") for text, ok in answers
    ]


ANSWERS = [
    *cases("x.argmax()", TIES, ["T(0)"], ["T(2)", "T(999)"]),
    *cases("x.min(0)[1]", TIES, ["T(1)"], ["T(4)"]),
    *cases("x.sort(stable=True)[1]", TIES, [], ["T([4, 1, 3, 0, 2])"]),
    *cases(
        "x.sort()[1]",
        TIES,
        ["T([4, 1, 3, 2, 0])"],
        ["T([1, 1, 3, 0, 2])", "T([1, 4, 0, 3, 2])", "T([1, 4, 3, 0, 7])"],
    ),
    *cases("x.argsort() * 10", TIES, ["T([40, 10, 30, 20, 0])"], ["T([40, 10, 30, 20, 30])"]),
    *cases("x[x.argsort()] + 1", TIES, [], ["T([2.0, 2, 3, 4, 5])"]),
    *cases("x.topk(1)[1]", TIES, ["T([0])", "T([2])"], ["T([3])", "T([-1])"]),
    *cases(
        "tuple(x.topk(3, sorted=False))",
        TIES,
        ["T([2.0, 3, 3]), T([3, 2, 0])", "T([3.0, 2, 3]), T([0, 3, 2])"],
        ["T([2.0, 3, 3]), T([0, 2, 3])", "T([1.0, 3, 3]), T([1, 2, 0])"],
    ),
    *cases("x.topk(3, sorted=False)[0]", TIES, ["T([2.0, 3, 3])"], ["T([2.0, 2, 3])"]),
    *cases(
        "x[:4].median(0)[1], x.kthvalue(1)[1]", TIES, ["T(3), T(1)", "T(3), T(4)"], ["T(0), T(1)"]
    ),
    *cases(
        "tuple(x[:4].mode())",
        TIES,
        ["T(3.0), T(0)", "T(3.0), T(2)"],
        ["T(3.0), T(1)", "T(1.0), T(1)"],
    ),
    *cases(
        "x.cummax(0)[1]", TIES, ["T([0, 0, 0, 0, 0])"], ["T([0, 2, 2, 2, 2])", "T([0, 0, 2, 3, 2])"]
    ),
    *cases(
        "F.max_pool2d(x, 2, return_indices=True)[1]",
        IMAGE,
        ["T([[[5, 6]]])", "T([[[1, 3]]])"],
        ["T([[[4, 3]]])", "T([[[0, 0]]])"],
    ),
    *cases(
        "F.max_pool1d(x, 3, return_indices=True)[1]",
        "torch.tensor([[torch.nan, 5, torch.nan]]),",
        ["T([[0]])", "T([[2]])"],
        ["T([[1]])"],
    ),
    *cases(
        "x.index_put((T([0, 0, 1]),), T([7.0, 8, 9]))",
        TIES,
        ["T([7.0, 9, 3, 2, 1])", "T([8.0, 9, 3, 2, 1])"],
        ["T([15.0, 9, 3, 2, 1])", "T([3.0, 9, 3, 2, 1])", "T([7.0, 8, 3, 2, 1])"],
    ),
    *cases(
        "x.scatter(0, T([4, 4]), T([7.0, 8])) * 2",
        TIES,
        ["T([6.0, 2, 6, 4, 14])"],
        ["T([6.0, 2, 6, 4, 15])"],
    ),
    *cases("x.index_copy(0, T([4, 4]), T([7.0, 8])).sum()", TIES, ["T(16.0)"], ["T(160.0)"]),
    *cases("x.index_put((T([0, 0]),), T([7.0, 8]), True)[0]", TIES, [], ["T(10.0)"]),
    *cases(
        "tuple(L.qr(x))",
        MATRIX,
        ["then(L.qr(x), lambda q, r: (q * SIGNS, r * SIGNS[:, None]))"],
        [
            "then(L.qr(x), lambda q, r: (q * SIGNS, r))",
            "then(L.qr(x), lambda q, r: (q * 2, r / 2))",
            "then(L.qr(x), lambda q, r: (q, r * torch.nan))",
        ],
    ),
    *cases("L.qr(x)[1] * 2", MATRIX, ["L.qr(x)[1] * -2"], ["L.qr(x)[1] * 3"]),
    *cases(
        "tuple(L.svd(x))",
        MATRIX,
        ["then(L.svd(x), lambda u, s, v: (u * SIGNS, s, v * SIGNS[:, None]))"],
        [
            "then(L.svd(x), lambda u, s, v: (u * SIGNS, s, v))",
            "then(L.svd(x), lambda u, s, v: (u, s * 1.1, v))",
        ],
    ),
    *cases("then(L.svd(x), lambda u, s, v: u * s @ v)", MATRIX, ["x.clone()"], ["x + 0.1"]),
    *cases(
        "L.eigh(x)[1]", MATRIX, ["L.eigh(x)[1] * SIGNS"], ["L.eigh(x)[1].flip(1)", "torch.eye(3)"]
    ),
    *cases(
        "tuple(L.eigh(x))",
        RANK_1,
        ["then(L.eigh(x), lambda w, v: (w, turned(v)))"],
        [
            "then(L.eigh(x), lambda w, v: (w, turned(v.flip(1))))",
            "then(L.eigh(x), lambda w, v: (w + 1, v))",
        ],
    ),
    *cases(
        "tuple(L.lu(x))",
        EQUAL_PIVOTS,
        ["T([[0.0, 1], [1, 0]]), T([[1.0, 0], [-1, 1]]), T([[-2.0, 3], [0, 4]])"],
        [
            "torch.eye(2), T([[1.0, 0], [-1, 1]]), T([[-2.0, 3], [0, 4]])",
            "T([[0.0, 1], [1, 0]]), T([[1.0, 0], [-1, 1]]), T([[-2.0, 3], [0, 4.01]])",
            "torch.eye(2), torch.eye(2), x.clone()",
        ],
    ),
    *cases(
        "tuple(L.lu_factor(x))",
        EQUAL_PIVOTS,
        ["T([[-2.0, 3], [-1, 4]]), T([2, 2]).int()"],
        [
            "T([[-2.0, 3], [-1, 4]]), T([1, 2]).int()",
            "T([[-2.0, 3], [-1, 4]]), T([7, 2]).int()",
            "T([[2.0, 1], [-1, 4.5]]), T([1, 2]).int()",
        ],
    ),
    *cases(
        "tuple(L.lu_factor(x))",
        "torch.tensor([[2.0, 1], [1, 3]]),",
        [],
        ["T([[1.0, 3], [2, -5]]), T([2, 2]).int()"],  # it multiplies back, with the lesser pivot
    ),
    *cases(
        "L.lu_solve(*L.lu_factor(x), x)",
        EQUAL_PIVOTS,
        ["torch.eye(2) + 1e-8"],
        ["torch.eye(2) * 1.01"],
    ),
    *cases(
        "torch.special.chebyshev_polynomial_t(x, T([2, torch.nan, torch.inf]))",
        "torch.tensor([0.5, 0.5, torch.nan]),",
        ["T([-0.5, 1, torch.nan])"],
        ["T([0.5, 0, 0])"],
    ),
    *cases("L.eigvals(x)", MATRIX, ["L.eigvals(x).flip(0)"], ["L.eigvals(x)[[0, 0, 1]]"]),
    *cases("L.eig(x)[0]", RANK_1, ["L.eig(x)[0].flip(0)"], ["L.eig(x)[0] + 0.25"]),
    *cases(
        "tuple(L.eig(x))",
        MATRIX,
        ["then(L.eig(x), lambda w, v: (w.flip(0), -v.flip(1)))"],
        ["then(L.eig(x), lambda w, v: (w.flip(0), v))"],
    ),
    *cases(
        "torch.rand(4)",
        ONES,
        ["other(lambda: torch.rand(4))"],
        ["torch.rand(4) + 1", "torch.rand(4) * torch.nan"],
    ),
    *cases("x + torch.rand(3)", ONES, ["x + other(lambda: torch.rand(3))"], ["x + 1.5", "x - 0.1"]),
    *cases("torch.randn(4)", ONES, ["other(lambda: torch.randn(4))"], ["torch.full((4,), 99.0)"]),
    *cases("torch.randint(2, 5, (3,))", ONES, ["6 - torch.randint(2, 5, (3,))"], ["T([2, 5, 3])"]),
    *cases("torch.randperm(4)", ONES, ["torch.randperm(4).flip(0)"], ["T([3, 3, 1, 0])"]),
    *cases(
        "T([0.0, 1, 1]).multinomial(2)",
        ONES,
        ["T([0.0, 1, 1]).multinomial(2).flip(0)"],
        ["T([0, 1])", "T([1, 1])"],
    ),
    *cases("F.dropout(x, 0.5)", ONES, ["other(lambda: F.dropout(x, 0.5))"], ["x.clone()", "x * 3"]),
    *cases("x.bernoulli(0.5) * 3", ONES, ["other(lambda: x.bernoulli(0.5)) * 3"], ["x * 2"]),
    *cases(
        "F.dropout(x, 0.5) + torch.randn_like(x)",
        ONES,
        ["other(lambda: F.dropout(x, 0.5) + torch.randn_like(x))"],
        ["x * 1000", "x * torch.nan"],
    ),
    # With eager's own draws, what follows them is not open.
    *cases(
        "(torch.rand(40) * 2).sin()",
        ONES,
        [],
        ["(torch.rand(40) * 2).sin().index_fill(0, T(3), 0.5)"],
    ),
    *cases(
        "torch.rand(4, 3) @ x.t()",
        ONES,
        ["other(lambda: torch.rand(4, 3)) @ x.t()"],
        ["x @ x.t() * 90"],
    ),
    *cases(
        "torch.cat([torch.rand(1, 3), x]).softmax(1)",
        ONES,
        ["torch.cat([other(lambda: torch.rand(1, 3)), x]).softmax(1)"],
        ["torch.cat([other(lambda: torch.rand(1, 3)), x * SIGNS]).softmax(1)"],
    ),
    *cases(
        "x + 1 if torch.rand(()) < 0.5 else x - 1",
        ONES,
        ["x - 1 if torch.rand(()) < 0.5 else x + 1"],
        ["x + 1", "x + 5", "x[0]"],
    ),
    *cases(
        "x + torch.rand(3) if torch.rand(()) < 0.5 else x[0]",
        ONES,
        ["x[0] if torch.rand(()) < 0.5 else x + torch.rand(3)"],
        ["x[:1]"],
    ),
    *cases(
        "x + 1 if torch.rand(()) < 0.5 else x + torch.rand(3)",
        ONES,
        ["x + torch.rand(3) if torch.rand(()) < 0.5 else x + 1"],
        ["x * 99", "x + 0.3"],
    ),
    *cases("[bool(torch.rand(()) < 0.5), x * 2][1]", ONES, [], ["x * 3", "x[0] * 2"]),
    *cases(
        "torch.bucketize(x, T([3.0, 0, 2]))",
        TIES,
        ["T([0, 1, 3, 2, 0])"],
        ["T([0, 1, 4, 2, 0])"],
    ),
    *cases("torch.bucketize(x, T([0.0, 2, 3]))", TIES, [], ["T([2, 1, 2, 2, 1])"]),
    *cases(
        "x.int() << T([1, 32, 40, -1, 2]).int()",
        TIES,
        ["T([6, 1, 768, 0, 4]).int()"],
        ["T([6, 0, 0, 0, 5]).int()"],
    ),
]


@pytest.mark.parametrize(("reference", "candidate", "inputs", "is_right"), ANSWERS)
def test_an_open_answer_is_tested(judged, reference, candidate, inputs, is_right):
    verdict = judged(f"({reference})", candidate, inputs, SHARED)
    if is_right:
        assert verdict.status != "skipped" and verdict.severity in (None, "drift"), verdict.detail
    else:
        assert verdict.severity == "wrong", verdict.detail


@pytest.mark.parametrize(
    ("right", "mistaken"),
    [
        ("x.exp()", "x.exp() + 1"),
        ("x.long(), x.sort()[1]", "x.long() + 1, x.sort()[1]"),
        ("x * 2, x.sort()[1]", "x[1:] * 2, x.sort()[1]"),
    ],
)
def test_a_mistake_that_eager_makes_under_a_dispatch_mode_is_no_excuse(judged, right, mistaken):
    reference = f"({mistaken}) if torch._C._len_torch_dispatch_stack() else ({right})"
    assert judged(reference, mistaken, TIES).severity == "wrong"
    assert judged(reference, right, TIES).status == "match"


@pytest.mark.parametrize(("scale", "kinds"), [("1", ""), ("2", "grad")])
def test_gradient_after_the_same_draws_is_compared(here, scale, kinds):
    dropped = "torch.nn.functional.dropout({}, 0.5)"
    extra = f"BACKWARD = True\nreference = lambda x: {dropped.format('x')}"
    body = "return " + dropped.format(f"x.detach() + (x - x.detach()) * {scale}")
    assert here("eager", body, "s.requires_grad_(),", extra).kinds == kinds


@pytest.mark.parametrize(("switch", "status"), [(False, "skipped"), (True, "diverged")])
def test_deterministic_mode_defines_empty(judged, switch, status):
    extra = f"""
import contextlib
@contextlib.contextmanager
def CONTEXT():
    torch.use_deterministic_algorithms({switch})
    yield
    torch.use_deterministic_algorithms(False)
"""
    assert judged("torch.empty(4)", "torch.full((4,), 7.0)", extra=extra).status == status


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("verdicts/*.py")), ids=lambda p: p.stem
)
def test_case_file_gets_the_verdict_that_its_name_says(path):
    verdict = in_process(read_case(path))
    expected = ("match", None) if path.name.startswith("good") else ("diverged", "wrong")
    assert (verdict.status, verdict.severity) == expected, verdict.detail
