"""Every backend proves that it ran, and is held to its own contract."""

import textwrap
from pathlib import Path

import pytest

from harness.ir.case import FileCase
from harness.protocol.requests import Compare, Inspect
from harness.store.case_files import corpus_folder, read_case
from harness.store.finding import unreduced_finding
from harness.triage.repros import with_tried_script
from tests.examples import NESTED, file_of

ON_CPU = [
    "dynamo",
    "aot_eager",
    "decompositions",
    "inductor",
    "cudagraph-trees",
    "functionalize",
    "xla",
]
ON_CUDA = ["eager@cuda", "aot_eager@cuda", "inductor@cuda", "cudagraph-trees@cuda"]
ODD = "s.view(2, 6)[:, 1::2].t(),"


@pytest.fixture
def corpus(pool):
    def run(name, backend):
        assert not pool.availability(backend).missing
        return pool.ask(Compare(read_case(corpus_folder() / f"{name}.py"), backend))

    return run


@pytest.mark.parametrize("backend", ON_CPU + ON_CUDA)
def test_odd_layout_executes_and_matches(verdict_of, backend):
    verdict = verdict_of(backend, "return x * 2 + torch.ones(2), x.t()", ODD)
    assert verdict.status == "match", verdict.detail


@pytest.mark.parametrize("backend", ON_CPU + ON_CUDA)
def test_write_and_backward_match(verdict_of, backend):
    inputs = "s[4:10:2], torch.arange(3.0).requires_grad_()"
    verdict = verdict_of(backend, "x.add_(1)\nreturn y * y", inputs, "BACKWARD = True")
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.detail


@pytest.mark.parametrize("backend", ON_CPU + ON_CUDA)
def test_a_result_other_than_the_reference_diverges(verdict_of, backend):
    verdict = verdict_of(backend, "return x * 2 + 1", ODD, "reference = lambda x: x * 2")
    assert "values" in verdict.kinds


@pytest.mark.parametrize("backend", ["dynamo", "inductor", "cudagraph-trees", "xla"])
def test_function_with_nothing_to_execute_is_no_match(verdict_of, backend):
    verdict = verdict_of(backend, "return 3")
    assert (verdict.status, bool(verdict.reason)) == ("skipped", True)


def test_falling_back_past_the_recompile_limit_is_no_match(verdict_of):
    calls = "make_calls = lambda: [(torch.ones((1,) * rank),) for rank in range(12)]"
    assert "fell back to eager" in verdict_of("dynamo", "return x + 1", extra=calls).reason


def test_view_of_an_intermediate_may_be_compacted_in_inference_mode_too(verdict_of):
    verdict = verdict_of(
        "inductor", "return (x + 1)[1:, ::2]", "s.view(3, 4),", "CONTEXT = torch.inference_mode"
    )
    assert verdict.status == "match", verdict.detail


def test_eager_is_not_compared_with_itself(verdict_of):
    assert verdict_of("eager", "return x + 1").status == "skipped"


def test_declared_refusal_is_a_skip_with_its_message(corpus):
    verdict = corpus("borderline/aliased_inputs_mixed_dtype", "aot_eager")
    assert (verdict.status, "does not yet handle" in verdict.reason) == ("skipped", True)


def test_cached_grid_is_stale_and_its_twin_is_not(corpus, pool):
    stale = corpus("cudagraphs/cached_grid", "cudagraph-trees")
    assert stale.kinds == "stale-output"
    assert stale.emulated == bool(pool.availability("eager@cuda").missing)
    assert corpus("cudagraphs/recomputed_grid", "cudagraph-trees").status == "match"


FORGETS_INPUTS = """
from torch._inductor.cudagraph_trees import CUDAGraphNode
CUDAGraphNode._copy_inputs_and_remove_from_src = lambda self, dsts, srcs: None
"""


def test_replay_runs_on_the_graphs_own_buffers(verdict_of):
    verdict = verdict_of("cudagraph-trees", "return x * 2", ODD, FORGETS_INPUTS)
    assert {(diff.kind, diff.call) for diff in verdict.diffs} >= {("values", 3), ("values", 4)}


def test_mutated_input_that_pytorch_will_not_capture_is_skipped_with_its_reason(verdict_of):
    verdict = verdict_of("cudagraph-trees", "return x.add_(1) * 2", "s[1:5],")
    assert (verdict.status, "mutated inputs" in verdict.reason) == ("skipped", True)


def test_overlapping_input_is_replayed_or_skipped_for_that_reason(verdict_of):
    verdict = verdict_of("cudagraph-trees", "return x * 2", "s.as_strided((3, 3), (1, 1)),")
    assert verdict.status == "match" or "overlap itself" in verdict.reason, verdict.detail


def test_case_that_was_not_replayed_is_no_match(verdict_of):
    verdict = verdict_of("cudagraph-trees", "return x[1:]")
    assert (verdict.status, "no graph was replayed" in verdict.reason) == ("skipped", True)


@pytest.mark.parametrize(
    "name",
    [
        "as_strided_fill_ignores_strides",
        "expanded_fill_accumulates",
        "contiguous_copy_aliases",
        "as_strided_drops_offset",
    ],
)
@pytest.mark.xla
def test_xla_divergences(corpus, name):
    assert corpus(f"xla/{name}", "xla").severity == "wrong"


