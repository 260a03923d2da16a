"""Holds a custom op to its own schema, fake kernel and autograd registration. Scripts quote these."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from harness.worker.oracle.tensors import tensors_in

REFUSED_ALIAS = "output of this custom operator"  # `custom_op` sees some aliases itself
NO_FAKE_KERNEL = ("no fake impl", "UnsupportedOperatorException", "attempted to run this operator")


class ContractError(Exception):
    pass


def under(fn: Callable[..., Any], mode: type) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        with mode():
            return fn(*args)

    return call


def is_custom(op: Any) -> bool:
    return op.namespace not in ("aten", "prim", "prims", "profiler", "generated")


def memory_of(x: Tensor) -> int:
    return x.untyped_storage()._cdata if x.layout == torch.strided else id(x)


class SchemaCheck(TorchDispatchMode):
    """It writes to no argument, and returns no alias, that its schema does not declare."""

    calls = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not is_custom(op):
            return op(*args, **kwargs or {})
        self.calls += 1
        schema = op._schema
        given = dict(zip((a.name for a in schema.arguments), args, strict=False)) | (kwargs or {})
        operands = [(a, x) for a in schema.arguments for x in tensors_in(given.get(a.name))]
        written = {memory_of(x) for a, x in operands if a.is_write}
        kept = [(a, x, contents(x)) for a, x in operands if memory_of(x) not in written]
        try:
            result = op(*args, **kwargs or {})
        except RuntimeError as error:
            if "output of this custom operator" not in str(error):
                raise
            raise ContractError(
                f"{op} returns an alias that its schema does not declare"
            ) from error
        for argument, x, before in kept:
            if contents(x) != before:
                raise ContractError(f"{op} writes to `{argument.name}`, against its schema")
        taken = {memory_of(x): f"`{argument.name}`" for argument, x in operands}
        results = [result] if len(schema.returns) == 1 else result or ()
        for declared, value in zip(schema.returns, results, strict=True):
            for x in () if declared.alias_info else tensors_in(value):
                if other := taken.get(memory_of(x)):
                    raise ContractError(f"{op} returns an alias of {other}, against its schema")
                taken[memory_of(x)] = "another result"
        return result


def contents(x: Tensor) -> Any:
    if x.layout != torch.strided:
        return x.shape
    flat = torch.empty(0, dtype=torch.uint8, device=x.device).set_(x.untyped_storage())
    return x.shape, x.stride(), flat.cpu().numpy().tobytes()


class FakeKernelCheck(TorchDispatchMode):
    """Its fake kernel predicts its results. A size that depends on the data may be any."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not is_custom(op):
            return op(*args, **kwargs or {})
        mode = FakeTensorMode(
            shape_env=ShapeEnv(), static_shapes=True, allow_fallback_kernels=False
        )
        fakes = pytree.tree_map_only(Tensor, mode.from_tensor, (args, kwargs or {}))
        result = op(*args, **kwargs or {})
        try:
            with mode:
                predicted = tensors_in(op(*fakes[0], **fakes[1]))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ContractError(f"the fake kernel of {op} raises {cause}") from error
        real = tensors_in(result)
        sizes: Any = (
            zip(f.shape, x.shape, strict=False) for f, x in zip(predicted, real, strict=False)
        )
        bound = {s.node.expr: n for dims in sizes for s, n in dims if isinstance(s, torch.SymInt)}
        ours, theirs = metadata(predicted, fakes, bound), metadata(real, (args, kwargs), {})
        for name in theirs:
            if ours[name] != theirs[name]:
                told = f"{name} {ours[name]}, but the op {theirs[name]}"
                raise ContractError(f"the fake kernel of {op} gives {told}")
        return result


def metadata(results: list[Tensor], arguments: Any, bound: dict[Any, int]) -> dict[str, Any]:
    def number(n: Any) -> Any:
        return n.node.expr.subs(bound) if isinstance(n, torch.SymInt) else n

    shapes = [tuple(map(number, x.shape)) for x in results]
    laid_out = [(x, s) for x, s in zip(results, shapes, strict=True) if 0 not in s]
    laid_out = [(x, s) for x, s in laid_out if x.layout == torch.strided]
    operands = {memory_of(x) for x in tensors_in(arguments)}
    return {
        "the shapes": shapes,
        "the dtypes": [x.dtype for x in results],
        "the devices": [x.device.type for x in results],
        "the strides": [
            tuple(number(k) for n, k in zip(shape, x.stride(), strict=True) if n != 1)
            for x, shape in laid_out
        ],
        "the storage offsets": [number(x.storage_offset()) for x, _ in laid_out],
        "aliases of its arguments": [memory_of(x) in operands for x in results],
    }


class AutogradCheck(TorchFunctionMode):
    """If its result requires a gradient, it has a formula for that."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        is_packet = isinstance(func, torch._ops.OpOverloadPacket)
        ops = [getattr(func, name) for name in func.overloads()] if is_packet else [func]
        is_tracked = torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in(result))
        if is_tracked and isinstance(ops[0], torch._ops.OpOverload) and is_custom(ops[0]):
            keys = ("Autograd", "AutogradCPU", "AutogradCUDA", "CompositeImplicitAutograd")
            has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
            defined = torch._library.custom_ops.OPDEFS.get(ops[0].name())
            if not any(has_kernel(op.name(), key) for op in ops for key in keys) or (
                defined and not defined._backward_fn
            ):
                raise ContractError(f"{func} has no autograd formula registered")
        return result


CHECKS = {check.__name__: check for check in (SchemaCheck, FakeKernelCheck, AutogradCheck)}
