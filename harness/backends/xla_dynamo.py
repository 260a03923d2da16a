"""torch.compile on XLA tensors, with torch_xla's `openxla` backend."""

from collections.abc import Callable
from typing import Any

from harness.backends.compiled import Compiled, compiler_refusal, warm_up_with
from harness.backends.route import Route
from harness.backends.xla import Xla
from harness.oracle.loading import Loaded
from harness.oracle.observe import Observation
from harness.protocol.names import BackendName


class _OpenXla(Compiled):
    compiler = "openxla"

    def warm_up(self) -> None:
        """A fork server must not touch the device."""
        warm_up_with("aot_eager")


class XlaDynamo(Xla):
    def prepare(self) -> None:
        super().prepare()
        self._compiled = _OpenXla(BackendName(self.name.path))
        self._compiled.prepare()

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return self._compiled.route(loaded, expected)

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        self._compiled.start(fn, loaded, expected)
        self._function = self._compiled.run

    def ignored(self, loaded: Loaded) -> list[str]:
        return self._compiled.ignored(loaded)

    def not_executed(self, *, raised: bool) -> str:
        return self._compiled.not_executed(raised=raised) or super().not_executed(raised=raised)

    def refusal(self, error: BaseException) -> str:
        return super().refusal(error) or compiler_refusal(error)

    def notes(self) -> list[str]:
        return [*super().notes(), *self._compiled.notes()]
