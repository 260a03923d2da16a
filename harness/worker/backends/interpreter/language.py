"""Mends Triton's interpreter wherever it means something else than compiled Triton does."""

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language import core
from triton.runtime import interpreter

from harness.errors import EmulationError
from harness.worker.patches import add, patch

_INTERPRETER = "triton.runtime.interpreter"
BUILDER = f"{_INTERPRETER}:interpreter_builder"
builder = interpreter.interpreter_builder
_LANGUAGES = (tl, core)  # the interpreter patches the modules that it finds among our globals


class DeviceAssertError(RuntimeError):
    pass


def install() -> None:
    interpreter._patch_lang(install)  # once, where the interpreter would at each call of a helper
    add("triton.language:tensor.__index__", lambda self: int(self.handle.data.item()))
    patch("triton.runtime.jit:JITFunction.__call__", _call_helper)
    as_inductor = replace(builder.options, debug=True, sanitize_overflow=False)
    patch(f"{BUILDER}.options", as_inductor)
    patch(f"{BUILDER}.create_assert", _assert)
    assume = functools.partial(_assert, message="an assumption does not hold")
    patch(f"{BUILDER}.create_assume", assume)
    patch(f"{_INTERPRETER}:FunctionRewriter.ast_transformer", _LaneByLane())
    add(f"{_INTERPRETER}:_logic", _logic)  # it lends its globals to each function that it rewrites
    patch(f"{_INTERPRETER}:ReduceOps.generic_reduce", _reduce)
    patch(f"{_INTERPRETER}:ScanOps.generic_scan", _scan)
    _mend_arithmetic()


@functools.cache
def interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.FunctionRewriter(function).rewrite_ast()


def _call_helper(helper: Any, *args: Any, **keywords: Any) -> Any:
    return interpreted(helper.fn)(*args, **keywords)


def scalar(value: object, declared: str) -> Any:
    """An argument of the type in the signature. The interpreter would go by its value."""
    dtype = tl.str_to_ty(declared, None)
    data = np.array([value]).astype(interpreter._get_np_dtype(dtype))
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


def _assert(condition: Any, message: str) -> None:
    if not condition.data.all():
        raise DeviceAssertError(f"device-side assert triggered: {message}")


def _mend_arithmetic() -> None:
    """It holds bfloat16 as integers, and lets numpy treat one bit as a truth value."""
    binary = builder.binary_op

    def binary_op(left: Any, right: Any, op: Callable[..., Any]) -> Any:
        if left.data.dtype == right.data.dtype == bool:
            wide = op(left.data.astype(np.int8), right.data.astype(np.int8))
            return interpreter.TensorHandle((wide & 1).astype(bool), tl.int1)
        result = binary(_widened(left), _widened(right), op)
        if result.data.dtype == bool:
            return interpreter.TensorHandle(result.data, tl.int1)
        return _cast(result, tl.bfloat16) if left.dtype.scalar == tl.bfloat16 else result

    def unary_op(operand: Any, op: Callable[..., Any]) -> Any:
        wide = _widened(operand)
        return _cast(interpreter.TensorHandle(op(wide.data), wide.dtype), operand.dtype)

    for method, mended in {
        "binary_op": binary_op,
        "unary_op": unary_op,
        "cast_impl": _cast,
        "create_fp_to_fp": _cast,
        "get_all_ones_value": lambda dtype: _all_ones(dtype.scalar),
        "create_minnumf": lambda left, right: binary_op(left, right, np.fmin),
        "create_maxnumf": lambda left, right: binary_op(left, right, np.fmax),
    }.items():
        patch(f"{BUILDER}.{method}", mended)
    add(f"{BUILDER}.get_bf16", lambda value: _cast(builder.get_fp32(value), tl.bfloat16))


def _all_ones(dtype: Any) -> Any:
    return interpreter.TensorHandle(~np.zeros(1, interpreter._get_np_dtype(dtype)), dtype)


