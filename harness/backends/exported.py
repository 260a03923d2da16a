"""torch.export, saved and loaded again, and AOTInductor's packages of it.

A program is only promised to work on the shapes and strides that it was exported with, so each new
layout gets a program of its own. Another offset is fair, unless inputs share their storage.
"""

import io
import itertools
import tempfile
from collections.abc import Callable
from dataclasses import replace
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
from harness.backends.route import Route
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


def exported(
    fn: Callable[..., Any], build: Callable[..., Any], programs: list[int]
) -> Callable[..., Any]:
    """`programs` numbers the program for each call. One that is new is built from that call."""

    class Function(torch.nn.Module):
        def forward(self, *args: Any) -> Any:
            return fn(*args)

    module, numbers = fn if isinstance(fn, torch.nn.Module) else Function(), iter(programs)
    built: dict[int, Any] = {}

    def call(*args: Any) -> Any:
        number = next(numbers)
        if number not in built:
            built[number] = build(module, args)
        return built[number](*args)

    return call


def saved_and_loaded(module: torch.nn.Module, args: Arguments) -> Any:
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, args, strict=False), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


def sharing_buffers(module: torch.nn.Module, args: Arguments) -> Any:
    """A loaded program has buffers of its own, and the case's module is what is observed."""
    program, calls = saved_and_loaded(module, args), itertools.count()
    theirs = dict(program.named_buffers())
    pairs = [(x, theirs[name]) for name, x in module.named_buffers() if name in theirs]

    def update(target: Tensor, source: Tensor) -> None:
        if target.shape == source.shape and not torch.equal(target, source):
            target.detach().copy_(source)

    def call(*args: Any) -> Any:
        for ours, twin in pairs if next(calls) else ():
            update(twin, ours)
        result = program(*args)
        for ours, twin in pairs:
            update(ours, twin)
        return result

    return call


def packaged(module: torch.nn.Module, args: Arguments) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        program, path = torch.export.export(module, args, strict=False), f"{folder}/model.pt2"
        torch._inductor.aoti_compile_and_package(program, package_path=path)
        return torch._inductor.aoti_load_package(path)


def aot_compiled(module: torch.nn.Module, args: Arguments) -> Any:
    """Before torch 2.6."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"aot_inductor.output_path": f"{folder}/model.so"}
        library = torch._export.aot_compile(module, args, options=options)
        return torch._export.aot_load(library, torch.empty(0).device.type)  # type: ignore[arg-type]


class Export(Backend):
    contract = Contract(gradients=False, inference_mode=False, input_metadata=False)

    def prepare(self) -> None:
        super().prepare()
        if self.device == "cpu":
            exported(lambda x: torch.sum(x + 1), saved_and_loaded, [0])(torch.ones(2))

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(exported, {"build": self._builder(loaded), "programs": _programs(loaded)})

    def _builder(self, loaded: Loaded) -> Callable[..., Any]:
        return sharing_buffers if _has_buffers(loaded) else saved_and_loaded

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        if expected[-1].error:
            raise SkipError("eager raises, and a program that raises cannot be exported")
        torch._dynamo.reset()
        self._has_members = isinstance(fn, torch.nn.Module) and bool(fn.state_dict())
        self._executions = 0
        super().start(fn, loaded, expected)

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        result, frame = super().__call__(turn)
        self._executions += bool(frame.tensors or self._has_members)
        return result, frame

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
        if _has_buffers(loaded) and any(_programs(loaded)):
            raise SkipError("a new layout needs a new package, which would lose the buffers' state")
        super().start(fn, loaded, expected)

    def _builder(self, loaded: Loaded) -> Callable[..., Any]:
        return packaged if hasattr(torch._inductor, "aoti_load_package") else aot_compiled


def _has_buffers(loaded: Loaded) -> bool:
    return isinstance(loaded.fn, torch.nn.Module) and any(True for _ in loaded.fn.buffers())


def _programs(loaded: Loaded) -> list[int]:
    numbers: dict[object, int] = {}
    frames = map(Frame.of, loaded.make_calls())
    return [numbers.setdefault(_specialisation(frame), len(numbers)) for frame in frames]


def _specialisation(frame: Frame) -> object:
    shared = len(frame.storages) < len(frame.placed)
    layouts = tuple(
        (p.dtype, p.storage, p.layout if shared else replace(p.layout, offset=0))
        for p in frame.placed
    )
    leaves, tree = pytree.tree_flatten(frame.arguments)
    return layouts, str(tree), repr([leaf for leaf in leaves if not isinstance(leaf, Tensor)])
