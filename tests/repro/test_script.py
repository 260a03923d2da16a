from harness.ir.case import Call, GeneratedCase, Program, Storage, View
from harness.ir.layout import Layout
from harness.protocol.messages import Job
from harness.store.finding import unshrunk_finding
from harness.triage.scripts import with_tried_script


def test_script_keeps_the_layout_of_a_parameter(pool):
    parameter = View(0, Layout((3,), (1,), 2), role="parameter")
    call = Call((Storage("float32", 5),), (parameter,))
    case = GeneratedCase(Program(("a",), ("v0 = a * 2",), ("v0",)), (call,))
    verdict = pool.execute(Job(case, "tests.planted:ignores_offset"))
    assert with_tried_script(pool, unshrunk_finding(case, verdict)).script_state == "reproduces"
