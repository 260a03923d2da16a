"""Makes a case's calls, and records everything that a user could see."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from harness.protocol.verdict import Spot
from harness.worker.oracle.calls.caller import Around, Caller, Path
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded, reseed
from harness.worker.oracle.calls.objects import contents
from harness.worker.oracle.calls.sequence import Forward, TakeArguments, Turn, is_differentiable
from harness.worker.oracle.calls.snapshots import (
    CLOSED,
    STRUCTURE,
    Label,
    Snapshot,
    snapshots,
    text_of,
)
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.tensors import has_memory, is_wrapper, read, unobserved, version_of

GROUPS = ("outputs", "inputs", "storages", "state", "gradients")
Key = tuple[str, str]  # of a snapshot: its group and its name


@dataclass(slots=True)
class Observation:
    """One call."""

    before: list[Tensor]
    covered: list[Tensor]
    error: BaseException | None = None
    outputs: list[Snapshot] = field(default_factory=list)
    inputs: list[Snapshot] = field(default_factory=list)
    storages: list[Snapshot] = field(default_factory=list)
    state: list[Snapshot] = field(default_factory=list)  # parameters, buffers and side effects
    gradients: list[Snapshot] = field(default_factory=list)
    sharing: set[tuple[str, str]] = field(default_factory=set)  # names on one storage
    written: set[int] = field(default_factory=set)  # positions among the tensor arguments
    repointed: set[str] = field(default_factory=set)  # inputs that now look at another storage
    later: dict[str, Tensor | BaseException] = field(default_factory=dict)  # outputs, at the end
    roots: int = 0  # the outputs that the backward pass starts from
    generator: bytes = b""  # the state of the CPU's, if the forward pass drew from it

    @property
    def returns_objects(self) -> bool:
        """Besides tensors, plain values and containers of them."""
        return any(s.name.startswith((STRUCTURE, CLOSED)) for s in self.outputs)

    @property
    def closed(self) -> list[Snapshot]:
        """What could not be looked into."""
        return [s for s in (*self.outputs, *self.state) if s.name.startswith(CLOSED)]

    @property
    def shows_nothing(self) -> bool:
        """Whether all that it did may lie in results that could not be looked into."""
        is_closed = bool(self.outputs) and all(s.name.startswith(CLOSED) for s in self.outputs)
        return is_closed and not self.written

    @property
    def fields(self) -> Iterator[tuple[Key, Snapshot]]:
        return (((group, s.name), s) for group in GROUPS for s in getattr(self, group))

    def changed(self, change: Callable[[Key, Snapshot], Snapshot]) -> "Observation":
        groups: Any = {g: [change((g, s.name), s) for s in getattr(self, g)] for g in GROUPS}
        return replace(self, **groups)


class Observer(Caller):
    """If `fn` is a module, its parameters and buffers are observed too."""

    def __init__(
        self,
        fn: Callable[..., Any],
        loaded: Loaded,
        path: Path,
        contract: Contract,
        shadow: Shadow | None = None,
        around_hooks: Around = contextlib.nullcontext,
        *,
        plain_tensors: bool = False,
    ) -> None:
        super().__init__(fn, loaded, path, contract, around_hooks, plain_tensors=plain_tensors)
        self.shadow = shadow
        self._seen: list[Observation] = []
        self._held: list[dict[str, Tensor]] = []  # each call's outputs
        self._seeds: Iterator[int] = itertools.count(3)  # one for each call
        self._seeds_generators = False  # the case's own too

    def again(self, seeds: Iterator[int]) -> "Observer":
        """For more calls of the same function, with other random numbers."""
        twin = copy.copy(self)
        twin._seen, twin._held, twin._seeds = [], [], seeds
        twin._seeds_generators = True
        return twin

    def observe(self, turns: Sequence[tuple[Turn, Frame]]) -> list[Observation]:
        """One observation per turn, up to and including the first that raises."""
        with self.loaded.threads():
            for count, (turn, frame) in enumerate(turns, 1):
                try:
                    self.make(turn, frame)
                except Exception as error:  # lazy backends also fail while their results are read
                    if len(self._seen) < count:  # it never got to the call
                        raise
                    self._seen[-1].error = error
                    return self._seen
            for seen, outputs in zip(self._seen[:-1], self._held, strict=False):
                seen.later = {name: _read_again(tensor) for name, tensor in outputs.items()}
        self._held, self.outputs = [], []
        return self._seen

    def _take_arguments(self, step: TakeArguments, frame: Frame) -> Frame:
        frame = super()._take_arguments(step, frame)
        if self.shadow:
            with unobserved():
                self.shadow.adopt([*frame.tensors, *self._members().values()])
        return frame

    def _forward(self, step: Forward, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        covered = [frame.covered(number) for number in range(len(frame.storages))]
        self._seen.append(seen := Observation(frame.contents(), covered))
        before = self._before(frame)
        reseed(next(self._seeds))
        labels, versions, start = self._input_labels(frame), _versions(frame), torch.get_rng_state()
        result, frame = super()._forward(step, turn, frame)
        if not torch.equal(end := torch.get_rng_state(), start):
            seen.generator = end.numpy().tobytes()
        seen.written = {at for at, now in enumerate(_versions(frame)) if now != versions[at]}
        outputs = self._record(seen, result, frame, labels)
        seen.state = self._state(frame, before)
        self._held.append(outputs if self.contract.keeps_outputs else {})
        return result, frame

    def _backward(self, leaves: dict[Label, Tensor]) -> dict[Label, Tensor]:
        self._seen[-1].roots = sum(map(is_differentiable, self.outputs))
        gradients = super()._backward(leaves)
        self._seen[-1].gradients = snapshots(gradients, self.shadow)
        return gradients

    def _record(
        self, seen: Observation, result: Any, frame: Frame, labels: Sequence[Label]
    ) -> dict[str, Tensor]:
        """Gives the tensors among the outputs that can be read again, by name."""
        inputs = dict(zip(labels, frame.tensors, strict=True))
        outputs = _labelled(result)
        tensors = {label.name: leaf for label, leaf in outputs.items() if isinstance(leaf, Tensor)}
        homes = [placed.storage for placed in frame.placed]
        storages = {
            Label(f"storage {number}", Spot("storage", labels[homes.index(number)].spot.path)): flat
            for number, flat in enumerate(frame.storages)
        }
        seen.repointed = {
            label.name
            for (label, tensor), home in zip(inputs.items(), homes, strict=True)
            if has_memory(tensor) and home >= 0 and not _is_alias_of(tensor, frame.storages[home])
        }
        seen.outputs = snapshots(outputs, self.shadow)
        seen.inputs = snapshots(inputs, self.shadow)
        seen.storages = snapshots(storages, self.shadow)
        seen.sharing = set(_sharing({label.name: t for label, t in inputs.items()}, tensors))
        return {name: tensor for name, tensor in tensors.items() if not is_wrapper(tensor)}

    def _before(self, frame: Frame) -> set[tuple[str, str]]:
        found = self._reachable(frame)
        for value in found.values() if self._seeds_generators else ():
            if isinstance(value, torch.Generator):
                value.manual_seed(next(self._seeds))
        if self.shadow:
            with unobserved():
                self.shadow.adopt(x for x in found.values() if isinstance(x, Tensor))
        return _plain_values(found)

    def _state(self, frame: Frame, before: set[tuple[str, str]]) -> list[Snapshot]:
        found = self._members() if self.contract.state else {}
        found |= self._reachable(frame, self.loaded.hook("state"))
        same = {name for name, _ in before & _plain_values(found)}
        return [replace(s, is_unchanged=s.name in same) for s in snapshots(found, self.shadow)]


def _plain_values(found: dict[Label, Any]) -> set[tuple[str, str]]:
    return {(label.name, text_of(x)) for label, x in found.items() if not isinstance(x, Tensor)}


def _labelled(result: Any) -> dict[Label, Any]:
    """If it is only containers, the names of their items tell their structure."""
    found = contents({"output": result})
    summaries = {name: x for name, x in found.items() if name.startswith((STRUCTURE, CLOSED))}
    if all(summary.startswith("container") for summary in summaries.values()):
        found = {name: x for name, x in found.items() if name not in summaries}
    return {Label(n, Spot("result", n.removeprefix("output"))): x for n, x in found.items()}


def _versions(frame: Frame) -> list[int]:
    return [version_of(tensor) for tensor in frame.tensors]


def _read_again(tensor: Tensor) -> Tensor | BaseException:
    try:
        with unobserved():
            return read(tensor)
    except RuntimeError as error:
        return error


_is_alias_of = torch._C._is_alias_of  # type: ignore[attr-defined]  # data_ptr() is fake on XLA


def _sharing(inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> Iterator[tuple[str, str]]:
    earlier = {name: tensor for name, tensor in inputs.items() if has_memory(tensor)}
    for name, output in outputs.items():
        if has_memory(output):
            yield from ((name, o) for o, t in earlier.items() if _is_alias_of(output, t))
            earlier[name] = output
