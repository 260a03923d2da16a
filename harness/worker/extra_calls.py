"""Makes a case's extra calls of what is compiled already, and says which of them fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from harness.backends.base import Backend
from harness.errors import SkipError
from harness.ir import source
from harness.ir.case import GeneratedCase
from harness.ir.extra_calls import Change, extra_calls
from harness.oracle.loading import Arguments, Loaded, load
from harness.oracle.observe import is_differentiable
from harness.oracle.tensors import has_memory, tensors_in, whole_storage
from harness.protocol.messages import Progress

_MOST_JUDGED = 2  # calls that the oracle passes, at ten times the cost of the others
_EPSILONS = {2: 1, 4: 8, 8: 8}  # by the bytes of a float; far less than the oracle allows
_OUTLIER = 8  # times the median; a larger element excuses no error in the others


@dataclass(slots=True)
class Tally:
    compared: int = 0
    failed: dict[Change, int] = field(default_factory=dict)  # the first of each kind


@dataclass(frozen=True, slots=True)
class ExtraCalls:
    """A call passes if it gives eager's very results, or their last bits differ.

    The oracle judges any other. What fails there is only reported as a case to try.
    """

    case: GeneratedCase
    fn: Callable[..., Any]  # the one that `backend` has compiled
    backend: Backend
    fails: Callable[[GeneratedCase], bool]
    announce: Callable[[Progress], None]

    def make(self) -> Tally:
        extras, tally, judged = extra_calls(self.case), Tally(), 0
        if not extras:
            return tally
        first = self.case.calls[0]  # a module gets its members from it
        many = replace(self.case, calls=(first, *(extra.call for extra in extras)))
        loaded = load("\n".join(["import torch", *source.definitions(many)]), "extra_calls.py")
        eager, initial = loaded.fn, [flat.clone() for flat in _members(loaded.fn)]
        calls = zip(extras, loaded.make_calls()[1:], loaded.make_calls()[1:], strict=True)
        compiled = lambda *arguments: self.backend.without_compiling(arguments)  # noqa: E731
        for at, (extra, ours, theirs) in enumerate(calls):
            if extra.change in tally.failed or judged == _MOST_JUDGED:
                continue
            self.announce(Progress(turn=at))
            try:
                expected = self._results(loaded, _reset(eager, initial), eager, at + 1, ours)
            except Exception:  # the program does not take these
                continue
            try:
                actual = self._results(loaded, _reset(self.fn, initial), compiled, at + 1, theirs)
            except SkipError:
                continue
            except Exception:
                actual = []
            tally.compared += 1
            if len(expected) != len(actual) or not all(map(_are_close, expected, actual)):
                _reset(self.fn, initial)
                calls_to_judge = (*[first] * self.case.is_module, extra.call)
                if self.fails(replace(self.case, calls=calls_to_judge)):
                    tally.failed[extra.change] = at
                else:
                    judged += 1
        return tally

    def _results(
        self, loaded: Loaded, fn: Any, run: Callable[..., Any], call: int, arguments: Arguments
    ) -> list[Tensor]:
        loaded.namespace["fn"] = fn
        if hook := loaded.hook("before_call"):
            hook(call)
        with loaded.context(call):
            outputs = tensors_in(run(*arguments))
        inputs = [x for x in arguments if isinstance(x, Tensor)]
        storages = [*(whole_storage(x) for x in inputs if has_memory(x)), *_members(fn)]
        leaves = [*inputs, *(fn.parameters() if isinstance(fn, torch.nn.Module) else ())]
        gradients = _gradients(loaded, outputs, leaves) if self.case.gradient else ()
        return [*outputs, *storages, *gradients]


def _gradients(loaded: Loaded, outputs: list[Tensor], inputs: list[Tensor]) -> Iterator[Tensor]:
    roots = list(filter(is_differentiable, outputs))
    leaves = [x for x in inputs if x.is_leaf and x.requires_grad]
    if roots and leaves:
        incoming = list(map(loaded.incoming_gradient, roots))
        yield from torch.autograd.grad(roots, leaves, incoming, materialize_grads=True)


def _members(fn: Any) -> list[Tensor]:
    members = (*fn.parameters(), *fn.buffers()) if isinstance(fn, torch.nn.Module) else ()
    return [whole_storage(member) for member in members]


def _reset(fn: Any, contents: Sequence[Tensor]) -> Any:
    for flat, content in zip(_members(fn), contents, strict=True):
        flat.copy_(content)
    return fn


def _are_close(expected: Tensor, actual: Tensor) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    try:
        expected, actual = expected.detach(), actual.detach()
        if torch.equal(expected, actual):
            return True
        if not (expected.is_floating_point() or expected.is_complex()):
            return False
        limits, sizes = torch.finfo(expected.dtype), expected.abs().nan_to_num(0, 0, 0)
        usual = sizes[sizes > 0].median().nan_to_num().item()
        scale = min(sizes.max().item(), _OUTLIER * usual)
        rtol = _EPSILONS.get(limits.bits // 8, 0) * limits.eps
        return torch.allclose(actual, expected, rtol=rtol, atol=rtol * scale, equal_nan=True)
    except RuntimeError:  # an unusual tensor, which the oracle knows how to read
        return False
