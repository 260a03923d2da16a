"""A case's side in eager: it loads the case, fixes its inputs, and runs it as often as needed."""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.errors import InputError, SkipError
from harness.ir.case import Case, FileCase
from harness.ir.file_variants import with_gradients
from harness.protocol.requests import AsIf
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import OwnReference
from harness.worker.backends.interface.refusals import holds_cpu_tensor
from harness.worker.machine_faults import machine_fault
from harness.worker.oracle.answers.choices import Choices, Wanted
from harness.worker.oracle.answers.sampling import Rerun
from harness.worker.oracle.as_if import IMITATIONS
from harness.worker.oracle.calls.caller import Direct
from harness.worker.oracle.calls.loading import Loaded, describe_error, load
from harness.worker.oracle.calls.observe import Observation, Observer
from harness.worker.oracle.calls.schedule import Schedule
from harness.worker.oracle.shadow.attention import attention_in_its_own_type
from harness.worker.oracle.shadow.exports import Exports
from harness.worker.oracle.shadow.higher_order import uncompiled
from harness.worker.oracle.shadow.light import LightRun
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import ShadowRunError
from harness.worker.oracle.shadow.reshapes import Reshapes
from harness.worker.oracle.shadow.run import ShadowRun
from harness.worker.oracle.shadow.undefined import UNCHECKED_INDICES, StrayIndices
from harness.worker.requirements import missing_ops

Modes = Callable[[], Sequence[Any]]


class Reference:
    def __init__(self, case: Case, backend: Backend, as_if: AsIf = "") -> None:
        self.backend, self._imitation = backend, IMITATIONS[as_if]
        self._placement = backend.placement.of_reference
        if case.path:  # as for a script, the modules beside it can be imported
            sys.path.append(str(Path(case.path).parent))
        self._adopt(case)
        self.schedule = Schedule(self.loaded)
        self.error: BaseException | None = None  # what eager raised, once `expected` has run
        self.lacks_gradient = ""  # why a user's case gets none, although it asks for one

    def _adopt(self, case: Case) -> None:
        self.case, self._source = case, case.on_device(case.code, self._placement.device)
        self.loaded = self.load()

    @property
    def is_users(self) -> bool:
        """Whether a person wrote the case, and so expects it to test something."""
        return self.case.has_user_code and not self.loaded.namespace.get("GENERATED")

    def load(self) -> Loaded:
        """Afresh, so that its state is clean."""
        return load(self._source, self.case.filename)

    def expected(self) -> list[Observation]:
        """Raises SkipError if eager defines no right answer."""
        seen = self.run()
        self.error = error = seen[-1].error
        if isinstance(error, InputError):
            raise error
        if error and self.backend.placement.lasting_error():
            raise SkipError(f"eager itself leaves the device unusable: {describe_error(error)}")
        if error and (missing := missing_ops(self.case)):
            raise SkipError(f"this release lacks {missing[0]}")
        self._require_indices_in_bounds()
        lacks_gradient = self.is_users and self.loaded.backward and not _has_gradient(seen)
        return self._with_gradients(seen) if lacks_gradient and not error else seen

    def _with_gradients(self, plain: list[Observation]) -> list[Observation]:
        """`case` becomes one whose floating-point inputs require a gradient, if that gives one."""
        given, backend = self.case, self.backend
        if not backend.contract.gradients:
            self.lacks_gradient = f"{backend.name} has no backward pass"
            return plain
        written = {at for call in plain for at in call.written}
        # An input that is rebuilt from its storage would lose its history.
        left_out = set() if backend.placement.is_in_cpu_memory else written
        positions = [at for at in range(max(map(len, self.schedule.placed))) if at not in left_out]

        def attempt(chosen: Sequence[int]) -> tuple[list[Observation], BaseException | None]:
            try:
                source = with_gradients(given.code, chosen, written)
                self._adopt(FileCase(given.name, source, given.path))
                return (seen := self.run()), seen[-1].error
            except (InputError, SkipError) as refusal:
                return [], refusal

        seen, error = attempt(positions)
        if error:  # some may not take one, as the running statistics of a batch norm do not
            seen, _ = attempt([at for at in positions if not attempt([at])[1]])
        if _has_gradient(seen) and not seen[-1].error:
            return seen
        self._adopt(given)
        self.lacks_gradient = (
            f"no input requires one, and if they do, eager raises {describe_error(error)}"
            if error
            else "no output is differentiable with respect to an input or a parameter"
        )
        return plain

    def run(
        self, modes: Modes = tuple, shadow: Shadow | None = None, *, plain_tensors: bool = False
    ) -> list[Observation]:
        """With `plain_tensors` there are no inference or zero tensors, which a dispatch mode mishandles."""
        placement = self._placement
        observer = self.observer(modes, shadow, plain_tensors=plain_tensors)
        turns = self.schedule.turns(observer.loaded, observer.contract, placement.frames)
        if plain_tensors:
            turns = [(turn, frame.without_zero_tensors()) for turn, frame in turns]
        seen = observer.observe(turns)
        if (error := seen[-1].error) and machine_fault(error):
            raise error
        if not plain_tensors and any(frame.holds_invalid_bool for _, frame in turns):
            raise SkipError("a bool input holds bytes other than 0 and 1, which is undefined")
        if error and placement.device != "cpu" and holds_cpu_tensor(error):
            raise SkipError(f"the case holds a tensor that cannot be moved to {placement.device}")
        return seen

    def observer(
        self,
        modes: Modes = tuple,
        shadow: Shadow | None = None,
        *,
        plain_tensors: bool = False,
        of_fn: bool = False,  # and not of the case's `reference`
    ) -> Observer:
        loaded, placement, backend = self.load(), self._placement, self.backend
        fn = placement.function(
            loaded.fn if of_fn or loaded.reference is None else loaded.reference
        )

        @contextlib.contextmanager
        def around() -> Iterator[None]:
            with contextlib.ExitStack() as stack:
                for context in (placement.default_device(self.case), *modes()):
                    stack.enter_context(context)
                yield

        right = backend.as_reference(fn) if isinstance(backend, OwnReference) else fn
        path = Direct(self._imitation(right), around)
        return Observer(
            fn, loaded, path, backend.contract, shadow, around, plain_tensors=plain_tensors
        )

    def shadow_run(self, wanted: Wanted, reversed_reshapes: Collection[int]) -> Rerun:
        shadow, choices = Shadow(), Choices(wanted)
        reshapes = Reshapes(shadow, reversed_reshapes)
        if wanted.detours is None:
            modes: list[Any] = [ShadowRun(shadow, choices), reshapes, Exports(shadow)]
        else:
            modes = [LightRun(shadow, choices, wanted.detours)]
        calls = self.run(
            lambda: (*modes, uncompiled(), attention_in_its_own_type()),
            shadow if wanted.detours is None else None,
            plain_tensors=True,
        )
        if lasting := self.backend.placement.lasting_error():
            raise ShadowRunError(f"it has left the device unusable: {describe_error(lasting)}")
        return Rerun(calls, shadow, choices, reshapes.met)

    def _require_indices_in_bounds(self) -> None:
        """In a run of its own, since eager takes other routes under a dispatch mode."""
        if any(step.op.undefined == UNCHECKED_INDICES for step in self.case.steps):
            watch = StrayIndices()  # type: ignore[no-untyped-call]
            self.run(lambda: [watch])
            if watch.is_met:
                raise SkipError("an unchecked index lies outside its tensor, which is undefined")


def _has_gradient(calls: Sequence[Observation]) -> bool:
    return any(call.roots and call.gradients for call in calls)
