"""Runs eager with other choices but no shadow memory, at a tenth of the cost."""

from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from harness.worker.oracle.answers.choices import Choices
from harness.worker.oracle.shadow.detours import Detours
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.shadow.reach import outputs_of
from harness.worker.oracle.shadow.run import is_passed_on, plain_dispatch
from harness.worker.oracle.tensors import has_memory


class LightRun(TorchDispatchMode):
    """It numbers the calls as `ShadowRun` does. Of `shadow`, it only notes the branches."""

    def __init__(self, shadow: Shadow, choices: Choices, detours: Detours) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shadow, self._choices, self._detours = shadow, choices, detours
        self._serial = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Invocation.bind(func, args, kwargs or {})
        if call.has_wrapper:
            return NotImplemented
        if is_passed_on(call):
            return func(*args, **(kwargs or {}))
        self._serial += 1
        with plain_dispatch():
            if call.may_assert:
                call.check_on_cpu()
            rule = self._choices.rule_for(call, Shadow())
        result, place = func(*args, **(kwargs or {})), (self._serial, func)
        with plain_dispatch():
            outputs = outputs_of(call, result, call.written)
            if rule and outputs and all(map(has_memory, outputs)):
                self._choices.make(rule, outputs, [], can_test=True)
            if (run := self._choices.wanted.followed_run) is not None:
                result = self._detours.take(place, run, result, outputs)
        if place in self._detours.branches:
            self._shadow.escapes.branches += (result,)
        return result
