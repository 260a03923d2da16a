from harness.ir.case import GeneratedCase
from harness.ir.inputs import Call, Storage, View
from harness.ir.layout import Layout
from harness.ir.program import Program
from harness.protocol.messages import Job
from harness.runner.repros import with_tried_script
from harness.store.finding import unreduced_finding


def test_script_keeps_the_layout_of_a_parameter(pool):
    parameter = View(0, Layout((3,), (1,), 2), role="parameter")
    call = Call((Storage("float32", 5),), (parameter,))
    case = GeneratedCase(Program.parse(("a",), ("v0 = a * 2",), ("v0",)), (call,))
    verdict = pool.execute(Job(case, "tests.planted:ignores_offset"))
    assert with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"
