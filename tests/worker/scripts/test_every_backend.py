"""Each backend's script fails with a fault that is planted in that very path, and passes without."""

import os
import sys

import pytest

from harness.ir.case import FileCase
from harness.protocol.names import BUILT_IN
from harness.protocol.requests import Compare
from harness.runner.launch import script_environment
from harness.store.finding import unreduced_finding
from harness.triage.repros import with_script
from tests.warm import WARM

CASE = """
import os, torch
def fn(x):
    return x.sin() * 2
def reference(x):
    return x.sin() * 2
def make_inputs():
    return (torch.arange(12.0).view(3, 4)[1:, ::2],)
def plant(owner, name, wrap):
    setattr(owner, name, wrap(getattr(owner, name)))
def spoiled(f):
    return lambda *args, **options: torch.utils._pytree.tree_map_only(torch.Tensor, lambda t: t + 1, f(*args, **options))
def making_spoiled(make):
    return lambda *args, **options: spoiled(make(*args, **options))
if not os.environ.get("MENDED") and not hasattr(torch, "planted"):
    {fault}
"""
STAGE = "import torch._dynamo.backends.registry as r; r.lookup_backend({0!r}); r._COMPILER_FNS[{0!r}] = making_spoiled(r._COMPILER_FNS[{0!r}])"
LOWERING = "from torch._inductor.lowering import lowerings as l; l[torch.ops.aten.sin.default] = l[torch.ops.aten.cos.default]"
PATCHES = {
    "dynamo": STAGE.format("eager"),
    "aot_eager": STAGE.format("aot_eager"),
    "decompositions": STAGE.format("aot_eager_decomp_partition"),
    "xla-dynamo": STAGE.format("openxla"),
    "inductor": LOWERING,
    "inductor-triton": LOWERING,
    "inductor/cpp.simdlen=256": f"import torch._inductor.config as c; c.cpp.simdlen == 256 and exec({LOWERING!r})",
    "aoti": "import torch._inductor; plant(torch._inductor, 'aoti_load_package', making_spoiled)",
    "export": "plant(torch.export, 'load', lambda load: lambda f: type('P', (), {'module': lambda _: spoiled(load(f).module())})())",
    "cudagraph-trees": "import torch._inductor.cudagraph_trees as t; t.CUDAGraphNode._copy_inputs_and_remove_from_src = lambda *_: None",
    "functionalize": "plant(torch.func, 'functionalize', making_spoiled)",
    "tests.planted:chosen": "import tests.planted; tests.planted.CHOSEN = 'values'",
    "helper/save-load": "plant(torch, 'load', spoiled)",
}
# These paths are a kind of tensor, so there the function itself goes wrong.
BRANCHES = {
    "xla": "fn = lambda x: x.sin() * 2 + (x.device.type == 'xla')",
    "contiguous": "fn = lambda x: x.sin() * 2 + x.numpy().strides[-1]",
    "fake": "fn = lambda x: x.sin()[None] if isinstance(x, torch._subclasses.FakeTensor) else x.sin()",
    "eager": "fn = spoiled(fn)",
}
# The script is for CUDA. Without a GPU it gets the emulation that found the fault.
EMULATED = "from harness.worker.process.startup import open_backend; open_backend({!r});"


def test_every_backend_has_a_planted_fault():
    assert set(BUILT_IN) <= {*PATCHES, *BRANCHES}


@pytest.mark.parametrize("backend", [*PATCHES, *BRANCHES])
def test_script_fails_with_the_fault_and_passes_without(pool, backend, tmp_path):
    found = pool.availability(backend)
    assert not found.missing
    # A worker loads a case several times, and a patch must be applied once.
    fault = BRANCHES.get(backend) or f"torch.planted = True; {PATCHES[backend]}"
    case = FileCase("case", CASE.format(fault=fault) + "del reference" * (backend != "eager"))
    verdict = pool.ask(Compare(case, backend))
    assert verdict.severity == "wrong", verdict.detail
    script = with_script(pool, unreduced_finding(case, verdict)).script
    assert "harness" not in script
    (tmp_path / "repro.py").write_text(
        script.replace('"cuda"', '"cpu"') if found.emulated else script
    )

    start = f"import os, runpy, torch; {EMULATED.format(backend) * found.emulated}"
    mended = "os.environ['MENDED'] = '1'; runpy.run_path('repro.py'); print('passed', flush=True);"
    faulty = "os.environ['MENDED'] = ''; torch._dynamo.reset(); runpy.run_path('repro.py')"
    environment = {**os.environ, **script_environment(sys.executable, found)}
    # Both in one interpreter, to save its start. The emulated pool would outlive dynamo's reset.
    parts = [mended, faulty] if backend == "cudagraph-trees" else [mended + faulty]
    done = [WARM.python(start + part, environment, tmp_path) for part in parts]
    assert (done[0].stdout, done[-1].returncode) == ("passed\n", 1), done[-1].stderr
    assert "AssertionError" in done[-1].stderr
