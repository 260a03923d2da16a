"""Puts the emulated primitives under PyTorch's tree manager. It lasts as long as the process."""

import contextlib
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import (
    cudagraph_utils,
)
from torch.utils._ordered_set import OrderedSet

from harness.worker.backends.emulation.graph import Graph, Recorder, from_metadata
from harness.worker.backends.emulation.pool import Pool
from harness.worker.patches import original, patch, patched, release, require_use, wrap

_POOL_ID = (0, 1)
_TREES = "torch._inductor.cudagraph_trees"
_COMPILE_FX = "torch._inductor.compile_fx"
_DEVICE_REGISTRY = (2, 16)
_ASKING_FOR_CUDA = (
    "CUDAWarmupNode.run",
    "CUDAGraphNode._add_first_outputs",
    "CUDAGraphTreeManager.add_function",
)


class _Overlay:
    """A module with some attributes replaced, for one importer alone."""

    def __init__(self, module: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Stream(contextlib.nullcontext[None]):
    """CPU work is done when the call returns, so there is nothing to wait for."""

    def wait_stream(self, other: object) -> None:
        pass


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _no_context(*_: Any, **__: Any) -> _Stream:
    return _Stream()


def install(compiler: str, *, has_warm_up: bool) -> None:
    """`has_warm_up`: inductor compiles a graph before the first case."""
    pool = Pool(compiler)
    recorder = Recorder(pool)
    seen_by_manager = _Overlay(
        torch,
        cuda=_cuda(pool, recorder),
        _C=_bindings(pool),
        accelerator=_accelerator(),
        device=_no_context,
    )
    patch(f"{_TREES}:torch", seen_by_manager)
    _show_captures_to(recorder)
    _accept_cpu_tensors()
    _accept_cpu_graphs(has_warm_up=has_warm_up)
    _refuse_control_flow()
    _drop_stream_bookkeeping()
    if release() >= _DEVICE_REGISTRY:
        _register_device(seen_by_manager)


def _cuda(pool: Pool, recorder: Recorder) -> _Overlay:
    def memory_snapshot() -> list[dict[str, Any]]:
        return [
            {
                "segment_pool_id": _POOL_ID,
                "address": address,
                "blocks": [{"size": size, "state": "active_allocated"}],
            }
            for address, size in pool.blocks().items()
        ]

    return _Overlay(
        torch.cuda,
        CUDAGraph=lambda *_, **__: Graph(pool),
        graph=recorder.capture,
        graph_pool_handle=lambda: _POOL_ID,
        memory_snapshot=memory_snapshot,
        synchronize=_nothing,
        **dict.fromkeys(("Stream", "current_stream", "stream", "device"), _no_context),
    )


def _accelerator() -> _Overlay:
    return _Overlay(
        torch.accelerator,
        current_accelerator=lambda: torch.device("cpu"),
        current_device_index=lambda: 0,
        current_stream=_no_context,
        device_index=_no_context,
        synchronize=_nothing,
    )


def _bindings(pool: Pool) -> _Overlay:
    def at_addresses(tensors: list[Any], addresses: list[int], indices: list[int]) -> bool:
        return all(tensors[at].data_ptr() == addresses[at] for at in indices)

    return _Overlay(
        torch._C,
        _cuda_beginAllocateCurrentThreadToPool=lambda *_: pool.call("nest_pool", 1),
        _cuda_endAllocateToPool=lambda *_: pool.call("nest_pool", -1),
        _cuda_releasePool=_nothing,
        _cuda_CUDAAllocator_AllocatorState=int,
        _cuda_getCheckpointState=lambda *_: pool.call("save_checkpoint"),
        _cuda_setCheckpointPoolState=lambda _, state, __, owners: pool.restore(state, owners),
        _cuda_checkPoolLiveAllocations=lambda _, __, live: set(pool.blocks()) == set(live),
        _cuda_cudaCachingAllocator_raw_delete=functools.partial(pool.call, "free_block"),
        _has_Standard_Deleter=lambda storage: bool(pool.call("owns_block", storage)),
        _free_And_Remove_DeleterFn=pool.disown,
        _set_storage_access_error_msg=lambda t, text: pool.call("poison_tensor", t._cdata, text),
        _set_storage_data_ptr_access_error_msg=functools.partial(pool.call, "poison_storage"),
        _construct_CUDA_Tensor_From_Storage_And_Metadata=from_metadata,
        _tensors_data_ptrs_at_indices_equal=at_addresses,
        _cuda_clearCublasWorkspaces=_nothing,
        _cuda_get_conv_benchmark_empty_cache=_nothing,
        _cudnn_set_conv_benchmark_empty_cache=_nothing,
    )


def _show_captures_to(recorder: Recorder) -> None:
    def cudagraphify(make: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        return make(recorder.watch(model), *args, **kwargs)

    wrap(f"{_TREES}:cudagraphify_impl", cudagraphify)


def _accept_cpu_tensors() -> None:
    """The manager tracks only tensors that say `is_cuda`, and aligns only those on a GPU."""
    for method in _ASKING_FOR_CUDA if release() < _DEVICE_REGISTRY else ():
        require_use(f"{_TREES}:{method}", "is_cuda")
    for method in _ASKING_FOR_CUDA:
        code = f"{_TREES}:{method}.__code__"
        patch(code, _renamed(original(code), "is_cuda", "is_cpu"))
    on_gpu = _as_if_on_gpu(f"{_COMPILE_FX}:is_gpu", "torch._inductor.utils:is_gpu")
    wrap(f"{_TREES}:get_input_idxs_to_check", on_gpu)


def _accept_cpu_graphs(*, has_warm_up: bool) -> None:
    """The compiler keeps CPU work out of graphs, at three gates."""
    patch("torch._inductor.cudagraph_utils:check_multiple_devices_or_any_cpu_nodes", _nothing)
    on_gpu = _as_if_on_gpu("torch._inductor.scheduler:BaseSchedulerNode.is_gpu")
    wrap("torch._inductor.scheduler:Scheduler.should_partition", on_gpu)

    def post_compile(finish: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        graph.device_idxs, graph.device_types = OrderedSet([0]), OrderedSet(["cuda"])
        if reason := graph.disabled_cudagraphs_reason:  # inductor says so only for a GPU
            cudagraph_utils.log_cudagraph_skip_and_bump_counter(
                f"skipping cudagraphs due to {reason}"
            )
        return finish(graph, *args, **kwargs)

    wrap(
        "torch._inductor.output_code:CompiledFxGraph.post_compile",
        post_compile,
        must_run=has_warm_up,
    )


def _refuse_control_flow() -> None:
    """These lowerings turn graphs off, but only for operands that are on a GPU."""
    lowering, callers = "torch._inductor.lowering", ("cond", "while_loop")
    is_on_gpu = original(f"{lowering}:is_triton")

    def is_triton(node: Any) -> bool:
        caller = sys._getframe(2).f_code.co_name  # they ask from a generator expression
        return caller in callers or is_on_gpu(node)

    for caller in callers:
        require_use(f"{lowering}:{caller}", "is_triton")
    patch(f"{lowering}:is_triton", is_triton)


def _drop_stream_bookkeeping() -> None:
    """For control flow and user streams inside a graph."""
    patch(f"{_TREES}:_update_current_stream_external_object", _no_context, since=(2, 12))
    if release() < _DEVICE_REGISTRY:  # which has taken these over
        for mode in ("ControlFlowOpWarmup", "CUDAGraphCaptureControlFlowOp"):
            patch(f"{_TREES}:{mode}DispatchMode", _no_context, since=(2, 12))


def _register_device(seen_by_manager: _Overlay) -> None:
    """From 2.16 on, the manager reaches the primitives through a registry of devices."""
    module = "torch._inductor.graph_tree_backend"
    patch(f"{module}:torch", seen_by_manager)
    registry = importlib.import_module(module)
    graphs = registry.CUDAGraphTreeGraphInterface()
    graphs.warmup_execution_context = graphs.capture_execution_context = _no_context
    registry.register_graph_tree_backend("cpu", graphs, registry.CUDAGraphTreeAllocatorInterface())
    patch("torch._inductor.output_code:_get_runtime_cudagraph_fail_reason", _nothing)
    patch(f"{_TREES}:preserve_rng_state", lambda *_, **__: torch._dynamo.utils.preserve_rng_state())


def _as_if_on_gpu(*questions: str) -> Callable[..., Any]:
    """A wrapper, for the length of whose call each of these functions says yes."""
    for question in questions:
        original(question)

    def wrapper(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for question in questions:
                stack.enter_context(patched(question, lambda _: True))
            return function(*args, **kwargs)

    return wrapper


def _renamed(code: types.CodeType, old: str, new: str) -> types.CodeType:
    """`code`, and the functions inside it, reading the attribute `new` in place of `old`."""
    constants = (
        _renamed(c, old, new) if isinstance(c, types.CodeType) else c for c in code.co_consts
    )
    names = (new if name == old else name for name in code.co_names)
    return code.replace(co_names=tuple(names), co_consts=tuple(constants))
