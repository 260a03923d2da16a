"""Reads a step that is given as Python: in a version-1 file, in an op's sample, or by a person.

Its syntax is a small subset: one assignment or call, over variables, literals and registered ops.
"""

import ast
import functools
import math
import re
from collections.abc import Iterator
from typing import Any

from harness.ir.programs.node import CONSTANTS, OPAQUE, Const, Node, Symbol, Torch, Var, call
from harness.ops import registry
from harness.ops.spellings import GETITEM, SET_DATA, SETITEM

_SYNTAX = (
    *(ast.Assign, ast.AugAssign, ast.Expr, ast.Call, ast.keyword, ast.Attribute, ast.Name),
    *(ast.Constant, ast.Tuple, ast.List, ast.Subscript, ast.Slice, ast.BinOp, ast.UnaryOp),
    *(ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)
_LONGEST = 600
_NUMBERS = {"inf": math.inf, "nan": math.nan}
_SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.LShift: "<<", ast.RShift: ">>", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.USub: "-", ast.Invert: "~",
}  # fmt: skip


@functools.lru_cache(maxsize=4096)
def parse_step(line: str) -> Node:
    """Raises ValueError if `line` is outside the subset. What fits no typed node stays opaque."""
    try:
        statement = _checked(line)
    except ValueError as error:
        raise ValueError(f"step {line!r:.80} {error}") from None
    try:
        return _node(statement)
    except (ValueError, KeyError):
        return _opaque(line, statement)


def _checked(line: str) -> ast.stmt:
    if len(line) > _LONGEST:
        raise ValueError(f"is longer than {_LONGEST} characters")
    try:
        body = ast.parse(line).body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("is not valid Python") from None
    if len(body) != 1 or not line.isprintable():
        raise ValueError("must be one statement on one line")
    for part in ast.walk(body[0]):
        if not isinstance(part, _SYNTAX):
            raise ValueError(f"uses {type(part).__name__}, which steps may not")
    known = registry.spellings()
    for word in _words(body[0]):
        is_constant = word.startswith("torch.") and word[6:] in {*CONSTANTS, *_NUMBERS}
        if not (word in known or "{}" + word in known or is_constant):
            raise ValueError(f"uses {word:.60}, which is no registered op")
    return body[0]


def _words(tree: ast.AST) -> Iterator[str]:
    """The functions, constants and attributes that `tree` uses."""
    if isinstance(tree, ast.Attribute | ast.Name):
        path = ast.unparse(tree)
        if isinstance(tree.ctx, ast.Store) and not re.fullmatch(r"(?!torch\b)\w+(\.data)?", path):
            yield f"an assignment to {path}"
        if _in_torch(tree):
            yield path
            return
        if isinstance(tree, ast.Attribute):
            yield f".{tree.attr}"
    for child in ast.iter_child_nodes(tree):
        yield from _words(child)


def _in_torch(tree: ast.AST) -> bool:
    if isinstance(tree, ast.Attribute):
        return _in_torch(tree.value)
    return isinstance(tree, ast.Name) and tree.id == "torch"


def _node(statement: ast.stmt) -> Node:
    match statement:
        case ast.Expr(value):
            return _call(value)
        case ast.AugAssign(target, sign, value):
            return call(f"{{}} {_SIGNS[type(sign)]}= {{}}", _value(target), _value(value))
        case ast.Assign([ast.Subscript(owner, index)], value):
            return call(SETITEM, _value(owner), _value(index), _value(value))
        case ast.Assign([ast.Attribute(owner)], value):
            return call(SET_DATA, _value(owner), _value(value))
        case ast.Assign([ast.Name(name)], value):
            return _call(value).into(name)
        case ast.Assign([ast.Tuple([_, _, *_] as targets)], value):
            names = [target.id for target in targets if isinstance(target, ast.Name)]
            if len(names) == len(targets):
                return _call(value).into(*names)
    raise ValueError


def _call(tree: ast.expr) -> Node:
    match tree:
        case ast.Call(ast.Attribute(owner, name) as function, args, keywords):
            named = {keyword.arg or "**": _value(keyword.value) for keyword in keywords}
            if _in_torch(function):
                return call(ast.unparse(function), *map(_value, args), **named)
            return call(f".{name}", *map(_value, (owner, *args)), **named)
        case ast.Attribute(owner, name) if not _in_torch(owner):
            return call(f"{{}}.{name}", _value(owner))
        case ast.Subscript(owner, index):
            return call(GETITEM, _value(owner), _value(index))
        case ast.BinOp(left, sign, right):
            return call(f"{{}} {_SIGNS[type(sign)]} {{}}", _value(left), _value(right))
        case ast.Compare(left, [comparison], [right]):
            return call(f"{{}} {_SIGNS[type(comparison)]} {{}}", _value(left), _value(right))
        case ast.UnaryOp(prefix, operand):
            return call(f"{_SIGNS[type(prefix)]}{{}}", _value(operand))
    raise ValueError


def _value(tree: ast.expr | None) -> Any:
    """As `call` takes it."""
    match tree:
        case None:
            return None
        case ast.Name(name):
            return Var(name)
        case ast.Constant(value) if not isinstance(value, bytes | complex):
            return value
        case ast.Attribute(ast.Name("torch"), name):
            return _NUMBERS.get(name) or Torch(name)
        case ast.UnaryOp(ast.USub(), operand):
            value = _value(operand)
            return -value if type(value) in (int, float) else call("-{}", value)
        case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), index):
            if type(dim := _value(index)) is int:
                return Symbol(name, dim)
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.List(items):
            return list(map(_value, items))
        case ast.Slice(start, stop, step):
            return slice(*map(_value, (start, stop, step)))
    return _call(tree)


def _opaque(line: str, statement: ast.stmt) -> Node:
    """The line as it is, with a slot in the place of each variable."""
    names = [n for n in ast.walk(statement) if isinstance(n, ast.Name) and n.id != "torch"]
    names.sort(key=lambda name: name.col_offset)
    binds = isinstance(statement, ast.Assign)
    results = [name for name in names if binds and isinstance(name.ctx, ast.Store)]
    slots = [*results, *(name for name in names if name not in results)]
    data, text, end = line.encode(), "", 0  # the offsets count bytes
    for name in names:
        text += _escaped(data[end : name.col_offset]) + f"{{{slots.index(name)}}}"
        end = name.end_col_offset or 0
    reads = (Var(name.id) for name in slots[len(results) :])
    return Node(OPAQUE, (Const(text + _escaped(data[end:])), *reads)).into(
        *(name.id for name in results)
    )


def _escaped(data: bytes) -> str:
    return data.decode().replace("{", "{{").replace("}", "}}")
