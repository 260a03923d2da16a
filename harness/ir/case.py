"""A case: either generated data, or the source of a Python case file."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, TypeVar

from harness.codec import digest, encode
from harness.ir import source
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.external import aten_name
from harness.ir.inputs import Call
from harness.ir.layout import Layout, Placed
from harness.ir.layouts.registry import layouts_in
from harness.ir.limits import MOST_ELEMENTS_IN_ALL, MOST_PARTS, MOST_THREADS, at_most
from harness.ir.node import Node
from harness.ir.program import Program

Gradient = Literal["", "dense", "permuted", "stepped", "expanded"]
Context = Literal["", "no_grad", "inference_mode"]
Change = Callable[[Layout], Layout]
_Self = TypeVar("_Self")


class _Case(abc.ABC):
    """What both kinds answer, beside `id`, `name` and `path`, and the edits that both allow."""

    # Data can be trusted. Code cannot.
    is_data: ClassVar[bool]

    @property
    @abc.abstractmethod
    def code(self) -> str:
        """The case file that a worker executes."""

    @property
    @abc.abstractmethod
    def placed(self) -> list[list[Placed]]:
        """The tensors of each call."""

    @property
    def ops(self) -> tuple[str, ...]:
        return ()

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
class GeneratedCase(_Case):
    """A program and its calls. It needs nothing else to run, on any torch release."""

    program: Program
    calls: tuple[Call, ...]
    gradient: Gradient = ""  # the layout of the incoming gradients; "" runs no backward pass
    dynamic: bool = False
    context: Context = ""
    recompile: bool = False  # it is compiled again after a dynamo reset
    # An input, and the output of the call before that takes its place from the second call on.
    feed_back: tuple[str, ...] = ()
    threads: int = 1

    is_data: ClassVar[bool] = True
    path: ClassVar[str] = ""

    def __post_init__(self) -> None:
        if not self.calls:
            raise ValueError("a case needs at least one call")
        at_most(len(self.calls), MOST_PARTS, "the number of calls")
        sizes = (size for call in self.calls for size in call.sizes)
        at_most(sum(sizes), MOST_ELEMENTS_IN_ALL, "the number of a case's elements")
        if any(len(call.views) != len(self.program.inputs) for call in self.calls):
            raise ValueError("every call needs one view for each input of the program")
        if any(len(call.numbers) != len(self.program.numbers) for call in self.calls):
            raise ValueError("every call needs one value for each number of the program")
        if (
            len({(*(x.role for x in c.views), *(x.role for x in c.numbers)) for c in self.calls})
            > 1
        ):
            raise ValueError("an input must have the same role in every call")
        if self.context and any(call.mode for call in self.calls):
            raise ValueError("a case has either a context, or a mode for each call")
        tensors = [name for name in self.arguments if name in self.program.inputs]
        if self.feed_back and self.feed_back not in [
            *itertools.product(tensors, self.program.outputs)
        ]:
            raise ValueError("feed_back must name an argument and an output")
        if not 1 <= self.threads <= MOST_THREADS:
            raise ValueError(f"threads must lie between 1 and {MOST_THREADS}")

    @functools.cached_property
    def id(self) -> str:
        """It hashes the program as text, so it is the same in every version of the format."""
        return digest(encode(self, program=self.program.as_text()))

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
    def ops(self) -> tuple[str, ...]:
        return self.program.ops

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

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of what a call passes: tensors, and then numbers."""
        program, first = self.program, self.calls[0]
        roles = (*(view.role for view in first.views), *(number.role for number in first.numbers))
        named = zip((*program.inputs, *program.numbers), roles, strict=True)
        return tuple(name for name, role in named if role == "argument")

    @property
    def is_module(self) -> bool:
        return len(self.arguments) < len(self.program.inputs) + len(self.program.numbers)

    def outline(self) -> Iterator[str]:
        body = (*filter(None, self.program.definitions), *self.program.body)
        yield from body if self.program.constructs else ["; ".join(body)]
        for number, call in enumerate(self.placed, 1):
            prefix = f"call {number}: " * (len(self.calls) > 1)
            for name, placed in zip(self.program.inputs, call, strict=True):
                home = f"storage {placed.storage} ({placed.storage_size} elements)"
                yield f"{prefix}{name}: {placed.dtype}, {placed.layout}, in {home}"
            given = self.calls[number - 1]
            for name, value in zip(self.program.numbers, given.numbers, strict=True):
                yield f"{prefix}{name} = {value.literal}"
            yield from [f"{prefix}under {given.mode}"] * bool(given.mode)

    def with_calls(self, change: Callable[[Call], Call]) -> "GeneratedCase":
        return replace(self, calls=tuple(map(change, self.calls)))

    def keeping(self, calls: Sequence[int]) -> "GeneratedCase":
        kept = tuple(self.calls[at] for at in calls)
        case = replace(self, calls=kept, feed_back=self.feed_back * (len(kept) > 1))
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

        return self.with_calls(edit)

    def unshared(self, only: int | None = None) -> "GeneratedCase":
        def edit(call: Call) -> Call:
            copies = [call.storages[view.storage] for view in call.views]
            views = [
                replace(view, storage=len(call.storages) + at) if only in (None, at) else view
                for at, view in enumerate(call.views)
            ]
            return call.refitted(views, [*call.storages, *copies])

        return self.with_calls(edit)


@dataclass(frozen=True, slots=True)
class Relayout:
    """Another layout, in a storage of its own, for one tensor argument of a case file."""

    call: int
    position: int  # among the call's tensors
    layout: Layout
    size: int

    def __post_init__(self) -> None:
        if self.layout.extent > self.size:
            raise ValueError(f"{self.layout} lies outside its storage of {self.size} elements")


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

    is_data: ClassVar[bool] = False

    @functools.cached_property
    def id(self) -> str:
        return digest(replace(self, name="", path=""))

    @property
    def code(self) -> str:
        return source.file_source(self)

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
