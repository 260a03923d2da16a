"""A case: either generated data, or the source of a Python case file."""

import abc
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

from harness.codec import digest
from harness.ir import source
from harness.ir.case_data import CaseData
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.file_variants import Relayout, varied_source
from harness.ir.layouts.registry import layouts_in
from harness.ir.limits import TooLargeError
from harness.ir.programs.external import aten_name
from harness.ir.programs.node import Node
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Layout, Placed

Change = Callable[[Layout], Layout]
_Self = TypeVar("_Self")


class _Case(abc.ABC):
    """What both kinds answer, beside `id`, `name` and `path`, and the edits that both allow."""

    # Someone's Python has to be trusted, may fail to load, and may leave traces in a process.
    has_user_code: ClassVar[bool]

    @property
    @abc.abstractmethod
    def code(self) -> str:
        """The case file that a worker executes."""

    @property
    @abc.abstractmethod
    def placed(self) -> list[list[Placed]]:
        """The tensors of each call."""

    @property
    def data(self) -> "GeneratedCase | None":
        """The case as a tree that can be edited and stored as JSON, unless its code is opaque."""
        return None

    @property
    def steps(self) -> tuple[Node, ...]:
        return ()

    @property
    def ops(self) -> tuple[str, ...]:
        return ()

    @property
    def may_call_custom_ops(self) -> bool:
        return True

    @property
    def compile_seconds(self) -> float:
        """Roughly, on inductor."""
        return 1.0

    def context_source(self, call: int) -> list[str] | None:
        """The context managers around a call. None if only its `CONTEXT` knows them."""
        return None

    def relaid(self: _Self, relayouts: Sequence[Relayout]) -> _Self:
        """A variant for `--layouts`. A case whose layouts were drawn has none."""
        return self

    def moved_to(self: _Self, path: str) -> _Self:
        """As read from another file with the same source."""
        return self

    def with_inputs(self: _Self, load: Callable[[], tuple[tuple[Placed, ...], ...]]) -> _Self:
        """With the layouts of its tensors. It calls `load` if it takes a worker to learn those."""
        return self

    @property
    def externals(self) -> tuple[Node, ...]:
        return ()

    @property
    def custom_ops(self) -> list[str]:
        """The spellings of the ops that come from an op file."""
        return [node.spelling for node in self.externals if not aten_name(node.spelling)]

    @property
    def may_compile_again(self) -> bool:
        """Whether the graph caches could answer one of its compilations."""
        return True

    @property
    def needs(self) -> tuple[str, ...]:
        """The functions that its constructs call, and that a release may lack."""
        return ()

    @property
    def has_device_autocast(self) -> bool:
        """Whether it turns on the autocast of whichever device it runs on."""
        return False

    @property
    def makes_tensors(self) -> bool:
        """Whether it may make one from nothing, which then has to land on the device."""
        return True

    def on_device(self, text: str, device: str) -> str:
        """`text`, which is its code or a script for it, as it runs on `device`."""
        return source.with_autocast_of(device, text) if self.has_device_autocast else text

    @property
    def as_written(self: _Self) -> _Self:
        """The case that this is a variant of, or itself."""
        return self

    @functools.cached_property
    def traits(self) -> tuple[str, ...]:
        """The names of its layouts."""
        return layouts_in(self.placed)

    @abc.abstractmethod
    def outline(self) -> Iterator[str]:
        """A few lines for a reader."""

    @abc.abstractmethod
    def keeping(self: _Self, calls: Sequence[int]) -> _Self:
        """With only the calls at these positions."""

    @abc.abstractmethod
    def with_layouts(self: _Self, change: Change, only: int | None = None) -> _Self:
        """`change` applied to every input, or to the one at position `only`."""

    @abc.abstractmethod
    def unshared(self: _Self, only: int | None = None) -> _Self:
        """With a storage of its own for every input, or for the one at position `only`."""


