"""A function that rebuilds a tensor, applied to whatever the case returns."""

import importlib
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.errors import InputError, UnavailableError
from harness.protocol.helpers import helper_for
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.refusals import declared
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.oracle.calls.loading import Loaded, describe_error
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import tensors_in


def rebuilding(fn: Callable[..., Any], rebuild: Callable[[Tensor], Any]) -> Callable[..., Any]:
    return lambda *args: pytree.tree_map_only(Tensor, rebuild, fn(*args))


def rand_strided(x: Tensor) -> Any:
    return torch._dynamo.testing.rand_strided(x.shape, x.stride(), x.dtype, x.device)


def saved_and_loaded(x: Tensor) -> Any:
    file = io.BytesIO()
    torch.save(x, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def deepspeed_dummy(x: Tensor) -> Any:
    from deepspeed.compile.backend import set_example_values_to_symints

    return set_example_values_to_symints([torch._subclasses.FakeTensorMode().from_tensor(x)])[0]


class Rebuilding(Backend):
    _has_tensors = False

    def prepare(self) -> None:
        helper = helper_for(self.name.settings)
        self.imports += helper.needs
        self._rebuild = self._require(Imported(helper.function))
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

    def _require(self, function: Imported) -> Imported | Callable[..., Any]:
        try:
            for module in self.imports:
                importlib.import_module(module)
            if not callable(found := function.resolve()):
                raise TypeError("it is not callable")
        except Exception as error:
            if self.name.names_code:
                raise InputError(f"{function.path}: {describe_error(error)}") from None
            raise UnavailableError(describe_error(error)) from None
        return found if function.path.startswith(f"{__name__}:") else function

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        return Route(rebuilding, {"rebuild": self._rebuild})

    def start(self, setup: Setup) -> None:
        self._has_tensors = False

        def watched(*arguments: Any) -> Any:
            result = setup.fn(*arguments)
            self._has_tensors |= bool(tensors_in(result))
            return result

        super().start(replace(setup, fn=watched))

    def not_executed(self, *, raised: bool) -> str:
        return "" if self._has_tensors else "the case returns no tensor to rebuild"

    def refusal(self, error: BaseException) -> str:
        return declared(error) if isinstance(error, NotImplementedError) else ""
