"""Puts the emulated primitives under PyTorch's tree manager. It lasts as long as the process."""

import contextlib
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch._inductor import (
    compile_fx,
    cudagraph_trees,
    cudagraph_utils,
    lowering,
    output_code,
    scheduler,
)
from torch._inductor import utils as inductor_utils
from torch.utils._ordered_set import OrderedSet

from harness.backends.emulation.graph import Graph, Recorder, from_metadata
from harness.backends.emulation.pool import Pool

_POOL_ID = (0, 1)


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


def install(compiler: str) -> None:
    pool = Pool(compiler)
    recorder = Recorder(pool)
    seen_by_manager = _Overlay(
        torch,
        cuda=_cuda(pool, recorder),
        _C=_bindings(pool),
        accelerator=_accelerator(),
        device=_no_context,
    )
    _replace(cudagraph_trees, "torch", seen_by_manager)
    _show_captures_to(recorder)
    _accept_cpu_tensors()
    _accept_cpu_graphs()
    _refuse_control_flow()
    _drop_stream_bookkeeping()
    if hasattr(cudagraph_trees, "tree_backend"):
        _register_device(seen_by_manager)


def _replace(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # a name that has moved must fail here, not go unpatched
    setattr(owner, name, value)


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
    original = cudagraph_trees.cudagraphify_impl

    def cudagraphify_impl(model: Any, *args: Any, **kwargs: Any) -> Any:
        return original(recorder.watch(model), *args, **kwargs)

    _replace(cudagraph_trees, "cudagraphify_impl", cudagraphify_impl)


def _accept_cpu_tensors() -> None:
    """The manager tracks only tensors that say `is_cuda`, and aligns only those on a GPU."""
    trees = cudagraph_trees
    for method in (
        trees.CUDAWarmupNode.run,
        trees.CUDAGraphNode._add_first_outputs,
        trees.CUDAGraphTreeManager.add_function,
    ):
        method.__code__ = _renamed(method.__code__, "is_cuda", "is_cpu")
    to_check = _as_if_on_gpu(compile_fx.get_input_idxs_to_check, compile_fx, inductor_utils)
    _replace(trees, "get_input_idxs_to_check", to_check)


def _accept_cpu_graphs() -> None:
    """The compiler keeps CPU work out of graphs, at three gates."""
    _replace(cudagraph_utils, "check_multiple_devices_or_any_cpu_nodes", _nothing)
    partition = _as_if_on_gpu(scheduler.Scheduler.should_partition, scheduler.BaseSchedulerNode)
    _replace(scheduler.Scheduler, "should_partition", partition)
    original = output_code.CompiledFxGraph.post_compile

    def post_compile(graph: Any, *args: Any, **kwargs: Any) -> Any:
        graph.device_idxs, graph.device_types = OrderedSet([0]), OrderedSet(["cuda"])
        if reason := graph.disabled_cudagraphs_reason:  # inductor says so only for a GPU
            cudagraph_utils.log_cudagraph_skip_and_bump_counter(
                f"skipping cudagraphs due to {reason}"
            )
        return original(graph, *args, **kwargs)

    _replace(output_code.CompiledFxGraph, "post_compile", post_compile)


def _refuse_control_flow() -> None:
    """These lowerings turn graphs off, but only for operands that are on a GPU."""
    original = lowering.is_triton

    def is_triton(node: Any) -> bool:
        caller = sys._getframe(2).f_code.co_name  # they ask from a generator expression
        return caller in ("cond", "while_loop") or original(node)

    _replace(lowering, "is_triton", is_triton)


def _drop_stream_bookkeeping() -> None:
    """Added after 2.9, for control flow and user streams inside a graph."""
    for name in (
        "ControlFlowOpWarmupDispatchMode",
        "CUDAGraphCaptureControlFlowOpDispatchMode",
        "_update_current_stream_external_object",
    ):
        if hasattr(cudagraph_trees, name):
            _replace(cudagraph_trees, name, _no_context)


def _register_device(seen_by_manager: _Overlay) -> None:
    """From 2.16 on, the manager reaches the primitives through a registry of devices."""
    registry = importlib.import_module("torch._inductor.graph_tree_backend")
    _replace(registry, "torch", seen_by_manager)
    graphs = registry.CUDAGraphTreeGraphInterface()
    graphs.warmup_execution_context = graphs.capture_execution_context = _no_context
    registry.register_graph_tree_backend("cpu", graphs, registry.CUDAGraphTreeAllocatorInterface())
    _replace(output_code, "_get_runtime_cudagraph_fail_reason", _nothing)
    _replace(
        cudagraph_trees,
        "preserve_rng_state",
        lambda *_, **__: torch._dynamo.utils.preserve_rng_state(),
    )


def _as_if_on_gpu(function: Callable[..., Any], *owners: Any) -> Callable[..., Any]:
    """`function`, for the length of which `is_gpu` of each owner says yes."""

    def patched(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for owner in owners:
                stack.enter_context(mock.patch.object(owner, "is_gpu", lambda _: True))
            return function(*args, **kwargs)

    return patched


def _renamed(code: types.CodeType, old: str, new: str) -> types.CodeType:
    """`code`, and the functions inside it, reading the attribute `new` in place of `old`."""
    constants = (
        _renamed(c, old, new) if isinstance(c, types.CodeType) else c for c in code.co_consts
    )
    names = (new if name == old else name for name in code.co_names)
    return code.replace(co_names=tuple(names), co_consts=tuple(constants))