@dataclass(frozen=True)
class GeneratedCase(CaseData, _Case):
    """A program and its calls. It needs nothing else to run, on any torch release."""

    has_user_code: ClassVar[bool] = False
    path: ClassVar[str] = ""

    @property
    def name(self) -> str:
        return self.id

    @property
    def code(self) -> str:
        return source.generated_source(self)

    @property
    def placed(self) -> list[list[Placed]]:
        return [call.placed for call in self.calls]

    @property
    def filename(self) -> str:
        return f"{self.name}.py"

    @property
    def data(self) -> "GeneratedCase":
        return self

    @property
    def steps(self) -> tuple[Node, ...]:
        return self.program.steps

    @property
    def ops(self) -> tuple[str, ...]:
        return self.program.ops

    @property
    def may_call_custom_ops(self) -> bool:
        return bool(self.custom_ops)

    @property
    def compile_seconds(self) -> float:
        shapes = {tuple(view.layout.shape for view in call.views) for call in self.calls}
        is_dynamic = self.dynamic or len(shapes) > 1 or "relaid" in self.traits
        once = (0.3 + 0.06 * len(self.ops)) * (1.7 if self.gradient else 1)
        return once * (1 + (len(self.calls) - 1) / 2) * (2.5 if is_dynamic else 1) + len(self.needs)

    def context_source(self, call: int) -> list[str]:
        mode = self.context or self.calls[call].mode
        return [source.MODES[mode]] if mode else []

    @property
    def externals(self) -> tuple[Node, ...]:
        return self.program.externals

    @property
    def may_compile_again(self) -> bool:
        return self.recompile or len(self.calls) > 1 or bool(self.program.constructs)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(filter(None, (CONSTRUCTS[n.spelling].needs for n in self.program.constructs)))

    @property
    def has_device_autocast(self) -> bool:
        names = (*(c.mode for c in self.calls), *(n.spelling for n in self.program.constructs))
        return any(name.startswith("autocast") for name in names)

    @property
    def makes_tensors(self) -> bool:
        terms = (term for step in self.program.steps for term in (step, *step.terms()))
        return any(isinstance(term, Node) and not term.reads for term in terms)

    def outline(self) -> Iterator[str]:
        body = (*filter(None, self.program.definitions), *self.program.body)
        yield from body if self.program.constructs else ["; ".join(body)]
        for number, call in enumerate(self.placed, 1):
            prefix = f"call {number}: " if len(self.calls) > 1 else ""
            for name, placed in zip(self.program.inputs, call, strict=True):
                home = f"storage {placed.storage} ({placed.storage_size} elements)"
                yield f"{prefix}{name}: {placed.dtype}, {placed.layout}, in {home}"
            given = self.calls[number - 1]
            for name, value in zip(self.program.numbers, given.numbers, strict=True):
                yield f"{prefix}{name} = {value.literal}"
            if given.mode:
                yield (f"{prefix}under {given.mode}")

    def with_calls(self, change: Callable[[Call], Call]) -> "GeneratedCase":
        return replace(self, calls=tuple(map(change, self.calls)))

    def keeping(self, calls: Sequence[int]) -> "GeneratedCase":
        kept = tuple(self.calls[at] for at in calls)
        case = replace(self, calls=kept, feed_back=self.feed_back if len(kept) > 1 else ())
        mode = kept[0].mode
        if mode in ("no_grad", "inference_mode") and all(call.mode == mode for call in kept):
            return replace(case.with_calls(lambda call: replace(call, mode="")), context=mode)
        return case

    def with_layouts(self, change: Change, only: int | None = None) -> "GeneratedCase":
        def edit(call: Call) -> Call:
            views = [
                replace(view, layout=change(view.layout)) if only in (None, at) else view
                for at, view in enumerate(call.views)
            ]
            return call.refitted(views)

        return self._within_limits(edit)

    def unshared(self, only: int | None = None) -> "GeneratedCase":
        def edit(call: Call) -> Call:
            copies = [call.storages[view.storage] for view in call.views]
            views = [
                replace(view, storage=len(call.storages) + at) if only in (None, at) else view
                for at, view in enumerate(call.views)
            ]
            return call.refitted(views, [*call.storages, *copies])

        return self._within_limits(edit)

    def _within_limits(self, edit: Callable[[Call], Call]) -> "GeneratedCase":
        """Unchanged if it would grow too large, as when views that overlap are pulled apart."""
        try:
            return self.with_calls(edit)
        except TooLargeError:
            return self


