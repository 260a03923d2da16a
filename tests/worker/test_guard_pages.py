"""An access outside a storage is reported even if it changes no result."""

import pytest

from harness.protocol.requests import Compare
from harness.store.finding import unreduced_finding
from harness.triage.investigate import investigate
from harness.triage.repros import with_tried_script
from harness.triage.trials import Trials
from tests.examples import case_of, file_of

STRAY_OP = """
import ctypes
if not hasattr(torch.ops.stray, "peek"):
    @torch.library.custom_op("stray::peek", mutates_args=())
    def peek(x: torch.Tensor, at: int) -> torch.Tensor:
        ctypes.string_at(x.data_ptr() + at * x.element_size() + 1, 2)
        return x.clone()
    peek.register_fake(lambda x, at: torch.empty_like(x))
"""
WHOLE_VECTORS = r"""
import re
from torch._inductor.async_compile import AsyncCompile as A
A.original = getattr(A, "original", A.cpp_pybinding)
A.cpp_pybinding = lambda self, types, code: A.original(self, types, re.sub(r"(loadu\(in_ptr.*), static_cast<int64_t>\(\d+L\)\)", r"\1)", code))
"""


@pytest.mark.parametrize("backend", ["eager", "contiguous", "aot_eager", "export"])
@pytest.mark.parametrize(("at", "words"), [(6, "past the end"), (-1, "before the start")])
def test_read_of_one_element_outside_is_reported(verdict_of, backend, at, words):
    verdict = verdict_of(backend, f"return torch.ops.stray.peek(x, {at}) * 2", extra=STRAY_OP)
    assert (verdict.kinds, verdict.severity) == ("out-of-bounds", "wrong"), verdict.detail
    assert words in verdict.detail


@pytest.mark.parametrize(
    "body", ["torch.ops.stray.peek(x, 5)", "torch.ops.stray.peek(x, 0)", "x.resize_(40)[:6]"]
)
def test_access_inside_the_storage_is_no_alarm(verdict_of, body):
    verdict = verdict_of("dynamo", f"y = x + 1\nreturn y, {body}", extra=STRAY_OP)
    assert not verdict.diffs and "guard pages" not in verdict.detail


def test_planted_over_read_in_a_vector_tail_is_caught_and_its_script_dies(pool):
    case = file_of("return x * 2", "torch.arange(21.0),", WHOLE_VECTORS)
    verdict = pool.ask(Compare(case, "inductor"))
    assert verdict.kinds == "out-of-bounds", verdict.detail
    finding = with_tried_script(pool, unreduced_finding(case, verdict))
    assert finding.script_state == "reproduces", finding.script_output


def test_over_read_of_a_users_backend_is_reduced_and_its_script_dies(pool):
    case, trials = (
        case_of("v0 = a.sin()", "v1 = v0.flip(0)", outputs=["v1"], a=(3, 4)),
        Trials(pool),
    )
    finding = investigate(trials, case, trials.alone(case, "tests.planted:out_of_bounds"))
    assert (finding.stage, finding.kinds) == ("tests.planted:out_of_bounds", "out-of-bounds")
    assert finding.case.ops == ("flip",)
    assert with_tried_script(pool, finding).script_state == "reproduces"


def test_over_read_that_eager_has_too_is_eagers(pool):
    case, trials = file_of("return torch.ops.stray.peek(x, 6)", extra=STRAY_OP), Trials(pool)
    assert investigate(trials, case, trials.alone(case, "aot_eager")).stage == "eager"


def test_crash_that_needs_no_guard_page_is_a_crash(verdict_of):
    extra = "import ctypes\ncalls = []\nreference = lambda x: x + 1"
    body = "calls.append(1)\nif len(calls) > 1:\n    ctypes.string_at(8)\nreturn x + 1"
    assert verdict_of("eager", body, extra=extra).kinds == "crash"


def test_unchecked_index_excuses_an_over_read_only_if_it_is_out_of_bounds(pool):
    step = "v0 = torch._unsafe_masked_index(a.flip(0), a > -9, [torch.tensor([0, 1, {}])], 0)"
    inside, outside = (
        pool.ask(Compare(case_of(step.format(index), a=(3,)), "tests.planted:out_of_bounds"))
        for index in (2, 7)
    )
    assert (inside.kinds, outside.status) == ("out-of-bounds", "skipped"), outside.detail
