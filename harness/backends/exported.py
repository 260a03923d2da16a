"""torch.export, saved and loaded again, and AOTInductor's packages of it.

A program is only promised to work on the shapes and strides that it was exported with, so each new
layout gets a program of its own. Another offset is fair, unless inputs share their storage.
"""

import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._export.serde.serialize
import torch._inductor.config
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from harness.backends.base import Backend
from harness.backends.compiled import compiler_refusal
from harness.backends.inductor import require_cxx
from harness.backends.shortcuts import remember_instruction_sets
from harness.errors import SkipError
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame
from harness.oracle.loading import Arguments, Loaded, describe_error
from harness.oracle.observe import Observation
from harness.oracle.schedule import Turn

_DECLARED = (
    GuardOnDataDependentSymNode,
    torch._subclasses.fake_tensor.DataDependentOutputException,
    torch._subclasses.fake_tensor.DynamicOutputShapeException,
    torch._subclasses.fake_tensor.UnsupportedOperatorException,
)
# Export words these limits as plain errors.
_LIMITS = (
    "banned in the aot_export workflow",
    "not supported in export",
    "Unsupported argument type",
    "is not supported for serialization",
    "is not serializable",
    "Guard failed",
    "data is not allocated",
    "is not supported for tensor subclasses",
)


class _Function(torch.nn.Module):
    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__()
        self.fn = fn

    def forward(self, *arguments: Any) -> Any:
        return self.fn(*arguments)


class Export(Backend):
    contract = Contract(gradients=False, inference_mode=False, input_metadata=False)

    def prepare(self) -> None:
        super().prepare()
        if self.device == "cpu":
            Export._build(self, _Function(lambda x: torch.sum(x + 1)), (torch.ones(2),))

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        if expected[-1].error:
            raise SkipError("eager raises, and a program that raises cannot be exported")
        torch._dynamo.reset()
        self._module = fn if isinstance(fn, torch.nn.Module) else _Function(fn)
        self._programs: dict[object, Any] = {}
        self._executions = 0

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        frame, signature = turn.frame, _signature(turn.frame)
        with self.around():
            if signature not in self._programs:
                self._programs[signature] = self._build(self._module, frame.arguments)
            result = self._run(self._programs[signature], frame.arguments)
        self._executions += bool(frame.tensors or self._module.state_dict())
        return result, frame

    def _build(self, module: torch.nn.Module, arguments: Arguments) -> Any:
        file = io.BytesIO()
        torch.export.save(torch.export.export(module, arguments, strict=False), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()

    def _run(self, program: Any, arguments: Arguments) -> Any:
        """The loaded program has buffers of its own, and the case's module is what is observed."""
        theirs = dict(program.named_buffers())
        pairs = [(b, theirs[name]) for name, b in self._module.named_buffers() if name in theirs]
        if self._executions:
            for ours, twin in pairs:
                _update(twin, ours)
        result = program(*arguments)
        for ours, twin in pairs:
            _update(ours, twin)
        return result

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._executions else "the case holds no tensor to export"

    def refusal(self, error: BaseException) -> str:
        cause = getattr(error, "inner_exception", error)
        if isinstance(cause, _DECLARED) or any(phrase in str(cause) for phrase in _LIMITS):
            return describe_error(error)
        return compiler_refusal(error)


class Aoti(Export):
    contract = replace(Export.contract, layout="none", aliasing=False, state=False, grad_mode=False)

    def prepare(self) -> None:
        if self.device == "cpu":
            require_cxx()
            self.builds_every_isa = remember_instruction_sets()
        super().prepare()

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        if any(output.is_number for output in expected[0].outputs):
            raise SkipError("the case returns a Python number, and a package returns only tensors")
        super().start(fn, loaded, expected)

    def _build(self, module: torch.nn.Module, arguments: Arguments) -> Any:
        if self._programs and any(True for _ in module.buffers()):
            raise SkipError("a new layout needs a new package, which would lose the buffers' state")
        with tempfile.TemporaryDirectory() as folder:
            if not hasattr(torch._inductor, "aoti_load_package"):  # before 2.6
                options = {"aot_inductor.output_path": str(Path(folder, "model.so"))}
                library = torch._export.aot_compile(module, arguments, options=options)
                return torch._export.aot_load(library, self.device)  # type: ignore[arg-type]
            program = torch.export.export(module, arguments, strict=False)
            path = str(Path(folder, "model.pt2"))
            torch._inductor.aoti_compile_and_package(program, package_path=path)
            return torch._inductor.aoti_load_package(path)

    def _run(self, program: Any, arguments: Arguments) -> Any:
        return program(*arguments)


def _signature(frame: Frame) -> object:
    shared = len(frame.storages) < len(frame.placed)
    layouts = tuple(
        (p.dtype, p.storage, p.layout if shared else replace(p.layout, offset=0))
        for p in frame.placed
    )
    leaves, tree = pytree.tree_flatten(frame.arguments)
    return layouts, str(tree), repr([leaf for leaf in leaves if not isinstance(leaf, Tensor)])


def _update(target: Tensor, source: Tensor) -> None:
    if target.shape == source.shape and not torch.equal(target, source):
        target.detach().copy_(source)
