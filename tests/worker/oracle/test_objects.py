"""Whatever can be reached from a result, an argument or a closure is compared."""

import pytest

from harness.ir.case import FileCase
from harness.protocol.requests import Compare, PrintScript
from tests.examples import file_of
from tests.warm import WARM
from tests.worker.oracle.conftest import in_process

CLASSES = """
import collections, dataclasses, functools, threading, time, types
import numpy as np
from torch.autograd import forward_ad
@dataclasses.dataclass
class Output:
    logits: object
    steps: int = 1
class Slotted:
    __slots__ = ("__hidden", "unset")
    def __init__(self, x):
        self.__hidden = x
class Tagged(torch.Tensor):
    pass
class Pair(torch.Tensor):
    def __new__(cls, a, b):
        return torch.Tensor._make_wrapper_subclass(cls, a.shape, dtype=a.dtype)
    def __init__(self, a, b):
        self.a, self.b = a, b
    def __tensor_flatten__(self):
        return ["a", "b"], None
    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        return Pair(*(op(getattr(args[0], part), *args[1:], **(kwargs or {})) for part in "ab"))
def ring(x):
    first = types.SimpleNamespace(value=x, items=[])
    first.items += [first, first.items]
    return first
def scaled(x, scale):
    x.scale, x.itself = scale, x
    return x
def jagged(x, cut):
    return torch.nested.nested_tensor_from_jagged(x.view(6, 1), torch.tensor([0, cut, 6]))
"""
RIGHT, OFF = "(x * 0.3 / 0.9)", "(x * 0.34)"
HOLDERS = [
    "Output({})",
    "[Output(Output({}))]",
    "Slotted({})",
    "ring({})",
    "collections.deque([{}])",
    "{{Output: {}}}",
    "{}.numpy()",
    "{}.tolist() * 200",
    "torch.distributions.Normal({}, 1)",
    "{}.as_subclass(Tagged)",
    "Pair(x, {}).sin()",
    "jagged({}, 2).sin()",
    "(lambda y: lambda g: g * y)({})",
    "functools.partial(torch.mul, {})",
    "scaled(x + 1, {})",
]


@pytest.mark.unit
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("value", "kinds"), [(RIGHT, ""), (OFF, "values")])
def test_what_a_result_holds_is_compared(judged, holder, value, kinds):
    verdict = judged(holder.format("(x / 3)"), holder.format(value), extra=CLASSES)
    assert (verdict.kinds, verdict.reference_raised) == (kinds, False), verdict.detail
    assert verdict.status != "skipped"


DIFFERENCES = [
    ("Output(x, 1)", "Output(x, 2)", "values"),
    ("Output('a')", "Output('b')", "values"),
    ("Output([x, x])", "Output([x])", "shape"),
    ("Output(x)", "types.SimpleNamespace(logits=x, steps=1)", "shape"),
    ("Slotted(x / 3)", "Slotted(x / 2)", "values"),
    ("scaled(x + 1, 0.125)", "scaled(x + 1, 8.0)", "values"),
    ("scaled(x + 1, 0.125)", "x + 1", "values"),
    ("x.shape", "x[1:].shape", "values"),
    ("x * 0", "(x * 0).to('meta')", "values"),
    ("(x + 1).as_subclass(Tagged)", "x + 1", "dtype"),
    ("x.to_sparse()", "x + 0", "dtype"),
    ("Pair(x, x + 1)", "Pair(x, x + 2)", "values"),
    ("jagged(x + 1, 2)", "jagged(x + 1, 3)", "shape"),
]


@pytest.mark.unit
@pytest.mark.parametrize(("reference", "candidate", "kind"), DIFFERENCES)
def test_the_rest_of_a_result_is_compared(judged, reference, candidate, kind):
    assert judged(reference, candidate, extra=CLASSES).worst.kind == kind


@pytest.mark.unit
@pytest.mark.parametrize(
    ("candidate", "kinds"),
    [(RIGHT, ""), ("x.detach() / 3", "grad"), ("x - x.detach() / 1.5", "grad")],
)
def test_tangent_is_compared(judged, candidate, kinds):
    from torch.autograd import forward_ad

    with forward_ad.dual_level():
        dual = "forward_ad.make_dual(s, torch.ones(12)),"
        assert judged("x / 3", candidate, dual, CLASSES).kinds == kinds


@pytest.mark.unit
@pytest.mark.parametrize(("value", "kinds"), [(RIGHT, ""), ("(x - x.detach() / 1.5)", "grad")])
def test_backward_pass_starts_from_an_objects_tensors_and_reaches_a_closures(here, value, kinds):
    extra = f"{CLASSES}\nBACKWARD = True\nw = torch.ones(12, requires_grad=True)\n"
    extra += "reference = lambda x: Output(x * w / 3)"
    assert here("eager", f"x = x * w\nreturn Output({value})", "s,", extra).kinds == kinds


STATE = """
import functools, time, torch
class Box:
    made = 0
    def __init__(self):
        self.items, self.count, self.loop = [], 0, self
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.box = Box()
box, model, count = Box(), Model(), 0
def closing(inner):
    seen = []
    def step(x, given, k):
        global count
        {change}
        return x + 1
    return step
reference, fn = (functools.partial(closing(Box()), k=k) for k in (3, {k}))
make_inputs = lambda: (torch.arange(4.0), Box())
"""
CHANGES = [
    "given.items.append(x / k)",
    "given.count += k",
    "given.items += [None] * k",
    "given.note = str(k)",
    "x.main_grad = x / k",
    "if k == 3: given.extra = x",
    "box.items.append({'key': x / k})",
    "seen.extend([x] * (k == 3))",
    "inner.count = x.sum().item() / k",
    "model.box.count += k",
    "model.train(k == 3)",
    "count += k",
    "Box.made += k",
]


