"""Constructs and changing calls on real backends, and the scripts that show them."""

from dataclasses import replace

import pytest

from harness.errors import InputError
from harness.ir.case import FileCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Number, View
from harness.ir.tensors.layout import Layout
from harness.protocol.requests import Compare, Inspect, PrintScript
from tests.examples import around, call_of, case_of
from tests.warm import WARM

ODD = Layout((2, 3), (1, 4), 1)
PLAIN = case_of("v0 = a * 2", a=ODD)
BLOCK = ["v0 = a.sin()"]


def construct(name, *args, block=BLOCK, results=("v0",), otherwise=(), **inputs):
    node = around(name, block, *otherwise, args=args, results=results)
    return case_of(node, "v1 = a + 1", outputs=[*results, "v1"], a=ODD, **inputs)


def with_number(role, kind, *values):
    program = Program.parse(["a"], ["v0 = a * k0"], ["v0"], ["k0"])
    calls = (replace(PLAIN.calls[0], numbers=(Number(v, kind, role),)) for v in values)
    return replace(PLAIN, program=program, calls=tuple(calls))


def with_backward(case):
    (call,) = case.calls
    views = (replace(call.views[0], requires_grad=True), *call.views[1:])
    return replace(case, calls=(replace(call, views=views),), gradient="dense")


def in_modes(*modes):
    return replace(PLAIN, calls=tuple(replace(PLAIN.calls[0], mode=mode) for mode in modes))


def with_member(case):
    (call,) = case.calls
    views = (call.views[0], replace(call.views[1], role="parameter"))
    return replace(case, calls=(replace(call, views=views),))


TWICE = Call(PLAIN.calls[0].storages, (View(0, ODD), View(0, ODD, is_repeat=True)))
TRACKED = with_backward(PLAIN)
CASES = {
    "size-change": replace(PLAIN, calls=(call_of(ODD), call_of((5, 3)))),
    "requires-grad-change": replace(TRACKED, calls=(*TRACKED.calls, *PLAIN.calls)),
    "number": with_number("argument", "float", 0.5, 0.1),
    "attribute": with_number("attribute", "int", 2, 3),
    "train-eval": with_number("training", "bool", 0, 1),
    "grad-mode-change": in_modes("", "no_grad"),
    "autocast": in_modes("", "autocast_bfloat16"),
    "feed-back": replace(in_modes("", ""), feed_back=("a", "v0")),
    "same-tensor": replace(case_of("v0 = a + b", a=ODD, b=ODD), calls=(TWICE,)),
    "threads": replace(PLAIN, threads=3),
    "dataclass": construct("dataclass"),
    "submodule": with_member(construct("submodule", block=["v0 = a * b"], b=(3,))),
    "scan": construct("scan", "a", "b", b=(2, 2, 3)),
    "mutating-custom-op": construct(
        "mutating-custom-op", block=["v0 = a.t()", "v0.add_(1)"], results=()
    ),
    "autograd-function": with_backward(construct("autograd-function", "a")),
}


QUICK = ("feed-back", "attribute", "requires-grad-change", "mutating-custom-op")


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CASES],
)
def test_fault_that_needs_a_feature_is_caught_and_its_script_agrees(name, pool, tmp_path):
    """The same text on an honest backend first, in one interpreter to save its start."""
    backend = "tests.planted_features:chosen"
    honest = pool.ask(Compare(CASES[name], "aot_eager"))
    if "lacks" in honest.reason:
        pytest.skip(honest.reason)
    assert honest.status == "match"
    chooser = f"import tests.planted_features\ntests.planted_features.CHOSEN = {name!r}\n"
    verdict = pool.ask(Compare(FileCase(name, chooser + CASES[name].code), backend))
    assert verdict.severity == "wrong"

    request = PrintScript(CASES[name], backend, verdict.worst, "title", 600)
    script = tmp_path / "repro.py"
    script.write_text(pool.ask(request).source)
    run = f"runpy.run_path({str(script)!r}, run_name='__main__')"
    both = f"import runpy, torch\n{run}\nprint('passed')\n{chooser}torch._dynamo.reset()\n{run}"
    done = WARM.python(both)
    assert (done.stdout, done.returncode) == ("passed\n", 1), done.stderr
    assert "AssertionError: actual=" in done.stderr


def test_fed_back_output_is_what_the_next_call_computes_on(pool):
    verdict = pool.ask(Inspect(replace(CASES["feed-back"], threads=2), "aot_eager"))
    first, second = (f.expected for f in verdict.fields if f.name == "output values")
    assert verdict.status == "match" and first != second


def test_path_that_cannot_follow_a_feature_skips_the_case(pool):
    verdict = pool.ask(Compare(CASES["feed-back"], "functionalize"))
    assert verdict.status == "skipped" and "output back" in verdict.reason
    for case, backend in (
        (CASES["autograd-function"], "functionalize"),
        (construct("while-loop", "a", 2), "fake"),
    ):
        assert pool.ask(Compare(case, backend)).status == "skipped"


@pytest.mark.xla
def test_cpu_autocast_is_not_held_against_xla(pool):
    verdict = pool.ask(Compare(CASES["autocast"], "xla"))
    assert verdict.status == "skipped" and "autocast" in verdict.reason


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("INTRA_OP_THREADS = 0", "`INTRA_OP_THREADS` must be"),
        ("FEED_BACK = [0]", "`FEED_BACK` must map"),
        ("FEED_BACK = {0: 4}", "output 4 are not both tensors"),
    ],
)
def test_bad_option_is_named(option, cause, pool):
    with pytest.raises(InputError, match=cause):
        pool.ask(Compare(FileCase("bad", f"{in_modes('', '').code}\n{option}\n"), "aot_eager"))


@pytest.mark.parametrize(("backend", "kinds"), [("dynamo", ""), ("tests.planted:grad", "grad")])
def test_view_made_under_no_grad_leaves_the_other_gradients_to_compare(verdict_of, backend, kinds):
    body = "with torch.no_grad():\n    v = x[1:]\nreturn v, x * 2"
    verdict = verdict_of(backend, body, "s.requires_grad_(),", "BACKWARD = True")
    assert not verdict.reference_raised and kinds in verdict.kinds.split("+")


@pytest.mark.parametrize(("backend", "kinds"), [("aot_eager", ""), ("tests.planted:grad", "grad")])
def test_attention_may_round_as_its_fused_kernel_does_and_no_further(verdict_of, backend, kinds):
    body = "return torch.nn.functional.scaled_dot_product_attention(x, y.mT, y.mT * 0.5)"
    inputs = "torch.randn(2, 1, 4, 5).mT.requires_grad_(), torch.randn(2, 1, 4, 5)"
    extra = "BACKWARD = True\nCONTEXT = lambda: torch.autocast('cpu', torch.float16)"
    verdict = verdict_of(backend, body, inputs, extra)
    assert verdict.executed and verdict.kinds == kinds
