"""What can stand around a block of steps. The printer, the reducer and dedup learn of it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Parts:
    """A construct's node, with each of its parts printed."""

    name: str  # for a function of its own
    args: Sequence[str]
    blocks: Sequence[Sequence[str]]
    operands: Sequence[str]  # the variables from outside that its blocks use
    results: Sequence[str]

    def function(self, number: int, suffix: str = "") -> list[str]:
        body = [*self.blocks[number], f"return {', '.join(self.results) or '()'}"]
        return [f"def {self.name}{suffix}({', '.join(self.operands)}):", *indented(body)]

    def assigned(self, expression: str) -> str:
        return f"{', '.join(self.results)} = {expression}" if self.results else expression


@dataclass(frozen=True, slots=True)
class Construct:
    phrase: str
    lines: Callable[[Parts], list[str]]
    args: int = 0
    blocks: int = 1
    imports: tuple[str, ...] = ()


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def tuple_source(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _checkpoint(p: Parts) -> list[str]:
    arguments = ", ".join([p.name, *p.operands, "use_reentrant=False"])
    return [*p.function(0), p.assigned(f"torch.utils.checkpoint.checkpoint({arguments})")]


def _cond(p: Parts) -> list[str]:
    choice = f"torch.cond({p.args[0]}, {p.name}_true, {p.name}_false, {tuple_source(p.operands)})"
    return [*p.function(0, "_true"), *p.function(1, "_false"), p.assigned(choice)]


CONSTRUCTS = {
    "loop": Construct(
        "a loop", lambda p: [f"for _ in range({p.args[0]}):", *indented(p.blocks[0])], args=1
    ),
    "no-grad-block": Construct(
        "a no_grad block", lambda p: ["with torch.no_grad():", *indented(p.blocks[0])]
    ),
    "checkpoint": Construct("a checkpoint", _checkpoint, imports=("torch.utils.checkpoint",)),
    "cond": Construct("torch.cond", _cond, args=1, blocks=2),
}
