"""What a generated case stores: a program, and the calls that are made of it."""

import functools
import itertools
from dataclasses import dataclass
from typing import Literal

from harness.codec import digest, encode
from harness.ir.limits import MOST_ELEMENTS_IN_ALL, MOST_PARTS, MOST_THREADS, at_most
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call

Gradient = Literal["", "dense", "permuted", "stepped", "expanded"]
Context = Literal["", "no_grad", "inference_mode"]


@dataclass(frozen=True)
class CaseData:
    program: Program
    calls: tuple[Call, ...]
    gradient: Gradient = ""  # the layout of the incoming gradients; "" runs no backward pass
    dynamic: bool = False
    context: Context = ""
    recompile: bool = False  # it is compiled again after a dynamo reset
    # An input, and the output of the call before that takes its place from the second call on.
    feed_back: tuple[str, ...] = ()
    threads: int = 1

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
    def arguments(self) -> tuple[str, ...]:
        """The names of what a call passes: tensors, and then numbers."""
        program, first = self.program, self.calls[0]
        roles = (*(view.role for view in first.views), *(number.role for number in first.numbers))
        named = zip((*program.inputs, *program.numbers), roles, strict=True)
        return tuple(name for name, role in named if role == "argument")

    @property
    def is_module(self) -> bool:
        return len(self.arguments) < len(self.program.inputs) + len(self.program.numbers)
