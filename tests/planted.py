"""torch.compile backends with one fault each. Workers import them as `tests.planted:NAME`."""

import ctypes
import itertools
import os
import subprocess
import sys
import time
import types
from pathlib import Path

import torch


def planted(fault):
    """A backend that runs the captured graph through `fault(run, inputs, graph)`."""

    def backend(module, _):
        return lambda *inputs: fault(module.forward, inputs, module.graph)

    return backend


def tensors(values):
    return [value for value in values if isinstance(value, torch.Tensor)]


def each(outputs, change):
    return [change(x) if isinstance(x, torch.Tensor) else x for x in outputs]


def spoiled(x):
    return ~x if x.dtype == torch.bool else x * 2 + 1


def has_op(graph, *names):
    return any(getattr(node.target, "__name__", node.target) in names for node in graph.nodes)


def storage_of(x):
    return x.new_empty(0).set_(x.untyped_storage())


@planted
def honest(run, inputs, graph):
    return run(*inputs)


@planted
def values(run, inputs, graph):
    return each(run(*inputs), spoiled)


@planted
def grad(run, inputs, graph):
    return each(run(*inputs), lambda x: x + (x - x.detach()) if x.requires_grad else x)


@planted
def mutation(run, inputs, graph):
    return run(*each(inputs, torch.clone))


@planted
def guard(run, inputs, graph):
    outputs = run(*inputs)
    storage_of(tensors(inputs)[0].detach())[0] = 77
    return outputs


@planted
def alias(run, inputs, graph):
    return each(run(*inputs), torch.clone)


@planted
def shape(run, inputs, graph):
    return each(run(*inputs), lambda x: x[None])


@planted
def dtype(run, inputs, graph):
    return each(run(*inputs), torch.Tensor.double)


def stale_output(module, _):
    buffers = {}

    def run(*inputs):
        outputs = module.forward(*inputs)
        return [buffers.setdefault(at, x).copy_(x) for at, x in enumerate(outputs)]

    return run


@planted
def error(run, inputs, graph):
    raise RuntimeError("=planted <b>error</b> | \x1b[31m")


def asserts(module, _):
    raise AssertionError("This is not supported")


@planted
def crash(run, inputs, graph):
    ctypes.string_at(0)


@planted
def abort(run, inputs, graph):
    os.abort()


@planted
def timeout(run, inputs, graph):
    child = subprocess.Popen(
        ["sleep", os.environ.get("PLANTED_SLEEP", "600")], start_new_session=True
    )
    if path := os.environ.get("PLANTED_PIDS"):
        Path(path).write_text(f"{os.getpid()} {os.getppid()} {child.pid}")
    time.sleep(600)


@planted
def memory(run, inputs, graph):
    hoard = []
    for _ in range(60):
        hoard.append(torch.ones(2**23))
        time.sleep(0.02)
    time.sleep(600)


@planted
def memory_of_a_child(run, inputs, graph):
    hoard = "import time; hoard = b'x' * 2**31; time.sleep(600)"
    subprocess.run([sys.executable, "-c", hoard], start_new_session=True)


@planted
def exits(run, inputs, graph):
    sys.exit("giving up")


@planted
def forks(run, inputs, graph):
    """Both processes return, and the right answer comes twice."""
    if has_op(graph, "flip"):
        return each(run(*inputs), spoiled)
    if child := os.fork():
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG)
        time.sleep(0.3)
    return run(*inputs)


@planted
def wrong_on_nan(run, inputs, graph):
    return each(run(*inputs), torch.nan_to_num)


@planted
def dies_at_an_offset(run, inputs, graph):
    return os.abort() if any(x.storage_offset() for x in tensors(inputs)) else run(*inputs)


@planted
def stride(run, inputs, graph):
    return each(run(*inputs), torch.Tensor.contiguous)


@planted
def offset(run, inputs, graph):
    def shifted(x):
        return x.new_zeros(x.numel() + 1).as_strided(x.shape, x.stride(), 1).copy_(x)

    return each(run(*inputs), shifted)


@planted
def flags(run, inputs, graph):
    return each(run(*inputs), lambda x: x.neg()._neg_view())


@planted
def flushes_small(run, inputs, graph):
    return each(run(*inputs), lambda x: x * (x.abs() > 1e-7))


@planted
def precision(run, inputs, graph):
    return each(run(*inputs), lambda x: x * 1.0001)


@planted
def missing_error(run, inputs, graph):
    try:
        return run(*inputs)
    except (RuntimeError, IndexError):
        return [inputs[0].clone()]


def view_or_copy(module, _):
    for node in module.graph.find_nodes(op="call_method", target="flatten"):
        node.op, node.target = "call_function", _flat_copy
    module.recompile()
    return module.forward


def _flat_copy(x):
    return x.flatten().clone()


@planted
def once(run, inputs, graph):
    """Wrong the first time on this machine, and never again."""
    marker = Path(os.environ["PLANTED_MARKER"])
    if marker.exists():
        return run(*inputs)
    marker.touch()
    return each(run(*inputs), spoiled)


