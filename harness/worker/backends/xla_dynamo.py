"""torch.compile on XLA tensors, with torch_xla's `openxla` backend."""

import torch

from harness.protocol.names import BackendName
from harness.worker.backends.compiler.compiled import Compiled, compiler_refusal, warm_up_with
from harness.worker.backends.interface.backend import Setup
from harness.worker.backends.interface.devices import hidden_accelerators
from harness.worker.backends.interface.refusals import misplaced
from harness.worker.backends.interface.route import Route
from harness.worker.backends.xla import Xla
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.tensors import tensors_in


class _OpenXla(Compiled):
    compiler = "openxla"
    traced_on_cpu = False  # dynamo leaves `torch.tensor(...)` there, whatever the default device

    def note_graph(self, module: torch.fx.GraphModule) -> None:
        super().note_graph(module)
        values = tensors_in([node.meta.get("example_value") for node in module.graph.nodes])
        self.traced_on_cpu |= any(value.device.type == "cpu" for value in values)

    def warm_up(self) -> None:
        """A fork server must not touch the device."""
        with hidden_accelerators():
            warm_up_with("aot_eager")


class XlaDynamo(Xla):
    options = _OpenXla.options

    def prepare(self) -> None:
        super().prepare()
        self._compiled = _OpenXla(BackendName(self.name.path))
        self._compiled.prepare()

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return self._compiled.route(loaded, expected)

    def start(self, setup: Setup) -> None:
        self._compiled.traced_on_cpu = False
        self._compiled.start(setup)
        self._function = self._compiled.run

    def not_executed(self, *, raised: bool) -> str:
        return self._compiled.not_executed(raised=raised) or super().not_executed(raised=raised)

    def refusal(self, error: BaseException) -> str:
        reason = super().refusal(error) or compiler_refusal(error)
        return reason or (misplaced(error) if self._compiled.traced_on_cpu else "")

    def notes(self) -> list[str]:
        return [*super().notes(), *self._compiled.notes()]
