"""`inductor-triton`: its interpreter means what a GPU does, and it catches faulty kernels."""

import importlib.util
import sys

import pytest

from harness.protocol.requests import Compare
from harness.runner.launch import worker_environment
from harness.store.finding import unreduced_finding
from harness.triage.repros import with_tried_script
from tests.examples import case_of, file_of
from tests.warm import WARM

BACKEND = "inductor-triton"
HAS_TRITON = bool(importlib.util.find_spec("triton"))
REWRITE = """
import re
from torch._inductor.codegen.triton import TritonKernel as K
K.original = getattr(K, "original", K.codegen_kernel)
K.codegen_kernel = lambda *a, **k: re.sub({!r}, {!r}, K.original(*a, **k))
"""
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor frac i0
isfinite isinf isnan lgamma log log10 log1p log2 logical_not neg reciprocal relu round rsqrt sigmoid sign signbit
sin sinh sqrt tan tanh trunc"""
BINARY = "add atan2 copysign div eq fmax fmod ge hypot logical_xor lt maximum minimum mul ne nextafter pow remainder sub"
INTEGER = "add bitwise_and bitwise_or bitwise_xor eq floor_divide fmod gt maximum minimum mul remainder sub"
ALONG_A_DIM = "amax amin any argmax argmin cummax cummin cumprod cumsum max prod sum"
FLOATS = (
    "torch.tensor([0.3, -2.5, 1.5, 0.0, torch.inf, 7.0, -0.0, torch.nan, -0.7, 3.5, -torch.inf])"
)


@pytest.mark.skipif(HAS_TRITON, reason="Triton is installed")
def test_without_triton_it_says_how_to_get_it(pool):
    assert "`xla` extra" in pool.availability(BACKEND).missing


def each_of(names, arguments):
    return "return " + ", ".join(f"torch.{name}({arguments})" for name in names.split())


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        "bfloat16",
        pytest.param("float64", marks=pytest.mark.slow),
        pytest.param("float16", marks=pytest.mark.slow),
    ],
)
@pytest.mark.triton
def test_each_pointwise_op_gives_what_eager_does(verdict_of, dtype):
    body = f"{each_of(UNARY, 'x')}, {each_of(BINARY, 'x, y').removeprefix('return ')}"
    if dtype != "float32":  # inductor takes the next float32, and rounds that back
        body = body.replace("torch.nextafter(x, y), ", "")
    if dtype == "float64":  # the next test has it
        body = body.replace("torch.signbit(x), ", "")
    verdict = verdict_of(BACKEND, body, f"(x := {FLOATS}.to(torch.{dtype})), x.roll(3) * 1.25")
    assert (verdict.status, verdict.emulated, verdict.reference_raised) == ("match", True, False), (
        verdict.diffs
    )


@pytest.mark.slow
@pytest.mark.triton
def test_sign_bit_of_a_float64_zero_shows_the_bug_of_torch_2_9(verdict_of):
    """Inductor writes `x < 0` for any type but float32."""
    inputs = "torch.tensor([-1.0, {}, 2.0], dtype=torch.float64),"
    assert verdict_of(BACKEND, "return x.signbit()", inputs.format(0.0)).status == "match"
    assert verdict_of(BACKEND, "return x.signbit()", inputs.format(-0.0)).kinds == "values"


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8"])
@pytest.mark.triton
def test_each_integer_op_gives_what_eager_does(verdict_of, dtype):
    inputs = f"(x := torch.tensor([3, -7, 100, -1, 5, -100, 2]).to(torch.{dtype})), x.roll(2)"
    verdict = verdict_of(BACKEND, f"{each_of(INTEGER, 'x, y')}, ~x, -x, x >> 1, x << 2", inputs)
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.diffs


@pytest.mark.parametrize("values", [FLOATS, "torch.tensor([3, -1, 2, 1, -2, 1, 1, 4, 0, -5, 1])"])
@pytest.mark.triton
def test_each_reduction_and_scan_gives_what_eager_does(verdict_of, values):
    inputs = f"torch.stack([(x := {values}), x.nan_to_num(1, 2, -4).flip(0)]),"
    body = f"{each_of(ALONG_A_DIM, 'x, 1')}, x.sort(stable=True), (x * 1.0).var(1), (x * 1.0).softmax(1)"
    verdict = verdict_of(BACKEND, body, inputs)
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.diffs


@pytest.mark.triton
def test_indexing_atomics_and_a_looped_reduction_give_what_eager_does(verdict_of):
    body = (
        "return x[y], x[:5].index_add(0, y, x[5:8]), x.sum(), torch.bucketize(x[3:9] - 0.5, x[:7])"
    )
    verdict = verdict_of(BACKEND, body, "torch.arange(5000.0), torch.tensor([4, 0, 4])")
    assert (verdict.status, verdict.reference_raised) == ("match", False), verdict.diffs


@pytest.mark.triton
def test_boundaries_at_an_offset_show_the_bug_of_torch_2_9(verdict_of, pool):
    verdict = verdict_of(BACKEND, "return torch.bucketize(x[:4], x[2:9])", "torch.arange(12.0),")
    if pool.availability(BACKEND).environment["torch"].startswith("2.9."):
        assert verdict.kinds == "values"  # its kernel searches from the start of the storage
    else:
        assert verdict.executed


@pytest.mark.triton
def test_bad_index_raises_as_on_a_gpu(verdict_of):
    verdict = verdict_of(BACKEND, "return x[y] + 1", "s, torch.tensor([3, 12])")
    assert verdict.reference_raised and not verdict.diffs


@pytest.mark.parametrize(
    ("body", "pattern", "replacement", "kind", "words"),
    [
        ("x + 1", r"(tl\.load\(.*), xmask", r"\1, None", "out-of-bounds", "a load at byte"),
        ("x + 1", r"(tl\.store\(.*), xmask", r"\1, None", "out-of-bounds", "of out_ptr0"),
        ("(x + 1).sum()", r"tl\.where\(r0_mask, (\w+), 0\)", r"\1", "values", ""),
        ("x + 1", r"XBLOCK\n", r"XBLOCK * (1 + (XBLOCK == 8))\n", "values", "call 3"),
        ("x + 1", r"tl\.load\(in_ptr0", r"tl.load(in_ptr0 - 1", "out-of-bounds", "byte -4"),
    ],
    ids=["load mask", "store mask", "reduction mask", "one block size", "before the start"],
)
@pytest.mark.triton
def test_planted_fault_in_a_kernel_is_caught(verdict_of, body, pattern, replacement, kind, words):
    verdict = verdict_of(
        BACKEND,
        f"return {body}",
        extra=REWRITE.format(pattern, replacement),
        inputs="s[:11].clone(),",
    )
    assert (verdict.kinds, verdict.severity) == (kind, "wrong"), verdict.detail
    assert words in verdict.detail


@pytest.mark.triton
def test_false_claim_of_alignment_is_caught(verdict_of):
    claim = (
        "import torch._inductor.codegen.triton_utils as t; t.is_unaligned_buffer = lambda _: False"
    )
    assert (
        "misaligned address: in_ptr0" in verdict_of(BACKEND, "return x + 1", "s[1:],", claim).detail
    )
    assert verdict_of(BACKEND, "return x + 1", "s[1:],").status == "match"


@pytest.mark.triton
def test_gap_in_the_emulation_is_skipped_and_a_kernel_that_cannot_compile_is_not(verdict_of):
    gap = "import triton.runtime.interpreter as i; i.interpreter_builder.create_fadd = None"
    verdict = verdict_of(BACKEND, "return x + 1", extra=gap)
    assert verdict.status == "skipped" and "beyond the emulation" in verdict.reason
    verdict = verdict_of(BACKEND, "return x + 1", extra=REWRITE.format(r"tmp0 \+", "tmp9 +"))
    assert verdict.kinds == "error" and "tmp9" in verdict.detail


@pytest.mark.triton
def test_variant_compiles_each_kernel_for_a_gpu(verdict_of):
    only_python = REWRITE.format(r"(\s+)(tmp0 = )", r"\1del xnumel\1\2")
    assert verdict_of(BACKEND, "return x + 1", extra=only_python).status == "match"
    assert (
        "TritonCompilationError"
        in verdict_of(f"{BACKEND}/sm90", "return x + 1", extra=only_python).detail
    )
    assert verdict_of(f"{BACKEND}/sm90", "return x + 1").status == "match"


@pytest.mark.triton
def test_program_without_a_triton_kernel_is_no_match(verdict_of):
    verdict = verdict_of(BACKEND, "return x.view(2, 3) @ x.view(3, 2)")
    assert (verdict.status, verdict.reason) == ("skipped", "it needs no Triton kernel")


@pytest.mark.triton
def test_release_that_no_longer_asks_makes_it_unavailable():
    code = """
import contextlib, torch._inductor.compile_fx as c
c.maybe_disable_comprehensive_padding = lambda _: contextlib.nullcontext()
from harness.worker.process.startup import open_backend
print(open_backend("inductor-triton")[1].missing)
"""
    done = WARM.python(code, worker_environment(sys.executable, BACKEND))
    assert "never asks torch._inductor.compile_fx.is_gpu about padding" in done.stdout


@pytest.mark.triton
def test_script_is_for_cuda_and_says_that_it_is_unconfirmed(pool):
    faulty = file_of("return x + 1", extra=REWRITE.format(r"(tl\.load\(.*), xmask", r"\1, None"))
    verdict = pool.ask(Compare(faulty, BACKEND))
    finding = with_tried_script(pool, unreduced_finding(case_of("v0 = a + 1", a=(6,)), verdict))
    assert finding.script_state.startswith("unconfirmed")
    for words in ('.to("cuda")', "Unconfirmed on a GPU", "compute-sanitizer", "torch.compile(fn)"):
        assert words in finding.script
