"""Makes a case's calls, and records everything that a user could see."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.ir.tensors.layout import Layout
from harness.protocol.verdict import Spot
from harness.worker.oracle.calls.caller import Around, Caller, Label, Path
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded, failure, reseed
from harness.worker.oracle.calls.sequence import Forward, TakeArguments, Turn, is_differentiable
from harness.worker.oracle.calls.state import captured_by, state_of
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.shadow.marks import Tolerance
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.tensors import (
    dtype_name,
    has_memory,
    layout_of,
    read,
    version_of,
)

GROUPS = ("outputs", "inputs", "storages", "state", "gradients")


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One value at one moment. `values` is None for something that is not numeric."""

    name: str
    spot: Spot
    values: Tensor | None
    dtype: str
    layout: Layout = Layout((), ())  # noqa: RUF009 (frozen)
    flags: tuple[str, ...] = ()
    is_view: bool = False
    is_number: bool = False  # a Python one
    text: str = ""
    tolerance: Tolerance | None = None
    device: str = "cpu"  # its type

    @property
    def is_untracked(self) -> bool:
        return self.tolerance is not None and self.tolerance.is_untracked

    def may_be_view_of(self, other: "Snapshot") -> bool:
        """Whether the two are linked by a reshape whose copy stands for a view."""
        mine, theirs = (s.tolerance.family if s.tolerance else 0 for s in (self, other))
        return mine != 0 and mine == theirs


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
    def fields(self) -> Iterator[tuple[tuple[str, str], Snapshot]]:
        """Every snapshot, by its group and name."""
        return (((group, s.name), s) for group in GROUPS for s in getattr(self, group))

    def changed(self, change: Callable[[tuple[str, str], Snapshot], Snapshot]) -> "Observation":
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
    ) -> None:
        # Inference tensors have no version counters, which the shadow run needs.
        super().__init__(fn, loaded, path, around_hooks, plain_tensors=shadow is not None)
        self.contract, self.shadow = contract, shadow
        self._seen: list[Observation] = []
        self._held: list[dict[str, Tensor]] = []  # each call's outputs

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
            self.shadow.adopt([*frame.tensors, *self._members().values()])
        return frame

    def _forward(self, step: Forward, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        covered = [frame.covered(number) for number in range(len(frame.storages))]
        self._seen.append(seen := Observation(frame.contents(), covered))
        reseed(2 + len(self._seen))
        labels, versions, start = self._input_labels(frame), _versions(frame), torch.get_rng_state()
        result, frame = super()._forward(step, turn, frame)
        if not torch.equal(end := torch.get_rng_state(), start):
            seen.generator = end.numpy().tobytes()
        seen.written = {at for at, now in enumerate(_versions(frame)) if now != versions[at]}
        outputs = self._record(seen, result, frame, labels)
        self._held.append(outputs if self.contract.keeps_outputs else {})
        return result, frame

    def _backward(self, leaves: dict[Label, Tensor]) -> dict[Label, Tensor]:
        self._seen[-1].roots = sum(map(is_differentiable, self.outputs))
        gradients = super()._backward(leaves)
        self._seen[-1].gradients = self._snapshots(gradients)
        return gradients

    def _record(
        self, seen: Observation, result: Any, frame: Frame, labels: Sequence[Label]
    ) -> dict[str, Tensor]:
        """Gives the tensors among the outputs, by name."""
        inputs = dict(zip(labels, frame.tensors, strict=True))
        outputs = {
            Label("output" + pytree.keystr(path), Spot("result", pytree.keystr(path))): leaf
            for path, leaf in pytree.tree_flatten_with_path(result)[0]
        }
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
        seen.outputs = self._snapshots(outputs)
        seen.inputs = self._snapshots(inputs)
        seen.storages = self._snapshots(storages)
        seen.state = self._snapshots(self._state(frame))
        seen.sharing = set(_sharing({label.name: t for label, t in inputs.items()}, tensors))
        return tensors

    def _state(self, frame: Frame) -> dict[Label, Any]:
        found: dict[Label, Any] = self._members() if self.contract.state else {}
        if not self.contract.side_effects:
            return found
        scope = self.loaded.namespace
        try:
            with self.around_hooks():
                effects = state_of(self.fn, frame.arguments, scope)
        except Exception as error:
            raise failure(self.loaded.filename, "state() raised", error) from None
        # What only `fn` or only `reference` closes over is its own business.
        sides = (self.loaded.fn, self.loaded.reference or self.loaded.fn)
        ours, theirs = ({name for name, _ in captured_by(side, scope, set())} for side in sides)
        for name, value in effects.items():
            if not any(re.match(rf"{re.escape(own)}($|[. ])", name) for own in ours ^ theirs):
                found[Label(name, Spot("state", name))] = value
        return found

    def _snapshots(self, values: dict[Label, Any]) -> list[Snapshot]:
        return [self._snapshot(*label, value) for label, value in values.items()]

    def _snapshot(self, name: str, spot: Spot, value: Any) -> Snapshot:
        if isinstance(value, Tensor):
            flags = {
                "requires_grad": value.requires_grad,
                "conj": value.is_conj(),
                "neg": value.is_neg(),
            }
            is_padding = spot.group == "storage"
            return Snapshot(
                name,
                spot,
                read(value),
                dtype_name(value.dtype),
                layout_of(value),
                tuple(flag for flag, on in flags.items() if on),
                value._is_view() or value.is_inference(),  # which keep no record of it
                tolerance=self.shadow.tolerance(value, is_padding=is_padding)
                if self.shadow
                else None,
                device=value.device.type,
            )
        kind = type(value).__name__
        if isinstance(value, float | complex) or (isinstance(value, int) and abs(value) < 2**63):
            # A Python float usually comes from a float32 tensor, and is no more exact than that.
            number = torch.tensor(value, device="cpu")
            tolerance = self.shadow.scalar_tolerance(number) if self.shadow else None
            return Snapshot(name, spot, number, kind, is_number=True, tolerance=tolerance)
        plain = value is None or isinstance(value, str | bytes | int | torch.dtype)
        return Snapshot(name, spot, None, kind, text=repr(value) if plain else kind)


def _versions(frame: Frame) -> list[int]:
    return [version_of(tensor) for tensor in frame.tensors]


def _read_again(tensor: Tensor) -> Tensor | BaseException:
    try:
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
