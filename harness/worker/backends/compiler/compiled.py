"""What every torch.compile backend shares."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch._dynamo import exc
from torch.fx.experimental.symbolic_shapes import ConstraintViolationError

from harness.errors import SkipError
from harness.protocol.messages import Build
from harness.protocol.warm_up import FIRST
from harness.worker.backends.compiler.graph_breaks import GraphBreaks
from harness.worker.backends.compiler.graph_caches import GraphCaches
from harness.worker.backends.compiler.kernel_cache import guard_kernel_cache
from harness.worker.backends.compiler.shortcuts import (
    batch_shortcuts,
    hash_sources,
    skip_guard_timing,
)
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.devices import hidden_accelerators
from harness.worker.backends.interface.refusals import (
    declared,
    holds_cpu_tensor,
    misplaced,
    tracing_limit,
)
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.backends.interface.switches import Switches
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.observe import Observation
from harness.worker.patches import wrap
from harness.worker.warm_up import WARM_UP, compile_once

# The one place that every backend's artifact passes through.
_COMPILE_GRAPH = "torch._dynamo.output_graph:OutputGraph.call_user_compiler"
# Or dynamo takes torch's random numbers for numpy's, and nothing after them can be compared.
NUMPY_DRAWS: dict[str, object] = {"torch._dynamo.config.use_numpy_random_stream": True}


class Compiled(Backend):
    """Proves execution by counting the runs of the compiled artifact, since dynamo falls back to
    eager without a word: past its recompile limit, when disabled, and when it finds no graph."""

    compiler: str | Imported = "inductor"
    options: tuple[str, ...] = ("COMPILE",)
    batches = takes_extra_calls = has_caches = False
    compilations = 0
    _drops_default_device = False
    _executions = 0
    _calls_in_eager = 0
    _artifacts: Path | None = None

    def prepare(self) -> None:
        self.settings |= NUMPY_DRAWS
        super().prepare()
        self.empty_caches(used=False)
        skip_guard_timing()
        wrap(_COMPILE_GRAPH, self._counting, must_run=not _disabled_by())
        self._breaks = GraphBreaks()
        guard_kernel_cache()
        WARM_UP.run(self.warm_up)
        self._drops_default_device = self.placement.moves_inputs and _drops_default_device()
        if self.has_caches:
            hash_sources()
        if self.batches:
            self._prepare_batches()
        torch._dynamo.reset()

    def _prepare_batches(self) -> None:
        """A release that lacks the private names that this takes builds each case's kernels alone."""
        try:
            from harness.worker.backends.compiler.kernels import Kernels
        except ImportError:
            self.batches = False
        else:
            self._kernels = Kernels()
            with self.batch(lambda _: None):  # so that a missing target shows now
                pass

    def empty_caches(self, *, used: bool) -> None:
        self._caches = GraphCaches(used=used and self.has_caches)
        self._caches.activate()

    def warm_up(self) -> None:
        # A backend of someone else's may crash or start threads, so only the forks may run it.
        with hidden_accelerators():
            warm_up_with(self.compiler if isinstance(self.compiler, str) else "aot_eager")

    def start(self, setup: Setup) -> None:
        self.compilations = self._executions = self._calls_in_eager = 0
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        self._breaks.clear()
        self._compiled = self.route(setup.loaded, setup.expected)(setup.fn)
        self._function = self.run

    @contextlib.contextmanager
    def batch(self, wait_for: Callable[[Build], None]) -> Iterator[None]:
        with self._kernels.deferred(wait_for), batch_shortcuts():
            yield

    def without_compiling(self, *arguments: Any) -> Any:
        before = self._calls_in_eager
        with torch.compiler.set_stance("eager_on_recompile"):
            result = self.run(*arguments)
        if self._calls_in_eager > before:
            self._calls_in_eager = before
            raise SkipError("the guards do not admit this call")
        return result

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(Imported("torch:compile"), self.compile_options(loaded))

    def compile_options(self, loaded: Loaded) -> dict[str, Any]:
        options = loaded.options | {"backend": self.compiler}
        if self.compiler == "inductor":  # the default
            del options["backend"]
        for name in ("mode", "options"):  # which are inductor's
            if f"COMPILE[{name!r}]" not in self.options:
                options.pop(name, None)
        return options

    def run(self, *arguments: Any) -> Any:
        """Calls the compiled function, and notes whether an artifact took part."""
        before = self._executions
        result = self._compiled(*arguments)
        self._calls_in_eager += self._executions == before
        return result

    def not_executed(self, *, raised: bool) -> str:
        if not self.compilations and (variable := _disabled_by()):
            return f"{variable}=1 turns compilation off"
        if raised and (self.compilations or torch._dynamo.utils.counters["frames"]["total"]):
            return ""
        if self._executions and not self._calls_in_eager:
            return ""
        if self._executions:
            return f"torch.compile fell back to eager on {self._calls_in_eager} of the calls"
        if self.compilations:
            return "the compiler failed, and dynamo fell back to eager"
        return "dynamo captured no graph, so the function ran in eager"

    def refusal(self, error: BaseException) -> str:
        if self._drops_default_device and self.case.makes_tensors and holds_cpu_tensor(error):
            return misplaced(error)
        return compiler_refusal(error)

    def notes(self) -> list[str]:
        breaks = sum(torch._dynamo.utils.counters["graph_break"].values())
        return ["part of the function ran in eager, after a graph break"] if breaks else []

    def fallbacks(self) -> list[str]:
        return self._breaks.described()

    def keep_artifacts(self, folder: Path) -> None:
        self._artifacts = folder

    def note_graph(self, module: torch.fx.GraphModule) -> None:
        """Dynamo is about to hand it to the compiler."""
        if self._artifacts:
            text = module.print_readable(print_output=False)
            (self._artifacts / f"dynamo_graph_{self.compilations}.py").write_text(text)

    def switched(self, switches: Switches) -> contextlib.AbstractContextManager[None]:
        return switches.of_autograd()

    def _counting(
        self, compile_graph: Callable[..., Any], graph: Any, module: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.compilations += 1
        self.note_graph(module)
        artifact = compile_graph(graph, module, *args, **kwargs)
        if getattr(artifact, "__name__", "") == "_lazy_forward":
            artifact = _real_forward(artifact)

        @functools.wraps(artifact)
        def counted(*inputs: Any, **keywords: Any) -> Any:
            self._executions += 1
            return artifact(*inputs, **keywords)

        # Dynamo would follow these back to the artifact, and call it without our counter.
        for name in [name for name in vars(counted) if name.startswith("_torchdynamo")]:
            delattr(counted, name)
        return counted


def _disabled_by() -> str:
    variables = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")
    return next((name for name in variables if os.environ.get(name) == "1"), "")


def compiler_refusal(error: BaseException) -> str:
    cause = getattr(error, "inner_exception", error)
    if isinstance(cause, exc.Unsupported | exc.UserError | ConstraintViolationError):
        return declared(error, "dynamo")
    return tracing_limit(error)


def warm_up_with(compiler: str, device: str = "cpu") -> None:
    compile_once(FIRST, compiler, device)


def _drops_default_device() -> bool:
    """Older releases compile `torch.tensor` or `arange` for the CPU, whatever default we have set."""
    shifted = torch.compile(lambda x: x + torch.tensor([1.0, 2.0]), backend="aot_eager")
    with hidden_accelerators(), torch.device("meta"), contextlib.suppress(exc.TorchRuntimeError):
        return not shifted(torch.ones(2)).is_meta
    return True


def _real_forward(lazy: Any) -> Any:
    """Dynamo unwraps a lazy graph module's forward itself, but cannot see it behind our counter."""
    module = lazy.__self__
    module.real_recompile()
    return module.forward
