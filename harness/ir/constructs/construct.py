"""An entry of the table of constructs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Parts:
    """A construct's node, with each of its parts printed."""

    name: str  # for a function or an object of its own
    args: Sequence[str]
    blocks: Sequence[Sequence[str]]
    operands: Sequence[str]  # the variables from outside that its blocks use
    written: Sequence[str]  # those of them that its blocks may change
    results: Sequence[str]
    held: Sequence[str] = ()  # the module's parameters and buffers that belong to it
    in_module: bool = False

    @property
    def class_name(self) -> str:
        return self.name.title().replace("_", "")

    def body(self, number: int = 0) -> list[str]:
        return [*self.blocks[number], f"return {', '.join(self.results) or '()'}"]

    def function(self, number: int, suffix: str = "") -> list[str]:
        return function(f"{self.name}{suffix}", self.operands, self.body(number))

    def assigned(self, expression: str) -> str:
        return f"{', '.join(self.results)} = {expression}" if self.results else expression

    def called(self, callee: str) -> str:
        return self.assigned(f"{callee}({', '.join(self.operands)})")


@dataclass(frozen=True, slots=True)
class Construct:
    phrase: str
    lines: Callable[[Parts], list[str]]
    args: int = 0
    blocks: int = 1
    imports: tuple[str, ...] = ()
    definition: Callable[[Parts], list[str]] | None = None  # what it needs outside the function
    state: str = ""  # its side effect, with a slot for its name
    binds: bool = False  # its first argument is a variable, which takes other values in its block
    results: int | None = None  # how many it must have
    holds_members: bool = False
    needs: str = ""  # a function that older releases lack
    needs_pure_block: bool = False  # its steps may write nothing, and must give one new tensor


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def tuple_source(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def function(name: str, parameters: Sequence[str], body: Sequence[str]) -> list[str]:
    return [f"def {name}({', '.join(parameters)}):", *indented(body)]


def region(context: str) -> Callable[[Parts], list[str]]:
    return lambda p: [f"with {context}:", *indented(p.blocks[0])]