@pytest.mark.unit
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("k", "kinds"), [(3, ""), (4, "mutation")])
def test_state_is_compared_wherever_it_is(change, k, kinds):
    assert in_process(FileCase("case", STATE.format(change=change, k=k))).kinds == kinds


@pytest.mark.unit
def test_state_that_eager_does_not_repeat_is_left_out_and_the_rest_is_not():
    for k, kinds in [(3, ""), (4, "mutation")]:
        change = "box.at, box.text, box.count = time.perf_counter(), str(time.time_ns()), k"
        verdict = in_process(FileCase("case", STATE.format(change=change, k=k)))
        assert verdict.kinds == kinds and "two runs of eager differ" in verdict.detail


@pytest.mark.unit
def test_what_cannot_be_looked_into_is_named(judged):
    verdict = judged("(x, threading.Lock())", "x, threading.Lock()", extra=CLASSES)
    assert (verdict.status, verdict.notes) == ("match", ("could not look into output[1] (a lock)",))
    assert judged("iter([x])", "iter([x + 1])").status == "skipped"


@pytest.mark.parametrize("backend", ["fake", "contiguous", "aot_eager"])
def test_object_that_holds_a_view_matches_on_other_backends(verdict_of, backend):
    verdict = verdict_of(backend, "return Output((x[1:], x.sin(), x.device))", "s[1::2],", CLASSES)
    assert verdict.status == "match", verdict.detail


def differing(reference, candidate):
    extra = f"{CLASSES}\nimport os\nreference = lambda x: {reference}"
    return file_of(
        f"return reference(x) if os.environ.get('MENDED') else {candidate}", "s[1:7],", extra
    )


def changing(change):
    return FileCase(
        "case",
        STATE.format(change=change, k="3 if os.environ.get('MENDED') else 4").replace(
            "import f", "import os, f"
        ),
    )


@pytest.mark.parametrize(
    "case",
    [
        *(differing(*DIFFERENCES[at][:2]) for at in (1, 2, 4, 7, 9, 10)),
        differing("torch.randn(999)", "torch.randn(999) / 2"),
        *map(changing, (CHANGES[0], CHANGES[2], CHANGES[6], CHANGES[9])),
    ],
)
def test_script_fails_until_the_fault_is_mended(case, pool, tmp_path):
    worst = pool.ask(Compare(case, "eager")).worst
    script = tmp_path / "repro.py"
    script.write_text(pool.ask(PrintScript(case, "eager", worst, "title", 60)).source)
    assert "AssertionError" in WARM.run_file(script).stderr
    assert WARM.run_file(script, {"MENDED": "1"}).returncode == 0


DTENSOR = """
import torch.distributed as dist
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
if not dist.is_initialized():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
mesh = init_device_mesh("cpu", (1,))
BACKWARD = True
reference = lambda x: x / 3
"""


@pytest.mark.parametrize(
    ("value", "kinds"),
    [(RIGHT, ""), (OFF, "grad+values"), ("(x / 3).redistribute(mesh, [Replicate()])", "dtype")],
)
def test_dtensor_is_judged_with_its_placements(verdict_of, value, kinds):
    inputs = "distribute_tensor(s, mesh, [Shard(0)]).requires_grad_(),"
    verdict = verdict_of("eager", f"return {value}", inputs, DTENSOR)
    assert (verdict.kinds, verdict.reference_raised) == (kinds, False), verdict.detail


GROWING = """
import collections, torch
def step(x, cache, k):
    cache.append(x * (k if len(cache) > 1 else 2))
    return x + len(cache)
reference, fn = (lambda x, cache, k=k: step(x, cache, k) for k in (2, {k}))
make_calls = lambda: [(torch.arange(8.0)[::2], {cache})] * 3
"""


@pytest.mark.unit
@pytest.mark.parametrize("cache", ["[]", "[torch.ones(2)]", "collections.deque(maxlen=2)"])
@pytest.mark.parametrize(("k", "kinds"), [(2, ""), (3, "mutation")])
def test_container_that_grows_from_call_to_call_is_compared(cache, k, kinds):
    verdict = in_process(FileCase("case", GROWING.format(k=k, cache=cache)))
    assert (verdict.kinds, verdict.notes) == (kinds, ()), verdict.detail


@pytest.mark.parametrize(
    ("backend", "status"),
    [
        ("aot_eager", "match"),
        ("contiguous", "skipped"),
        ("functionalize", "skipped"),
        pytest.param("xla", "match", marks=pytest.mark.xla),
    ],
)
def test_calls_share_a_container_or_are_not_compared(pool, backend, status):
    case = FileCase("case", GROWING.format(k=2, cache="[torch.ones(2)]"))
    verdict = pool.ask(Compare(case, backend))
    assert (verdict.status, verdict.reference_raised) == (status, False), verdict.detail


@pytest.mark.parametrize(("backend", "status"), [("dynamo", "match"), ("fake", "skipped")])
def test_input_keeps_its_attributes_or_is_not_compared(verdict_of, backend, status):
    assert verdict_of(backend, "return x * x.scale", "scaled(s, 0.5),", CLASSES).status == status
