"""Nodes to and from JSON values. They hold no null, so TOML can hold them too."""

import math
from typing import Any

from harness.codec import decode, encode
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.limits import MOST_NESTING, at_most
from harness.ir.programs.external import External
from harness.ir.programs.node import (
    OPAQUE,
    Argument,
    Items,
    Node,
    Slice,
    Symbol,
    Torch,
    Var,
    call,
    external_call,
    typed,
)
from harness.ir.programs.parser import parse_step
from harness.ir.programs.printer import lines_of

_WORDS = {"None": None, "Ellipsis": ..., "inf": math.inf, "-inf": -math.inf, "nan": math.nan}
_FIELDS = {"call", "args", "kwargs", "results", "blocks", "external"}


def node_to_data(node: Node) -> Any:
    if node.spelling == OPAQUE:
        return lines_of([node])[0]
    fields = {
        "results": list(node.results),
        "call": node.spelling,
        "args": [_to_data(argument) for argument in node.args],
        "kwargs": {key: _to_data(value) for key, value in node.kwargs},
        "blocks": [[node_to_data(inner) for inner in block] for block in node.blocks],
        "external": encode(node.external),
    }
    return {name: value for name, value in fields.items() if value}


def _to_data(term: Argument) -> Any:
    match term:
        case Node():
            return node_to_data(term)
        case Var(name):
            return name
        case Torch(name):
            return {"torch": name}
        case Symbol(of, dim):
            return {"size_of": of, "dim": dim}
        case Items(items, is_list):
            parts = [_to_data(item) for item in items]
            return {"list": parts} if is_list else parts
        case Slice(start, stop, step):
            return {"slice": [_to_data(part) for part in (start, stop, step)]}
    if isinstance(term.value, str):
        return {"text": term.value}
    return {"const": repr(term.value)} if repr(term.value) in _WORDS else term.value


def node_from_data(data: Any, depth: int = 0) -> Node:
    """Raises ValueError. A string is a step in Python."""
    if isinstance(data, str):
        return parse_step(data)
    shapes: dict[str, Any] = {"args": [], "kwargs": {}, "results": [], "blocks": []}
    match (shapes | data) if isinstance(data, dict) and data.keys() <= _FIELDS else None:
        case {
            "call": str(spelling),
            "args": list(args),
            "kwargs": dict(kwargs),
            "results": list(results),
            "blocks": list(blocks),
        } if _all(results, str) and _all(blocks, list):
            values = [_from_data(argument, depth + 1) for argument in args]
            if blocks or spelling in CONSTRUCTS:
                return _construct(spelling, values, blocks, depth).into(*results)
            named = {key: _from_data(value, depth + 1) for key, value in kwargs.items()}
            if "external" in data:
                external = decode(External, data["external"])
                return external_call(spelling, external, *values, **named).into(*results)
            return call(spelling, *values, **named).into(*results)
    raise ValueError(
        f"expected a node, such as {{'call': '.neg', 'args': ['a']}}, found {data!r:.60}"
    )


def _all(items: list[Any], kind: type) -> bool:
    return all(isinstance(item, kind) for item in items)


def _construct(name: str, values: list[Any], blocks: list[Any], depth: int) -> Node:
    if name not in CONSTRUCTS:
        raise ValueError(f"{name!r:.60} takes no blocks (choose from {', '.join(CONSTRUCTS)})")
    inner = tuple(tuple(node_from_data(data, depth + 1) for data in block) for block in blocks)
    return Node(name, tuple(map(typed, values)), blocks=inner)


def _from_data(data: Any, depth: int) -> Any:
    at_most(depth, MOST_NESTING, "the nesting of a step")
    match data:
        case str(name):
            return Var(name)
        case int() | float():
            return data
        case list(items):
            return tuple(_from_data(item, depth + 1) for item in items)
        case {"list": list(items)}:
            return [_from_data(item, depth + 1) for item in items]
        case {"slice": [_, _, _] as parts}:
            return slice(*(_from_data(part, depth + 1) for part in parts))
        case {"size_of": str(name), "dim": int(dim)}:
            return Symbol(name, int(dim))
        case {"torch": str(name)}:
            return Torch(name)
        case {"text": str(text)}:
            return text
        case {"const": str(word)} if word in _WORDS:
            return _WORDS[word]
        case {"call": _}:
            return node_from_data(data, depth)
    raise ValueError(f"expected an argument, found {data!r:.60}")
