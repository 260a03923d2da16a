"""Executes the steps of a call sequence."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from harness.errors import InputError
from harness.protocol.verdict import Spot
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded, failure, reseed
from harness.worker.oracle.calls.objects import state_of, tensors_of
from harness.worker.oracle.calls.sequence import (
    Backward,
    BeforeCall,
    Forward,
    TakeArguments,
    Turn,
    incoming_gradient,
    is_differentiable,
)
from harness.worker.oracle.calls.snapshots import STRUCTURE, Label
from harness.worker.oracle.calls.subclasses import is_unusual
from harness.worker.oracle.contract import Contract

Around = Callable[[], contextlib.AbstractContextManager[Any]]


class Path(Protocol):
    """How the function is reached."""

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        """The result, and the frame that was really passed."""

    def around(self) -> contextlib.AbstractContextManager[Any]:
        """The context of a call, and of its backward pass."""


@dataclass(frozen=True, slots=True)
class Direct:
    """Calls a function as it is."""

    fn: Callable[..., Any]
    context: Around = contextlib.nullcontext

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        with self.around():
            return self.fn(*frame.arguments), frame

    def around(self) -> contextlib.AbstractContextManager[Any]:
        return self.context()


class Caller:
    """`fn` is what `path` leads to. With `plain_tensors`, no_grad stands in for inference mode."""

    def __init__(
        self,
        fn: Callable[..., Any],
        loaded: Loaded,
        path: Path,
        contract: Contract,
        around_hooks: Around = contextlib.nullcontext,  # the file's `before_call` and `state`
        *,
        plain_tensors: bool = False,
    ) -> None:
        self.fn, self.loaded, self.path, self.around_hooks = fn, loaded, path, around_hooks
        self.contract, self._plain_tensors = contract, plain_tensors
        self.outputs: list[Tensor] = []  # of the latest call

    def make(self, turn: Turn, frame: Frame) -> list[Tensor]:
        """Gives the gradients, if it has a backward pass."""
        labels: list[Label] = []
        gradients: dict[Label, Tensor] = {}
        for step in turn.steps:
            match step:
                case TakeArguments():
                    frame = self._take_arguments(step, frame)
                case BeforeCall():
                    self._before_call(turn)
                case Forward():
                    labels = self._input_labels(frame) if Backward() in turn.steps else []
                    result, frame = self._forward(step, turn, frame)
                    self.outputs = tensors_of(result)
                case Backward():
                    inputs = dict(zip(labels, frame.tensors, strict=True))
                    gradients = self._backward(self._leaves(inputs, frame))
        return list(gradients.values())

    def _take_arguments(self, step: TakeArguments, frame: Frame) -> Frame:
        """The tensors that were meant for the fed places stay in the frame's storages, unused."""
        if not self.contract.side_effects:
            frame.require_copyable()
        tensors = list(frame.tensors)
        for at, of in step.fed.items():
            if not ((at, "") in frame.paths and 0 <= of < len(self.outputs)):
                cause = f"argument {at} and output {of} are not both tensors"
                raise InputError(f"{self.loaded.filename}: `FEED_BACK`: {cause}")
            with self.around_hooks():
                output = self.outputs[of].clone() if step.copies else self.outputs[of]
            tensors[frame.paths.index((at, ""))] = output
        return frame.with_tensors(tensors, frame.storages) if step.fed else frame

    def _before_call(self, turn: Turn) -> None:
        reseed(1000 + turn.call)
        try:
            with self.around_hooks():
                self.loaded.namespace["before_call"](turn.call)
        except Exception as error:
            raise failure(self.loaded.filename, "before_call() raised", error) from None

    def _forward(self, step: Forward, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        grad_mode = contextlib.nullcontext if step.grad_mode else torch.no_grad
        plain = self._plain_tensors or not step.inference_mode
        with self.loaded.context(turn.call, plain_tensors=plain), grad_mode():
            return self.path(turn, frame)

    def _leaves(self, inputs: dict[Label, Tensor], frame: Frame) -> dict[Label, Tensor]:
        found = dict(_leaves(inputs | self._members(["parameter"])))
        known = set(map(id, found.values()))
        for label, x in self._reachable(frame).items():
            if isinstance(x, Tensor) and x.is_leaf and x.requires_grad and id(x) not in known:
                found[label] = x
                known.add(id(x))
        return found

    def _backward(self, leaves: dict[Label, Tensor]) -> dict[Label, Tensor]:
        found: Sequence[Tensor | None] = [None] * len(leaves)
        roots = list(filter(is_differentiable, self.outputs))
        if roots and leaves:
            of = torch.ones_like if any(map(is_unusual, self.outputs)) else incoming_gradient
            incoming = [self.loaded.lay_out_gradient(of(root)) for root in roots]
            with self.path.around():
                found = torch.autograd.grad(roots, [*leaves.values()], incoming, allow_unused=True)
        # Compilers give zeros where eager gives None; both say that nothing flows.
        return {
            label: torch.zeros_like(leaf) if gradient is None else gradient
            for (label, leaf), gradient in zip(leaves.items(), found, strict=True)
        }

    def _members(self, kinds: Sequence[str] = ("parameter", "buffer")) -> dict[Label, Tensor]:
        if not isinstance(self.fn, torch.nn.Module):
            return {}
        return {
            Label(f"fn.{name}", Spot("fn", f".get_{kind}({name!r})")): tensor
            for kind in kinds
            for name, tensor in getattr(self.fn, f"named_{kind}s")()
        }

    def _reachable(self, frame: Frame, hook: Callable[[], Any] | None = None) -> dict[Label, Any]:
        """All that a call can change, but for its tensor arguments and the members of `fn`."""
        if not self.contract.side_effects:
            return {}
        try:
            with self.around_hooks():
                found = state_of(self.fn, frame.arguments, self.loaded.namespace, hook)
        except Exception as error:
            if not hook:
                raise
            raise failure(self.loaded.filename, "state() raised", error) from None
        elsewhere = {label.name for label in self._members()}
        elsewhere |= {f"args[{at}]" for at, x in enumerate(frame.arguments) if torch.is_tensor(x)}
        if self.loaded.reference is not None:  # it need not be built like `fn`
            built = (name for name in found if name.startswith(f"{STRUCTURE}fn"))
            elsewhere |= {name for name in built if not found[name].startswith("container")}
        return {Label(n, Spot("state", n)): x for n, x in found.items() if n not in elsewhere}

    def _input_labels(self, frame: Frame) -> list[Label]:
        try:
            signature = inspect.signature(getattr(self.loaded.fn, "forward", self.loaded.fn))
            known = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL]
        except (TypeError, ValueError):
            known = []
        return [
            Label(
                f"input {known[at] if at < len(known) else at}{path}",
                Spot("arguments", f"[{at}]{path}"),
            )
            for at, path in frame.paths
        ]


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