def _widened(handle: Any) -> Any:
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    bits = handle.data.astype(np.uint32) << np.uint32(16)
    return interpreter.TensorHandle(bits.view(np.float32), tl.float32)


def _cast(source: Any, target: Any, *_: object) -> Any:
    data, dtype = _widened(source).data, target.scalar
    if dtype.is_fp8() or source.dtype.scalar.is_fp8():
        raise EmulationError("float8")
    if dtype == tl.bfloat16:
        rounded = torch.from_numpy(np.array(data, np.float32)).bfloat16()
        return interpreter.TensorHandle(rounded.view(torch.uint16).numpy(), dtype)
    return interpreter.TensorHandle(data.astype(interpreter._get_np_dtype(dtype)), dtype)


def _combined(ops: Any, like: Sequence[Any], left: Any, right: Any) -> list[Any]:
    """The arrays that a reduction's or a scan's function makes of two lists of arrays."""
    operands = zip([*left, *right], [*like, *like], strict=True)
    result = ops.combine_fn(*(ops.to_tensor(data, tensor.dtype) for data, tensor in operands))
    parts = (result,) if isinstance(result, tl.tensor) else result
    return [np.broadcast_to(part.handle.data, left[0].shape) for part in parts]


def _reduce(ops: Any, tensors: Sequence[Any]) -> list[Any]:
    """Half against half, as a GPU does. The interpreter goes element by element."""
    axis, shape = ops.axis or 0, tensors[0].handle.data.shape
    arrays = [t.handle.data.ravel() if ops.axis is None else t.handle.data for t in tensors]
    while arrays[0].shape[axis] > 1:
        halves = zip(*(np.split(array, 2, axis) for array in arrays), strict=True)
        arrays = _combined(ops, tensors, *halves)
    if not ops.keep_dims:
        arrays = [array.squeeze(axis) for array in arrays]
    elif ops.axis is None:
        arrays = [array.reshape((1,) * len(shape)) for array in arrays]
    return [ops.to_tensor(array, t.dtype) for array, t in zip(arrays, tensors, strict=True)]


def _scan(ops: Any, tensors: Sequence[Any]) -> list[Any]:
    """Each step doubles the distance over which elements have been combined."""
    arrays = [np.moveaxis(tensor.handle.data, ops.axis, 0).copy() for tensor in tensors]
    distance = 1
    while distance < len(arrays[0]):
        earlier = [np.roll(array, distance, 0) for array in arrays]  # a block cannot be sliced
        for array, part in zip(arrays, _combined(ops, tensors, earlier, arrays), strict=True):
            array[distance:] = part[distance:]
        distance *= 2
    moved = (np.ascontiguousarray(np.moveaxis(array, 0, ops.axis)) for array in arrays)
    return [ops.to_tensor(array, t.dtype) for array, t in zip(moved, tensors, strict=True)]


def _logic(operator: str, left: Any, right: Callable[[], Any]) -> Any:
    if operator == "Not":
        return left == 0 if isinstance(left, tl.tensor) else not left
    if not isinstance(left, tl.tensor):
        return (left and right()) if operator == "And" else (left or right())
    other = right()
    if not isinstance(other, tl.tensor):  # a constant decides it, or drops out
        return left if bool(other) == (operator == "And") else other
    return left.logical_and(other) if operator == "And" else left.logical_or(other)


class _LaneByLane(interpreter.ASTTransformer):  # type: ignore[misc]
    """Compiled, `not`, `and` and `or` work on each lane. To Python a whole block is just true."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return functools.reduce(functools.partial(_logic_call, node.op), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        is_not = isinstance(node.op, ast.Not)
        return _logic_call(node.op, node.operand, ast.Constant(None)) if is_not else node


def _logic_call(operator: ast.AST, left: ast.expr, right: ast.expr) -> ast.expr:
    later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), right)
    name = ast.Constant(type(operator).__name__)
    return ast.Call(ast.Name("_logic", ast.Load()), [name, left, later], [])
