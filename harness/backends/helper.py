"""A function that rebuilds a tensor, applied to whatever the case returns."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.backends.base import Backend
from harness.errors import InputError, UnavailableError
from harness.oracle.contract import Contract
from harness.oracle.loading import Loaded, describe_error
from harness.oracle.observe import Observation
from harness.protocol.helpers import helper_for


class Rebuilding(Backend):
    _calls = 0

    def prepare(self) -> None:
        helper = helper_for(self.name.settings)
        self._require(helper.imports)
        lines = [f"import {module}" for module in helper.imports]
        lines += ["def rebuilt(x):", *(f"    {line}" for line in helper.body)]
        namespace: dict[str, Any] = {"torch": torch}
        exec("\n".join(lines), namespace)
        self._rebuilt = namespace["rebuilt"]
        strides, offsets = "strides" in helper.keeps, "offset" in helper.keeps
        self.contract = Contract(
            layout="exact" if strides or offsets else "none",
            strides=strides,
            offsets=offsets,
            values="values" in helper.keeps,
            aliasing=False,
            gradients=False,
        )
        super().prepare()

    def _require(self, modules: tuple[str, ...]) -> None:
        is_own = self.name.names_code
        try:
            if is_own and not callable(pkgutil.resolve_name(self.name.settings[0])):
                raise TypeError("it is not callable")
            for module in modules:
                importlib.import_module(module)
        except Exception as error:
            if is_own:
                raise InputError(f"{self.name.settings[0]}: {describe_error(error)}") from None
            raise UnavailableError(describe_error(error)) from None

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        self._calls = 0

        def rebuilt(tensor: Tensor) -> Any:
            self._calls += 1
            return self._rebuilt(tensor)

        self._function = lambda *arguments: pytree.tree_map_only(Tensor, rebuilt, fn(*arguments))

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._calls else "the case returns no tensor to rebuild"

    def refusal(self, error: BaseException) -> str:
        return describe_error(error) if isinstance(error, NotImplementedError) else ""
