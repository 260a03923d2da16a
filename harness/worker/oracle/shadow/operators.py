"""A call of an operator, as the shadow run sees it: its schema beside the registry's facts."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.utils import _pytree as pytree

from harness.ops.op import Op, Tag, base_label
from harness.ops.registry import op_named
from harness.worker.oracle.tensors import (
    has_memory,
    is_wrapper,
    layout_of,
    read,
    storage_key,
    tensors_in,
)

# Arguments that say where to move, not what.
SELECTORS = frozenset({"index", "indices", "mask", "condition", "repeats"})
# What an operator raises when it has no float64 kernel, or rejects the substituted arguments.
REFUSALS = (RuntimeError, TypeError, IndexError, ValueError)
_HALVES = (torch.float16, torch.bfloat16)


class ShadowRunError(BaseException):
    """The shadow run itself failed. It is no Exception, so that it cannot pass for the case's own."""


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def op_behind(function: Any) -> Op:
    """The registry's entry for what a `TorchFunctionMode` is given."""
    name = getattr(function, "__name__", "")
    qualified = getattr(function, "_qualified_op_name", None)
    if hasattr(function, "_schema"):
        qualified = function._schema.name
    return op_named(qualified or f"aten::{'set_data' if name == '__set__' else name}")


@functools.cache
def _defaults(op: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in op._schema.arguments}


@dataclass(frozen=True)
class Invocation:
    """One call of an operator, with its arguments by name."""

    op: Any
    arguments: dict[str, Any]

    @classmethod
    def bind(cls, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Invocation":
        return cls(op, {**dict(zip(_defaults(op), args, strict=False)), **kwargs})

    @functools.cached_property
    def name(self) -> str:
        """Qualified, and the same for an operator's functional, in-place and out= forms."""
        return base_label(self.op._schema.name)

    @functools.cached_property
    def tensors(self) -> list[Tensor]:
        return tensors_in(self.arguments)

    @property
    def has_wrapper(self) -> bool:
        return any(is_wrapper(t) and not isinstance(t, FakeTensor) for t in self.tensors)

    @functools.cached_property
    def entry(self) -> Op:
        return op_named(self.name)

    def has(self, *tags: Tag) -> bool:
        """Whether the registry gives it any of these."""
        return any(tag in tags for tag in self.entry.tags)

    def get(self, name: str, fallback: Any = None) -> Any:
        value = self.arguments.get(name, _defaults(self.op).get(name))
        return fallback if value is None else value

    @property
    def written(self) -> list[Tensor]:
        schema = self.op._schema.arguments
        names = [a.name for a in schema if a.alias_info and a.alias_info.is_write]
        if self.get("training"):  # batch norm's schema does not admit to what it writes
            names = list(dict.fromkeys((*self.entry.writes, *names)))
        return tensors_in([self.arguments.get(name) for name in names])

    @functools.cached_property
    def read(self) -> list[Tensor]:
        """The tensors whose values matter."""
        if self.has(Tag.CONSTANT, Tag.UNINITIALISED):
            return []
        skipped = {a.name for a in self.op._schema.arguments if a.is_out}
        skipped.add("noise")  # `rrelu` only writes its slopes there
        if self.has(Tag.OVERWRITES) or (
            self.name == "aten::bernoulli" and self.get("p") is not None
        ):
            skipped.add("self")
        return tensors_in([value for name, value in self.arguments.items() if name not in skipped])

    @property
    def is_view(self) -> bool:
        returns = self.op._schema.returns
        aliases = any(value.alias_info and not value.alias_info.is_write for value in returns)
        return (
            aliases or torch.Tag.inplace_view in self.op.tags or self.name == "aten::_unsafe_view"
        )

    @property
    def moves_nothing(self) -> bool:
        """As when Triton's interpreter hands back the bytes that it has written in place."""
        if self.name != "aten::copy" or not all(map(has_memory, self.tensors)):
            return self.is_view
        sides = (self.arguments["self"], self.arguments["src"])
        places = {(storage_key(x), layout_of(x), x.dtype, x.is_conj(), x.is_neg()) for x in sides}
        return len(places) == 1 and bool(self.written)

    @property
    def is_pointwise(self) -> bool:
        return torch.Tag.pointwise in self.op.tags

    @property
    def is_movement(self) -> bool:
        return self.has(Tag.MOVEMENT) and not self.get("accumulate") and not self.get("reduce")

    @property
    def is_discontinuous(self) -> bool:
        return self.has(Tag.DISCONTINUOUS) or bool(self.get("rounding_mode"))

    @property
    def reads_halves(self) -> bool:
        return any(tensor.dtype in _HALVES for tensor in self.read)

    @property
    def converts_to_half(self) -> bool:
        """Whether type promotion rounds one of two operands, which a compiler may keep wider."""
        if len(self.read) != 2 or self.read[0].dtype == self.read[1].dtype:
            return False
        return self.reads_halves and torch.result_type(*self.read) in _HALVES

    @property
    def is_random(self) -> bool:
        switched_off = self.get("dropout_p") == 0 or False in (
            self.get("train"),
            self.get("training"),
        )
        return torch.Tag.nondeterministic_seeded in self.op.tags and not switched_off

    @property
    def may_assert(self) -> bool:
        return self.has(Tag.ASSERTS) and not all(t.is_cpu for t in self.tensors)

    def __call__(self, change: Callable[[str, Any], Any] = lambda _, value: value) -> Any:
        """Run the operator, with `change(name, leaf)` in the place of each argument's leaves."""
        changed = self._changed(change)
        if changed.may_assert:
            changed.check_on_cpu()
        try:
            return changed._run()
        except torch.OutOfMemoryError as error:  # it must not pass for a refusal
            raise ShadowRunError(f"{self.op}: {error}") from error

    def check_on_cpu(self) -> None:
        """Raises as the CPU does for values that would fail an assertion on a GPU, and end its context."""

        def copied(name: str, leaf: Any) -> Any:
            if isinstance(leaf, Tensor):  # the CPU may have no kernel for halves
                return read(leaf).double() if leaf.is_floating_point() else read(leaf)
            return None if name == "generator" else leaf

        with torch.random.fork_rng([]), contextlib.suppress(NotImplementedError):
            self._changed(copied)._run()

    def _changed(self, change: Callable[[str, Any], Any]) -> "Invocation":
        changed = {
            name: pytree.tree_map(lambda leaf, name=name: change(name, leaf), value)
            for name, value in self.arguments.items()
        }
        return Invocation(self.op, changed)

    def _run(self) -> Any:
        keywords = {a.name for a in self.op._schema.arguments if a.kwarg_only}
        positional = [value for name, value in self.arguments.items() if name not in keywords]
        return self.op(*positional, **{n: v for n, v in self.arguments.items() if n in keywords})