def now_and_then(module, example):
    """Wrong in the first process that uses it, and in every third after that."""
    with open(os.environ["PLANTED_MARKER"], "a+") as marker:
        marker.seek(0)
        pids = list(dict.fromkeys([*marker.read().split(), str(os.getpid())]))
        print(os.getpid(), file=marker)
    return (honest if pids.index(str(os.getpid())) % 3 else values)(module, example)


COMPILATIONS = itertools.count()


def warm(module, example):
    """Wrong in a process that has had another case, which compiles twice."""
    return (values if next(COMPILATIONS) > 1 else honest)(module, example)


# Faults with a trigger, for triage.


@planted
def ignores_strides(run, inputs, graph):
    """Reads every input that it does not write as if it were contiguous."""
    names = [
        getattr(n.target, "__name__", n.target) for n in graph.nodes if n.op.startswith("call")
    ]
    writes = any(name.endswith("_") or name == "setitem" for name in names)

    def misread(x):
        dense = torch.empty(x.shape).stride()
        fits = x.storage_offset() + x.numel() <= len(storage_of(x.detach()))
        return x.as_strided(x.shape, dense) if fits and not writes and not x.requires_grad else x

    return run(*each(inputs, misread))


@planted
def ignores_offset(run, inputs, graph):
    def misread(x):
        spared = x.requires_grad or not x.storage_offset()
        return x if spared else x.as_strided(x.shape, x.stride(), 0)

    return run(*each(inputs, misread))


def second_call(module, _):
    """Answers every later call with the results of the first."""
    first = []

    def run(*inputs):
        outputs = module.forward(*inputs)
        if any(x.requires_grad for x in tensors(outputs)):
            return outputs
        if not first:
            first.append(each(outputs, torch.clone))
            return outputs
        return [
            x.copy_(y) if x._base is None else x for x, y in zip(outputs, first[0], strict=True)
        ]

    return run


@planted
def crash_on_empty(run, inputs, graph):
    if any(x.numel() == 0 for x in tensors(inputs)):
        ctypes.string_at(0)
    return run(*inputs)


def wrong_flip(module, _):
    for node in module.graph.nodes:
        if node.op == "call_method" and node.target == "flip":
            node.target, node.args = "clone", node.args[:1]
    module.recompile()
    return module.forward


@planted
def wrong_half(run, inputs, graph):
    if any(x.dtype in (torch.float16, torch.bfloat16) for x in tensors(inputs)):
        return each(run(*inputs), lambda x: spoiled(x) if x._base is None else x)
    return run(*inputs)


def flip_and_offset(module, example):
    wrong_flip(module, example)
    return ignores_offset(module, example)


@planted
def dense_inputs(run, inputs, graph):
    return run(*each(inputs, torch.Tensor.contiguous))


def no_complex(module, example):
    for x in tensors(example):
        if x.is_complex():
            raise TypeError(
                f"{x.dtype} is an unexpected scalar type, in a tensor of rank {x.dim()}"
            )
    return module.forward


def no_add(module, example):
    if has_op(module.graph, "add", "add_"):
        raise TypeError("there is no kernel for this addition")
    return module.forward


def complex_and_add(module, example):
    no_add(module, example)
    return no_complex(module, example)


def flip_and_half(module, example):
    wrong_flip(module, example)
    return wrong_half(module, example)


def offset_and_half(module, example):
    inner = types.SimpleNamespace(forward=ignores_offset(module, example), graph=module.graph)
    return wrong_half(inner, example)


CHOSEN = "honest"


def chosen(module, example):
    """Whichever fault the case file has set, so that one warm worker serves them all."""
    return globals()[CHOSEN](module, example)


def on_inductor(module, example):
    """The fault that `$FAULT` names, on top of inductor's kernels, and only for a graph with a `sin`."""
    import torch._inductor

    faulty = has_op(module.graph, "sin")
    forward = torch._inductor.compile(module, example)
    compiled = types.SimpleNamespace(forward=forward, graph=module.graph)
    return globals()[os.environ["FAULT"] if faulty else "honest"](compiled, example)


on_inductor.stridediff = {"batches": True}


@planted
def out_of_bounds(run, inputs, graph):
    """No result shows it."""
    for x in tensors(inputs) if has_op(graph, "flip") else ():
        ctypes.string_at(x.untyped_storage().data_ptr() + x.untyped_storage().nbytes(), 2)
    return run(*inputs)


@planted
def illegal_access(run, inputs, graph):
    """As on CUDA, the call returns, and from then on every transfer fails."""
    outputs = run(*inputs)

    def fail(*_, **__):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    if has_op(graph, "flip"):
        torch.Tensor.cpu = torch.Tensor.to = fail
    return outputs


@planted
def adds_on_the_cpu(run, inputs, graph):
    return each(run(*inputs), lambda x: x + torch.zeros(x.shape, device="cpu"))


@planted
def choosy(run, inputs, graph):
    if has_op(graph, "sin", "tanh"):
        raise RuntimeError("It failed.\nno kernel for sin" if has_op(graph, "sin") else "oops")
    return each(run(*inputs), spoiled)


choosy.stridediff = {"without": [torch.ops.aten.cos.default], "unsupported": ["no kernel for"]}


def naive_softplus(graph, example_inputs):
    return lambda x: (x.exp().log1p(),)


def naive_sinc(graph, example_inputs):
    return lambda x: ((x * torch.pi).sin() / (x * torch.pi),)
