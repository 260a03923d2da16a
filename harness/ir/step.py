"""One line of a generated program.

A step is stored as the Python text that runs, so that people can read and edit it. Its syntax is a
small subset: one assignment or call, over variables, literals and tensor operations.
"""

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.ir import vocabulary

_NODES = (
    *(ast.Assign, ast.AugAssign, ast.Expr, ast.Call, ast.keyword, ast.Attribute, ast.Name),
    *(ast.Constant, ast.Tuple, ast.List, ast.Subscript, ast.Slice, ast.BinOp, ast.UnaryOp),
    *(ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)
_LONGEST = 600
GLOBALS = frozenset({"torch"})
_OPERATORS = {
    "mult": "mul",
    "matmult": "matmul",
    "usub": "neg",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "bitand": "bitwise_and",
    "bitor": "bitwise_or",
    "bitxor": "bitwise_xor",
    "invert": "bitwise_not",
    "noteq": "ne",
    "lte": "le",
    "gte": "ge",
}


@dataclass(frozen=True, slots=True)
class Step:
    """What a line does, as far as its syntax tells."""

    op: str
    reads: tuple[str, ...]
    results: tuple[str, ...]
    writes: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def parse_step(line: str) -> Step:
    """Describe `line`, or raise ValueError if it is outside the subset."""
    if len(line) > _LONGEST:
        raise ValueError(f"step {line!r:.80} is longer than {_LONGEST} characters")
    try:
        body = ast.parse(line).body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"step {line!r:.80} is not valid Python") from None
    if len(body) != 1 or not line.isprintable():
        raise ValueError(f"step {line!r:.80} must be one statement on one line")
    statement = body[0]
    nodes = list(ast.walk(statement))
    for node in nodes:
        if not isinstance(node, _NODES):
            raise ValueError(f"step {line!r:.80} uses {type(node).__name__}, which steps may not")
    assert isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
    for word in _words(statement):
        if word not in vocabulary.words():
            raise ValueError(f"step {line!r:.80} uses {word:.60}, which is no catalogued tensor op")

    names = sorted((n for n in nodes if isinstance(n, ast.Name)), key=lambda n: n.col_offset)
    rebinds = isinstance(statement, ast.Assign)
    results = [n.id for n in names if rebinds and isinstance(n.ctx, ast.Store)]
    reads = [n.id for n in names if n.id not in GLOBALS and n.id not in results]
    op, written = _operation(statement)
    writes = [n.id for n in ast.walk(written) if isinstance(n, ast.Name)] if written else []
    return Step(
        op,
        tuple(dict.fromkeys(reads)),
        tuple(results),
        tuple(name for name in dict.fromkeys(writes) if name not in GLOBALS),
    )


def _words(node: ast.AST) -> Iterator[str]:
    """The functions, constants and attributes that `node` uses."""
    if isinstance(node, ast.Attribute | ast.Name):
        path = ast.unparse(node)
        if isinstance(node.ctx, ast.Store) and not re.fullmatch(r"(?!torch\b)\w+(\.data)?", path):
            yield f"an assignment to {path}"
        if re.fullmatch(r"torch(\.\w+)*", path):
            yield path
            return
        if isinstance(node, ast.Attribute):
            yield f".{node.attr}"
    for child in ast.iter_child_nodes(node):
        yield from _words(child)


def base_op(op: str) -> str:
    """One name for an op's plain, in-place and out= forms."""
    op = op.removesuffix("(out=)")
    return op if op.endswith("__") else op.removesuffix("_")


def rename(line: str, names: dict[str, str]) -> str:
    """`line` with its variables replaced."""
    variable = r""""[^"]*"|(?<![\w.'])[A-Za-z_]\w*\b(?!=[^=])"""
    return re.sub(variable, lambda found: names.get(found[0], found[0]), line)


def _operation(statement: ast.Assign | ast.AugAssign | ast.Expr) -> tuple[str, ast.AST | None]:
    """The name of the outermost operation, and the expression that it writes to."""
    if isinstance(statement, ast.AugAssign):
        return _name(statement.op) + "_", statement.target
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
        if isinstance(target, ast.Subscript):
            return "setitem", target.value
        if isinstance(target, ast.Attribute):
            return f"set_{target.attr}", target.value
    value = statement.value
    if not isinstance(value, ast.Call) or not isinstance(value.func, ast.Attribute):
        return _name(value), None
    path = ast.unparse(value.func)
    is_function = re.fullmatch(r"torch(\.\w+)+", path) is not None
    op = path.removeprefix("torch.") if is_function else value.func.attr
    for keyword in value.keywords:
        if keyword.arg == "out":
            return f"{op}(out=)", keyword.value
        if keyword.arg == "inplace":
            op += "_"
    if not op.endswith("_") or op.endswith("__"):
        return op, None
    return op, value.args[0] if is_function and value.args else value.func.value


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return "getitem"
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        return _name(node.op)
    if isinstance(node, ast.Compare):
        return _name(node.ops[0])
    name = type(node).__name__.lower()
    return _OPERATORS.get(name, name)
