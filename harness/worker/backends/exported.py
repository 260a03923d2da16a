"""torch.export, saved and loaded again, and AOTInductor's packages of it.

A program is only promised to work on the shapes and strides that it was exported with, so each new
layout gets a program of its own. Another offset is fair, and so is other sharing among the inputs.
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

from harness.errors import SkipError
from harness.worker.backends.compiler.compiled import compiler_refusal
from harness.worker.backends.compiler.shortcuts import remember_instruction_sets
from harness.worker.backends.inductor import require_compilers
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.devices import hidden_accelerators, require_device
from harness.worker.backends.interface.refusals import declared
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Arguments, Loaded, describe_error
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.warm_up import WARM_UP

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
    "Export only supports pytree containers",
    "that view the same data as different types",
    "is not supported for serialization",
    "is not serializable",
    "Can't serialize TreeSpec",
    "in output, which is not a known type",
    "data is not allocated",
    "is not supported for tensor subclasses",
)


def exported(
    fn: Callable[..., Any], build: Callable[..., Any], programs: list[int], **options: Any
) -> Callable[..., Any]:
    """`programs` numbers the program for each call. One that is new is built from that call."""

    class Function(torch.nn.Module):
        def forward(self, *args: Any) -> Any:
            return fn(*args)

    module = fn if isinstance(fn, torch.nn.Module) else Function()
    numbers = itertools.cycle(programs)
    if options and module is not fn:
        module.forward = fn  # `dynamic_shapes` follows its signature
    built: dict[int, Any] = {}

    def call(*args: Any) -> Any:
        number = next(numbers)
        if number not in built:
            built[number] = build(module, args, {"strict": False, **options})
        return built[number](*args)

    return call


def through_export(fn: Callable[..., Any], *, strict: bool) -> Callable[..., Any]:
    """`exported` for a script with one call of a plain function."""

    def call(*args: Any) -> Any:
        module, file = torch.nn.Module(), io.BytesIO()
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)

    return call


def saved_and_loaded(module: torch.nn.Module, args: Arguments, options: dict[str, Any]) -> Any:
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, args, **options), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


def sharing_members(module: torch.nn.Module, args: Arguments, options: dict[str, Any]) -> Any:
    """A loaded program has members of its own, and the case's module is what is observed."""
    program, calls = saved_and_loaded(module, args, options), itertools.count()
    own, theirs = (dict([*m.named_parameters(), *m.named_buffers()]) for m in (module, program))
    pairs = [(x, theirs[name]) for name, x in own.items() if name in theirs]

    def update(target: Tensor, source: Tensor) -> None:
        if target.shape == source.shape and not torch.equal(target, source):
            target.detach().copy_(source.detach())

    def call(*args: Any) -> Any:
        for ours, twin in pairs if next(calls) else ():
            update(twin, ours)
        result = program(*args)
        for ours, twin in pairs:
            update(ours, twin)
        return result

    return call


