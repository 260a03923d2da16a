"""Export, AOTInductor, and the variants of inductor."""

import pytest

from harness.generate.cases import generate_case
from harness.ir.case import FileCase
from harness.protocol.requests import Compare
from harness.store.case_files import corpus_folder, read_case

CALLS = "make_calls = lambda: [(x,) for s in [torch.arange(12.0)] for x in (s[:4], s[1:5], s[::3])]"


@pytest.mark.parametrize("backend", ["export", pytest.param("aoti", marks=pytest.mark.slow)])
def test_new_strides_get_a_new_program_and_a_new_offset_does_not_need_one(verdict_of, backend):
    verdict = verdict_of(backend, "return x.contiguous().add_(1) * 2", extra=CALLS)
    assert verdict.status == "match", verdict.detail


@pytest.mark.parametrize("backend", ["export", "xla-dynamo"])
def test_generated_cases_execute(pool, backend):
    assert not pool.availability(backend).missing
    verdicts = [pool.ask(Compare(generate_case(0, index), backend)) for index in range(10)]
    assert sum(verdict.status == "match" for verdict in verdicts) >= 6


def test_exported_module_keeps_its_state_from_call_to_call(verdict_of):
    module = """
class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(8)[::2])
    def forward(self, x):
        return self.total.add_(x) * 2
fn = Counter()
"""
    verdict = verdict_of("export", "pass", extra=module + CALLS)
    assert verdict.status == "match", verdict.detail


@pytest.mark.slow
def test_variant_applies_its_configuration(verdict_of):
    body = "return x + IS_SET"
    extra = "import torch._inductor.config\nIS_SET = torch._inductor.config.cpp.simdlen == 256\nreference = lambda x: x + 1"
    assert verdict_of("inductor/dynamic/cpp.simdlen=256", body, extra=extra).status == "match"


def test_unknown_setting_is_bad_usage(cli):
    assert (
        "torch._inductor.config.nonsense"
        in cli("backends", "-b", "inductor/nonsense", expect=2).stderr
    )


# Whether the bug is planted or not, the case's own text stays as it ships.
MISCOUNTED_WEIGHT = """
from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
if not hasattr(CppWrapperCpu, "planted"):
    CppWrapperCpu.planted = CppWrapperCpu.codegen_model_constructor
    def constructor(self):
        self.planted()
        lines = self.prefix._lines
        lines[:] = [l.replace(".data_size = 0;", ".data_size = 16;") if isinstance(l, str) else l for l in lines]
    CppWrapperCpu.codegen_model_constructor = constructor
"""
CONTIGUITY_ASSERTION = """
def is_contiguous(x, original=torch._C.TensorBase.is_contiguous):
    torch._assert(x.device.type != "xla" or not getattr(x, "permuted", False), "XLA tensors are always contiguous")
    return original(x)
def permute(x, *dims, original=torch._C.TensorBase.permute):
    view = original(x, *dims)
    view.permuted = True
    return view
torch.Tensor.is_contiguous, torch.Tensor.permute = is_contiguous, permute
"""


@pytest.mark.parametrize(
    ("name", "backend", "bug"),
    [
        pytest.param(
            "zero_size_weight", "aoti", MISCOUNTED_WEIGHT, id="weight", marks=pytest.mark.slow
        ),
        pytest.param("contiguity_query", "xla", CONTIGUITY_ASSERTION, id="contiguity-xla"),
    ],
)
def test_founding_case_catches_its_bug_once_that_is_planted(pool, name, backend, bug):
    assert not pool.availability(backend).missing
    case = read_case(corpus_folder() / f"founding/{name}.py")
    assert pool.ask(Compare(case, backend)).status == "match"
    assert pool.ask(Compare(FileCase(name, case.source + bug), backend)).severity in (
        "wrong",
        "broken",
    )
