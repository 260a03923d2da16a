import pytest

from harness.ir.case import GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout
from harness.protocol.requests import Compare, PrintScript
from harness.protocol.verdict import Diff, Kind
from harness.store.finding import unreduced_finding
from harness.triage.repros import shows_symptom, with_tried_script
from harness.worker.oracle.calls.guard_pages import against_guard_page
from harness.worker.scripts.quoting import Preamble
from tests.examples import file_of


@pytest.mark.fresh_scripts
def test_script_keeps_the_layout_of_a_parameter(pool):
    parameter = View(0, Layout((3,), (1,), 2), role="parameter")
    call = Call((Storage("float32", 5),), (parameter,))
    case = GeneratedCase(Program.parse(("a",), ("v0 = a * 2",), ("v0",)), (call,))
    verdict = pool.ask(Compare(case, "tests.planted:ignores_offset"))
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"


@pytest.mark.fresh_scripts
def test_small_case_is_written_with_literals_and_shows_both_values(pool):
    call = Call((Storage("float16", 4, "special", marked=True),), (View(0, Layout((3,), (1,), 1)),))
    case = GeneratedCase(
        Program.parse(("a",), ("v0 = a * 2",), ("v0",)), (call,), context="no_grad"
    )
    verdict = pool.ask(Compare(case, "tests.planted:ignores_offset"))
    finding = with_tried_script(pool, unreduced_finding(case, verdict))
    assert "a = torch.tensor([101.0, " in finding.script and "arange" not in finding.script
    assert len(finding.script.splitlines()) <= 15 and "with torch.no_grad():" in finding.script
    assert (
        "actual=tensor([202." in finding.script_output
        and "expected=tensor(" in finding.script_output
    )


def test_script_that_fails_for_another_reason_does_not_reproduce():
    wrong = Diff(Kind.VALUES, "output", "1", "2")
    error = Diff(Kind.ERROR, "the call", "a result", "KeyError: no kernel for 3 dims", raised=True)
    outputs = [
        "AssertionError: actual=tensor(2)",
        "AssertionError: stride",
        "KeyError: no kernel for 2 dims",
        "KeyError: 7",
    ]
    assert [shows_symptom(wrong, 1, text) for text in outputs] == [True, False, False, False]
    assert [shows_symptom(error, 1, text) for text in outputs] == [False, False, True, False]


def test_picture_marks_every_element_that_the_text_counts(verdict_of):
    verdict = verdict_of(
        "eager", "x[:2] += 1", "s[2:6],", "reference = lambda x: x[1:].mul_(3) is None or None"
    )
    assert "4 of 4 elements differ" in verdict.detail
    assert (verdict.pictures[0].expected, verdict.pictures[0].actual) == (
        "...www......",
        "..XXXX......",
    )


def test_script_shows_a_gradient_that_eager_cuts_off(pool):
    body = "with torch.no_grad():\n    return x + 5, x.view_as(x)"
    case = file_of(body, "torch.ones(3, requires_grad=True),", "BACKWARD = True")
    verdict = pool.ask(Compare(case, "aot_eager"))
    assert verdict.worst.kind == "grad"
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"


def test_script_shows_a_gradient_that_the_backend_cuts_off(pool):
    extra = "BACKWARD = True\nreference = lambda x: x * 2"
    case = file_of("return x.detach() * 2", "torch.ones(3, requires_grad=True),", extra)
    verdict = pool.ask(Compare(case, "eager"))
    assert verdict.worst.kind == "grad"
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"


def test_local_variable_does_not_bring_in_the_function_of_its_name():
    preamble = Preamble()
    preamble.name(against_guard_page)
    assert len(preamble.definitions) == 1


def test_script_lets_dynamo_trace_the_copy_that_has_its_own_state(pool):
    body = "SEEN.add_(1)\nreturn torch.cond(x.sum() > 0, scaled, scaled, (x,))"
    extra = "SEEN, SCALE = torch.zeros(1), 2\ndef scaled(x):\n    return x * SCALE\n"
    case = file_of(body, extra=extra + "reference = lambda x: fn(x) + 1")
    verdict = pool.ask(Compare(case, "eager"))
    finding = with_tried_script(pool, unreduced_finding(case, verdict))
    assert "twin" in finding.script and finding.script_state == "reproduces"


def test_script_that_starts_from_storages_rebuilds_an_imaginary_part(pool):
    call = Call((Storage("float32", 3, "ramp"),), (View(0, Layout((3,), (1,)), lazy="imag"),))
    case = GeneratedCase(Program.parse(("a",), ("v0 = a * 2",), ("v0",)), (call,))
    diff = pool.ask(Compare(case, "tests.planted:ignores_offset")).worst
    script = pool.ask_again(PrintScript(case, "functionalize", diff, "", 60)).source
    scope = {}
    exec(script, scope)
    assert scope["expected"].tolist() == scope["actual"].tolist() == [-2.0, -4.0, -6.0]