def packaged(module: torch.nn.Module, args: Arguments, options: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        program, path = torch.export.export(module, args, **options), f"{folder}/model.pt2"
        torch._inductor.aoti_compile_and_package(program, package_path=path)
        return torch._inductor.aoti_load_package(path)


def aot_compiled(module: torch.nn.Module, args: Arguments, options: dict[str, Any]) -> Any:
    """Before torch 2.6."""
    with tempfile.TemporaryDirectory() as folder:
        config = {"aot_inductor.output_path": f"{folder}/model.so"}
        shapes = options.get("dynamic_shapes")
        library = torch._export.aot_compile(module, args, dynamic_shapes=shapes, options=config)
        return torch._export.aot_load(library, torch.empty(0).device.type)  # type: ignore[arg-type]


class Export(Backend):
    contract = Contract(
        side_effects=False, gradients=False, inference_mode=False, input_metadata=False
    )
    options = ("EXPORT",)
    _is_dynamic = False

    def prepare(self) -> None:
        super().prepare()
        program = exported(lambda x: torch.sum(x + 1), saved_and_loaded, [0])
        with hidden_accelerators():
            WARM_UP.run(lambda: program(torch.ones(2)))

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        options = {"build": self._builder(loaded), "programs": _programs(loaded)}
        return Route(exported, options | loaded.export_options, "EXPORT")

    def short_routes(self, route: Route, expected: list[Observation]) -> tuple[Route, Route]:
        if route.options == {"build": saved_and_loaded, "programs": [0]}:
            route = Route(through_export, {"strict": False})
        return Route(), route

    def _builder(self, loaded: Loaded) -> Callable[..., Any]:
        return sharing_members if _has_members(loaded.fn) else saved_and_loaded

    def start(self, setup: Setup) -> None:
        if setup.expected[-1].error:
            raise SkipError("eager raises, and a program that raises cannot be exported")
        torch._dynamo.reset()
        self._has_members = _has_members(setup.fn)
        self._is_dynamic = bool(setup.loaded.export_options.get("dynamic_shapes"))
        self._executions = 0
        super().start(setup)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        result, frame = super().__call__(turn, frame)
        self._executions += bool(frame.tensors or self._has_members)
        return result, frame

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._executions else "the case holds no tensor to export"

    def refusal(self, error: BaseException) -> str:
        cause = getattr(error, "inner_exception", error)
        if isinstance(cause, _DECLARED) or any(phrase in str(cause) for phrase in _LIMITS):
            return declared(error, "export")
        if self._is_dynamic and self._executions and "Guard failed" in str(cause):
            return f"a call lies outside the declared shapes: {describe_error(error)}"
        return compiler_refusal(error)


class Aoti(Export):
    contract = replace(Export.contract, layout="none", aliasing=False, state=False, grad_mode=False)
    builds_every_isa = False

    def prepare(self) -> None:
        require_device(self.device)
        require_compilers(self.device)
        self.builds_every_isa = remember_instruction_sets()
        super().prepare()

    def try_device(self) -> None:
        exported(lambda x: x + 1, packaged, [0])(torch.ones(2, device=self.device))

    def start(self, setup: Setup) -> None:
        if any(output.is_number for output in setup.expected[0].outputs):
            raise SkipError("the case returns a Python number, and a package returns only tensors")
        if _has_buffers(setup.loaded) and any(_programs(setup.loaded)):
            raise SkipError("a new layout needs a new package, which would lose the buffers' state")
        super().start(setup)

    def _builder(self, loaded: Loaded) -> Callable[..., Any]:
        return packaged if hasattr(torch._inductor, "aoti_load_package") else aot_compiled


def _has_members(fn: Callable[..., Any]) -> bool:
    return isinstance(fn, torch.nn.Module) and any(True for _ in (*fn.parameters(), *fn.buffers()))


def _has_buffers(loaded: Loaded) -> bool:
    return isinstance(loaded.fn, torch.nn.Module) and any(True for _ in loaded.fn.buffers())


def _programs(loaded: Loaded) -> list[int]:
    frames = list(map(Frame.of, loaded.make_calls()))
    # A program is a snapshot of what these may change.
    if loaded.hook("before_call") or loaded.has_context_for_each_call or loaded.feed_back:
        return list(range(len(frames)))
    numbers: dict[object, int] = {}
    is_dynamic = bool(loaded.export_options.get("dynamic_shapes"))
    keys = (_specialisation(frame, is_dynamic=is_dynamic) for frame in frames)
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _specialisation(frame: Frame, *, is_dynamic: bool) -> object:
    layouts = tuple(
        (p.dtype, t.dim() if is_dynamic and t.is_contiguous() else replace(p.layout, offset=0))
        for p, t in zip(frame.placed, frame.tensors, strict=True)
    )
    leaves, tree = pytree.tree_flatten(frame.arguments)
    return layouts, str(tree), repr([leaf for leaf in leaves if not isinstance(leaf, Tensor)])