@dataclass(frozen=True)
class FileCase(_Case):
    """A Python case file, as it was when it was read, and what we changed about its inputs."""

    name: str
    source: str
    path: str = ""
    relayouts: tuple[Relayout, ...] = ()
    kept_calls: tuple[int, ...] = ()  # empty keeps them all
    # The file's own tensors, once a worker has loaded it. Until then it has no layouts to edit.
    inputs: tuple[tuple[Placed, ...], ...] = field(default=(), compare=False)

    has_user_code: ClassVar[bool] = True
    recompile: ClassVar[bool] = True  # unless the file says otherwise

    @functools.cached_property
    def id(self) -> str:
        return digest(replace(self, name="", path=""))

    @property
    def code(self) -> str:
        return varied_source(self.source, self.relayouts, self.kept_calls)

    @property
    def filename(self) -> str:
        return self.path or f"{self.name}.py"

    def relaid(self, relayouts: Sequence[Relayout]) -> "FileCase":
        return replace(self, relayouts=tuple(relayouts))

    def moved_to(self, path: str) -> "FileCase":
        return replace(self, path=path)

    def with_inputs(self, load: Callable[[], tuple[tuple[Placed, ...], ...]]) -> "FileCase":
        return replace(self, inputs=load())

    @property
    def placed(self) -> list[list[Placed]]:
        calls = [list(call) for call in self.inputs]
        for change in self.relayouts if calls else ():
            call, at = calls[change.call], change.position
            call[at] = Placed(call[at].dtype, change.layout, len(call) + at, change.size)
        return [calls[number] for number in self._numbers] if calls else []

    @property
    def as_written(self) -> "FileCase":
        return replace(self, relayouts=(), kept_calls=())

    def outline(self) -> Iterator[str]:
        yield self.path or self.name
        for change in self.relayouts:
            yield f"call {change.call + 1}, tensor {change.position}: {change.layout}"

    def keeping(self, calls: Sequence[int]) -> "FileCase":
        kept = tuple(self._numbers[at] for at in calls)
        changes = tuple(change for change in self.relayouts if change.call in kept)
        return replace(self, relayouts=changes, kept_calls=kept)

    def with_layouts(self, change: Change, only: int | None = None) -> "FileCase":
        return self._relaid(change, only, unshare=False)

    def unshared(self, only: int | None = None) -> "FileCase":
        return self._relaid(lambda layout: layout, only, unshare=True)

    @property
    def _numbers(self) -> Sequence[int]:
        return self.kept_calls or range(len(self.inputs))

    def _relaid(self, change: Change, only: int | None, *, unshare: bool) -> "FileCase":
        """A tensor that changes gets a storage of its own. Its shape is the file's to decide."""
        changes = {(old.call, old.position): old for old in self.relayouts}
        for number, call in zip(self._numbers, self.placed, strict=True):
            for at, tensor in enumerate(call):
                layout = change(tensor.layout)
                moves = unshare and _is_shared(call, at)
                is_free = only in (None, at) and tensor.storage >= 0
                if is_free and layout.shape == tensor.layout.shape:
                    if moves or layout != tensor.layout:
                        changes[number, at] = Relayout(number, at, layout, layout.extent)
                    own = self.inputs[number]
                    if layout == own[at].layout and not _is_shared(own, at):
                        changes.pop((number, at), None)
        return replace(self, relayouts=tuple(changes[key] for key in sorted(changes)))


def _is_shared(call: Sequence[Placed], at: int) -> bool:
    return [tensor.storage for tensor in call].count(call[at].storage) > 1


Case = GeneratedCase | FileCase
AnyCase = TypeVar("AnyCase", bound=_Case)
