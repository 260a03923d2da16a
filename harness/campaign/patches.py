"""The functions of torch that a unified diff changes, and the ops that their source mentions."""

import ast
import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.campaign.diffs import Patch
from harness.errors import InputError, UnavailableError
from harness.ops import registry
from harness.ops.op import base_label
from harness.store.case_files import read_text
from harness.store.records import Changes

Definition = ast.FunctionDef | ast.AsyncFunctionDef
# For a changed file, the first entry that its path holds names the backends that execute it.
_BACKENDS = {
    "cudagraph": ("cudagraph-trees",),
    "triton": ("inductor-triton",),
    "codegen/simd": ("inductor-triton",),
    "cpp_wrapper": ("inductor/cpp_wrapper", "aoti"),
    "export/": ("export",),
    "_functorch/": ("aot_eager",),
    "_dynamo/": ("aot_eager",),
    "_meta_registrations": ("fake", "inductor"),
    "_subclasses/": ("fake", "aot_eager"),
    "": ("inductor",),
}
_NOT_APPLIED = "could not test, since the torch under test does not hold this patch"
_MOST_CALLERS = 6  # a helper with more tells nothing about the ops


def backends_for(patch: Patch) -> tuple[str, ...]:
    found = (next(v for part, v in _BACKENDS.items() if part in file) for file in patch.files)
    return tuple(dict.fromkeys(name for names in found for name in names))


def changes_in(
    patch: Patch, torch_folder: str, *, has_imports: bool = False
) -> tuple[Changes, dict[str, list[str]]]:
    """With the labels of the ops that may lead to each function, the likeliest first.

    Unless a module from `--import` may hold the patch, torch's own files must.
    """
    hints: dict[str, list[str]] = {}
    untraced = [f"{name} is not torch's Python source" for name in patch.others]
    untraced += [f"{name} is deleted" for name in patch.deleted]
    lacking = [f"it has {name}" for name in patch.deleted if Path(torch_folder, name).exists()]
    unpatched = []
    for name in patch.files:
        path = Path(torch_folder, name)
        if not path.is_file():
            raise UnavailableError(f"{patch.path}: {_NOT_APPLIED}: it has no {name}")
        source = read_text(path)
        try:
            definitions = list(_definitions(ast.parse(source, str(path))))
        except SyntaxError as error:
            raise InputError(f"{path}:{error.lineno}: SyntaxError: {error.msg}") from None
        lines = source.split("\n")
        for number, is_applied in patch.changed_lines(name, lines):
            lacking += [] if is_applied else [f"line {number} of {name} is as it was before"]
            if around := [pair for pair in definitions if _holds(pair[1], number)]:
                key, own = f"{name}:{around[-1][0]}", _conditions(around[0][1], number)
                others = hints[key] if key in hints else _hints(around, definitions)
                hints[key] = list(dict.fromkeys((*_labels(own), *others)))
                unpatched += [] if is_applied else [key]
            elif lines[number - 1].strip()[:1] not in ("", "#"):
                untraced.append(f"line {number} of {name} is outside any function")
    if lacking and not has_imports:
        advice = "apply it, or name a module that does with --import"
        raise UnavailableError(f"{patch.path}: {_NOT_APPLIED}: {lacking[0]}; {advice}")
    return Changes(*(tuple(dict.fromkeys(x)) for x in (hints, untraced, unpatched))), hints


def _definitions(tree: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Each function by its qualified name, and an outer one before those in it."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, Definition):
            yield prefix + node.name, node
            yield from _definitions(node, f"{prefix}{node.name}.<locals>.")
        elif isinstance(node, ast.ClassDef):
            yield from _definitions(node, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _definitions(node, prefix)


def _holds(function: Definition, line: int) -> bool:
    first = min(node.lineno for node in (function, *function.decorator_list))
    return first <= line <= (function.end_lineno or first)


def _conditions(function: Definition, line: int) -> list[str]:
    """The names that the conditions around a line compare with, as in `if kind == "prod"`."""
    branches = (node for node in ast.walk(function) if isinstance(node, ast.If))
    tests = (b.test for b in branches if b.lineno <= line <= (b.body[-1].end_lineno or 0))
    text = " ".join(map(ast.unparse, tests))
    return [quoted or aten for quoted, aten in re.findall(r"'(\w+)'|\baten\.(\w+)", text)]


def _hints(
    around: Sequence[tuple[str, Definition]], definitions: Sequence[tuple[str, Definition]]
) -> list[str]:
    """From the function's name and decorators, and failing those from its body and its callers."""
    functions = [function for _, function in reversed(around)]
    for _ in range(3):
        names = [function.name for function in functions]
        names += [n for f in functions for d in f.decorator_list for n in _aten_names(d)]
        if labels := _labels(names) or _labels([n for f in functions for n in _aten_names(f)]):
            return labels
        called = {function.name for function in functions}
        callers = [f for _, f in definitions if f.name not in called and _mentions(f, called)]
        functions = callers if len(callers) <= _MOST_CALLERS else []
    parts = (part for name, _ in around for part in re.findall("[A-Z]?[a-z0-9]{3,}", name))
    words = [part.lower() for part in parts]
    alike = difflib.get_close_matches(around[-1][1].name, sorted(registry.short_labels()), 3, 0.75)
    own = _plain(around[-1][1].name)  # `truncdiv` may be `div`
    inside = [n for n in _by_plain_name() if len(n) > 2 and (own.startswith(n) or own.endswith(n))]
    return _labels([*alike, *inside, *words])


def _mentions(function: Definition, names: set[str]) -> bool:
    return any(getattr(n, "id", getattr(n, "attr", "")) in names for n in ast.walk(function))


def _aten_names(tree: ast.AST) -> list[str]:
    return re.findall(r"\b(?:aten|prims)\.(\w+)", ast.unparse(tree))


def _labels(names: Sequence[str]) -> list[str]:
    """The ops of those names, and then the ones that dispatch to them."""
    wanted = {*map(_plain, names)}
    own = [label for name in names for label in _by_plain_name().get(_plain(name), ())]
    above = [k for k, below in registry.dispatched().items() if wanted & {*map(_plain, below)}]
    return list(
        dict.fromkeys((*own, *sorted(above, key=lambda k: len(registry.dispatched()[k]))[:8]))
    )


def _plain(name: str) -> str:
    return re.sub(r"_backward$|_", "", base_label(name.rpartition(".")[2]))


@functools.cache
def _by_plain_name() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for label in registry.labels():
        found.setdefault(_plain(label), []).append(label)
    return found
