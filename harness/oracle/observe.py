"""Makes the calls of a schedule, and records everything that a user could see."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.errors import InputError
from harness.ir.layout import Layout
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded, failure, reseed
from harness.oracle.marks import Tolerance
from harness.oracle.schedule import Turn
from harness.oracle.shadow import Shadow
from harness.oracle.state import captured_by, state_of
from harness.oracle.tensors import dtype_name, has_memory, layout_of, read, tensors_in, version_of
from harness.protocol.verdict import Spot

GROUPS = ("outputs", "inputs", "storages", "state", "gradients")
Around = Callable[[], contextlib.AbstractContextManager[Any]]


class Label(NamedTuple):
    name: str
    spot: Spot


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


class Path(Protocol):
    """How a call is made."""

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        """The result, and the frame that was really passed."""

    def backward(self, outputs: list[Tensor], leaves: list[Tensor], incoming: list[Tensor]) -> Any:
        """The gradient of each leaf."""


class Direct:
    """Calls a function as it is."""

    def __init__(
        self,
        fn: Callable[..., Any],
        around: Around = contextlib.nullcontext,
    ) -> None:
        self._fn, self._around = fn, around

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        with self._around():
            return self._fn(*turn.frame.arguments), turn.frame

    def backward(self, outputs: list[Tensor], leaves: list[Tensor], incoming: list[Tensor]) -> Any:
        with self._around():
            return torch.autograd.grad(outputs, leaves, incoming, allow_unused=True)


@dataclass(frozen=True, slots=True)
class Observer:
    fn: Callable[..., Any]  # if it is a module, its parameters and buffers are observed too
    loaded: Loaded
    path: Path
    contract: Contract
    shadow: Shadow | None = None
    around_hooks: Around = contextlib.nullcontext  # the file's `before_call` and `state`

    def observe(self, turns: Sequence[Turn]) -> list[Observation]:
        """One observation per turn, up to and including the first that raises."""
        with self.loaded.threads():
            return self._observe(turns)

    def exercise(self, turns: Sequence[Turn]) -> None:
        """The calls and their backward passes, with no look at the results."""
        outputs: list[Tensor] = []
        with self.loaded.threads():
            for turn in turns:
                if turn.call and self.loaded.feed_back:
                    turn = replace(turn, frame=self._fed(turn.frame, outputs))
                self._before_call(turn)
                result, frame = self._forward(turn)
                outputs = tensors_in(result)
                if self.loaded.backward and self.contract.gradients:
                    inputs = dict(zip(self._input_labels(frame), frame.tensors, strict=True))
                    self._gradients(outputs, self._leaves(inputs))

    def _observe(self, turns: Sequence[Turn]) -> list[Observation]:
        observations: list[Observation] = []
        held: list[dict[str, Tensor]] = []
        previous: list[Tensor] = []
        for turn in turns:
            if turn.call and self.loaded.feed_back:
                turn = replace(turn, frame=self._fed(turn.frame, previous))
            frame = turn.frame
            if self.shadow:
                self.shadow.adopt([*frame.tensors, *self._members().values()])
            self._before_call(turn)
            covered = [frame.covered(number) for number in range(len(frame.storages))]
            seen = Observation(frame.contents(), covered)
            observations.append(seen)
            held.append({})
            reseed(2 + len(observations))
            try:
                held[-1] = self._call(turn, seen)
            except Exception as error:  # lazy backends also fail while their results are read
                seen.error = error
                return observations
            previous = list(held[-1].values())
            if not self.contract.keeps_outputs:
                held[-1].clear()
        for seen, outputs in zip(observations[:-1], held, strict=False):
            seen.later = {name: _read_again(tensor) for name, tensor in outputs.items()}
        return observations

    def _fed(self, frame: Frame, outputs: Sequence[Tensor]) -> Frame:
        """The tensors that were meant for those places stay in the frame's storages, unused."""
        arguments = list(frame.arguments)
        for at, of in self.loaded.feed_back.items():
            is_tensor = 0 <= at < len(arguments) and isinstance(arguments[at], Tensor)
            if not (is_tensor and 0 <= of < len(outputs)):
                cause = f"argument {at} and output {of} are not both tensors"
                raise InputError(f"{self.loaded.filename}: `FEED_BACK`: {cause}")
            with self.around_hooks():  # a backend that reuses its outputs asks for a copy
                arguments[at] = outputs[of] if self.contract.keeps_outputs else outputs[of].clone()
        return Frame(tuple(arguments), frame.storages, frame.placed)

    def _forward(self, turn: Turn) -> tuple[Any, Frame]:
        grad_mode = contextlib.nullcontext if self.contract.grad_mode else torch.no_grad
        # Inference tensors have no version counters.
        plain = self.shadow is not None or not self.contract.inference_mode
        with self.loaded.context(turn.call, plain_tensors=plain), grad_mode():
            return self.path(turn)

    def _leaves(self, inputs: dict[Label, Tensor]) -> dict[Label, Tensor]:
        return dict(_leaves({**inputs, **self._members(["parameter"])}))

    def _call(self, turn: Turn, seen: Observation) -> dict[str, Tensor]:
        labels = self._input_labels(turn.frame)
        versions = _versions(turn.frame)
        start = torch.get_rng_state()
        result, frame = self._forward(turn)
        if not torch.equal(end := torch.get_rng_state(), start):
            seen.generator = end.numpy().tobytes()
        seen.written = {at for at, now in enumerate(_versions(frame)) if now != versions[at]}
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
        if self.loaded.backward and self.contract.gradients:
            leaves, seen.roots = self._leaves(inputs), sum(map(is_differentiable, tensors.values()))
            seen.gradients = self._snapshots(self._gradients(list(tensors.values()), leaves))
        return tensors

    def _gradients(self, outputs: list[Tensor], leaves: dict[Label, Tensor]) -> dict[Label, Tensor]:
        found: Sequence[Tensor | None] = [None] * len(leaves)
        roots = [output for output in outputs if is_differentiable(output)]
        if roots and leaves:
            incoming = [self.loaded.incoming_gradient(output) for output in roots]
            found = self.path.backward(roots, list(leaves.values()), incoming)
        # Compilers give zeros where eager gives None; both say that nothing flows.
        return {
            label: torch.zeros(leaf.shape, dtype=leaf.dtype) if gradient is None else gradient
            for (label, leaf), gradient in zip(leaves.items(), found, strict=True)
        }

    def _before_call(self, turn: Turn) -> None:
        hook = self.loaded.hook("before_call")
        if hook and not turn.repeat:
            reseed(1000 + turn.call)
            try:
                with self.around_hooks():
                    hook(turn.call)
            except Exception as error:
                raise failure(self.loaded.filename, "before_call() raised", error) from None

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

    def _members(self, kinds: Sequence[str] = ("parameter", "buffer")) -> dict[Label, Tensor]:
        if not isinstance(self.fn, torch.nn.Module):
            return {}
        return {
            Label(f"fn.{name}", Spot("fn", f".get_{kind}({name!r})")): tensor
            for kind in kinds
            for name, tensor in getattr(self.fn, f"named_{kind}s")()
        }

    def _input_labels(self, frame: Frame) -> list[Label]:
        try:
            signature = inspect.signature(getattr(self.loaded.fn, "forward", self.loaded.fn))
            known = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL]
        except (TypeError, ValueError):
            known = []
        return [
            Label(
                f"input {known[at] if at < len(known) else at}{pytree.keystr(path)}",
                Spot("arguments", f"[{at}]{pytree.keystr(path)}"),
            )
            for at, argument in enumerate(frame.arguments)
            for path, leaf in pytree.tree_flatten_with_path(argument)[0]
            if isinstance(leaf, Tensor)
        ]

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


def is_differentiable(output: Tensor) -> bool:
    """A view that was made under no_grad takes its base's flag, but has no part in its graph."""
    base = output._base
    is_cut_off = output.grad_fn is None and base is not None and base.requires_grad
    return output.requires_grad and not is_cut_off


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


def _leaves(tensors: dict[Label, Tensor]) -> Iterator[tuple[Label, Tensor]]:
    """The autograd leaves among `tensors`, and behind those that have a history."""
    seen: set[Any] = set()
    given = {id(tensor) for tensor in tensors.values()}
    for label, tensor in tensors.items():
        if tensor.is_leaf and tensor.requires_grad:
            yield label, tensor
        pending, count = [tensor.grad_fn], 0
        while pending:
            node = pending.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            leaf = getattr(node, "variable", None)
            if leaf is not None and id(leaf) not in given:
                count += 1
                yield Label(f"leaf {count} behind {label.name}", label.spot), leaf
