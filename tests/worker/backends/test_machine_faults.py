"""What the machine lacks is never a finding, and never a pass."""

import pytest

from harness.protocol.requests import Compare
from tests.examples import file_of

NO_MEMORY = (
    "CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity of 79.18 GiB of which"
)
FAULTS = {
    NO_MEMORY.format("2.00"): "out of device memory",
    "CUDA error: out of memory": "out of device memory",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`": "out of device",
    "CUDA_HOME environment variable is not set. Please set it": "this machine cannot build",
    "[Errno 122] Disk quota exceeded": "No space left on device",
    "Fatal error: can't write 4 bytes: 'No space left on device'": "No space left on device",
}


def failing(message, sides):
    functions = "".join(f"{side} = fail\n" for side in sides)
    return f"reference = fn\ndef fail(x):\n    raise RuntimeError({message!r})\n{functions}"


@pytest.mark.parametrize("sides", [["fn"], ["reference"], ["fn", "reference"]], ids="+".join)
@pytest.mark.parametrize("message", FAULTS)
def test_fault_of_the_machine_leaves_the_row_untested(verdict_of, message, sides):
    verdict = verdict_of("eager", "return x + 1", extra=failing(message, sides))
    assert verdict.status == "harness-error" and verdict.reason.startswith(FAULTS[message])


def test_backend_that_asks_for_more_than_the_whole_device_is_broken(verdict_of):
    extra = failing(NO_MEMORY.format("4096.00"), ["fn"])
    assert verdict_of("eager", "return x + 1", extra=extra).kinds == "error"


def test_row_is_tried_again_when_the_device_was_out_of_memory(verdict_of, tmp_path):
    body = f"""
import pathlib
if not (tried := pathlib.Path({str(tmp_path / "tried")!r})).exists():
    tried.touch()
    raise RuntimeError("CUDA error: out of memory")
return x + 1"""
    assert verdict_of("eager", body, extra="reference = lambda x: x + 2").kinds == "values"


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        ("torch.Tensor.cpu = None", "left the device unusable"),
        ("torch.Tensor.amax = None", "ShadowRunError"),
    ],
)
def test_shadow_run_that_fails_is_no_finding(pool, mishap, reason):
    extra = f"def reference(x):\n    if torch._C._len_torch_dispatch_stack(): {mishap}\n    return x + 2"
    verdict = pool.ask(Compare(file_of("return x + 1", extra=extra), "eager@cpu:0"))
    assert verdict.status == "harness-error" and reason in verdict.reason, verdict.detail