@pytest.mark.xla
def test_xla_names_the_ops_that_fell_back(verdict_of):
    assert "fell back to the CPU" in verdict_of("xla", "return x * (x + 1).sum().item()").detail


@pytest.mark.parametrize(("backend", "pattern"), [("inductor", "output_code.py"), ("xla", "*.hlo")])
def test_artifacts_are_kept(pool, tmp_path, backend, pattern):
    pool.ask(Inspect(file_of("return x * 2"), backend, artifacts=str(tmp_path)))
    assert list(Path(tmp_path).rglob(pattern))


@pytest.mark.xla
def test_script_for_a_gradient_on_xla_gets_as_far_as_its_comparison(pool):
    source = "import torch\ndef fn(x):\n    return x * 2\nreference = lambda x: x * 2 + (x - x.detach())\n"
    source += "make_inputs = lambda: (torch.ones(3).requires_grad_(),)\nBACKWARD = True\n"
    case = FileCase("case", source)
    finding = unreduced_finding(case, pool.ask(Compare(case, "xla")))
    assert (finding.kinds, with_tried_script(pool, finding).script_state) == ("grad", "reproduces")


@pytest.mark.xla
def test_script_makes_its_views_as_the_backend_did(pool):
    """On torch_xla 2.9, one more `view` of each input turns this error into wrong values."""
    case = file_of("x.add_(y)", "s[:2], s[8:10]")
    finding = unreduced_finding(case, pool.ask(Compare(case, "xla-dynamo")))
    assert with_tried_script(pool, finding).script_state == "reproduces"


UNREADABLE = """
import torch
def fn(x):
    return x.repeat(7)
def make_inputs():
    return (torch.ones(1),)
def cpu(x):
    if x.device.type == "xla" and x.shape == (7,):
        raise RuntimeError("the transfer from the device failed")
    return x.to("cpu")
torch.Tensor.cpu = cpu
"""


@pytest.mark.xla
def test_script_for_an_error_on_reading_back_from_xla_reads_the_result(pool):
    case = FileCase("case", UNREADABLE)
    finding = with_tried_script(pool, unreduced_finding(case, pool.ask(Compare(case, "xla"))))
    assert "the transfer from the device failed" in finding.script_output
    assert (finding.kinds, finding.script_state) == ("error", "reproduces")


@pytest.mark.xla
def test_script_reads_a_result_from_xla_as_the_oracle_did(pool):
    """On torch_xla 2.9, this result is a functional tensor on the CPU, so `cpu()` does nothing."""
    case = file_of("return torch.special.xlog1py(-2.5, x)")
    finding = with_tried_script(pool, unreduced_finding(case, pool.ask(Compare(case, "xla"))))
    assert (finding.kinds, finding.script_state) == ("error", "reproduces")


@pytest.mark.xla
def test_script_gets_barriers_if_only_the_workers_graph_shows_the_bug(pool):
    """On torch_xla 2.9, this power is 0, but is right when it is fused with the script's indexing."""
    ones = "torch.full((18,), -1, dtype=torch.int16)"
    case = file_of("return x**y", f"{ones}.view(3, 2, 3).permute(1, 2, 0), {ones}.view(2, 3, 3)")
    verdict = pool.ask(Compare(case, "xla"))
    finding = with_tried_script(pool, unreduced_finding(case, verdict))
    assert (finding.kinds, finding.script_state) == ("values", "reproduces")
    assert finding.script.count("torch_xla.sync") == 2


@pytest.mark.xla
def test_script_for_a_stale_output_on_xla_keeps_the_earlier_result(pool):
    source = "import torch\nheld = []\ndef fn(x):\n    held[:] = held or [x * 0]\n"
    source += "    return held[0].copy_(x * 2)\nreference = lambda x: x * 2\n"
    source += "make_calls = lambda: [(torch.ones(3),), (torch.zeros(3),)]\n"
    case = FileCase("case", source)
    finding = unreduced_finding(case, pool.ask(Compare(case, "xla")))
    assert "stale-output" in finding.kinds
    assert with_tried_script(pool, finding).script_state == "reproduces"


@pytest.mark.parametrize(
    "reshaped", ["x.reshape(4)", "x.flatten()", "torch.ravel(x)", "x.reshape_as(torch.ones(4))"]
)
@pytest.mark.xla
def test_xla_may_give_a_view_where_reshape_copies(verdict_of, reshaped):
    for body in (f"v = {reshaped}\nreturn v, v * 2", f"return {reshaped}.add_(1) * 2"):
        verdict = verdict_of("xla", body, "s.view(4, 3)[:2, :2],")
        assert (verdict.kinds, verdict.severity) == ("view-or-copy", "drift"), verdict.detail
        right = f"def reference(x):\n{textwrap.indent(body, '    ')} + 1"
        assert verdict_of("xla", body, "s.view(4, 3)[:2, :2],", right).severity == "wrong"


def test_parts_of_a_gradient_may_be_added_in_another_order(verdict_of):
    inputs = "(torch.arange(25.0).view(5, 5) / 7).bfloat16().requires_grad_(),"
    verdict = verdict_of("aot_eager", "return torch.diff(x, 2, 1), x", inputs, "BACKWARD = True")
    assert verdict.status == "match", verdict.detail


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_program_with_nested_blocks_executes(pool, backend):
    verdict = pool.ask(Compare(NESTED, backend))
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.detail
