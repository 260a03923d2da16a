"""The functions of torch that a unified diff changes, and the ops that their source mentions."""

import ast
import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
_MOST_CALLERS = 6  # a helper with more tells nothing about the ops


@dataclass(frozen=True, slots=True)
class Patch:
    path: str
    files: dict[str, Any]  # the hunks of each Python file, by its path below torch
    others: tuple[str, ...]

    @property
    def backends(self) -> tuple[str, ...]:
        found = (next(v for part, v in _BACKENDS.items() if part in file) for file in self.files)
        return tuple(dict.fromkeys(name for names in found for name in names))


def read_patch(path: str) -> Patch:
    try:
        import unidiff
    except ImportError:
        raise UnavailableError("--changed needs unidiff: pip install unidiff") from None
    try:
        changed = unidiff.PatchSet(read_text(Path(path)))
    except unidiff.UnidiffParseError as error:
        raise InputError(f"{path}: it is no unified diff: {str(error).strip():.100}") from None
    files: dict[str, list[Any]] = {}
    others = []
    for file in changed:
        name = file.target_file.partition("\t")[0].strip()
        if found := re.fullmatch(r"(?:.*/)?torch/(.+\.py)|(?:[ab]/)?(_\w+/.+\.py|_\w+\.py)", name):
            files.setdefault(found[1] or found[2], []).extend(file)
        else:
            others.append(file.path)
    if not files:
        cause = f"it changes only {others[0]}" if others else "it is empty, or no unified diff"
        raise InputError(f"{path}: it touches none of torch's Python source: {cause}")
    return Patch(path, files, tuple(others))


def changes_in(patch: Patch, torch_folder: str) -> tuple[Changes, dict[str, list[str]]]:
    """With the labels of the ops that may lead to each function, the likeliest first."""
    hints: dict[str, list[str]] = {}
    untraced = [f"{name} is not torch's Python source" for name in patch.others]
    for name, hunks in patch.files.items():
        path = Path(torch_folder, name)
        if not path.is_file():
            raise InputError(f"{patch.path}: the torch under test has no {name}")
        source = read_text(path)
        try:
            definitions = list(_definitions(ast.parse(source, str(path))))
        except SyntaxError as error:
            raise InputError(f"{path}:{error.lineno}: SyntaxError: {error.msg}") from None
        lines = [line.strip() for line in source.split("\n")]
        for hunk in hunks:
            if (numbers := _changed_lines(hunk, lines)) is None:
                place = f"the hunk at line {hunk.target_start} of {name}"
                raise InputError(f"{patch.path}: {place} does not fit the torch under test")
            for number in numbers:
                around = [pair for pair in definitions if _holds(pair[1], number)]
                if around:
                    key, own = f"{name}:{around[-1][0]}", _conditions(around[0][1], number)
                    found = (
                        *_labels(own),
                        *(hints[key] if key in hints else _hints(around, definitions)),
                    )
                    hints[key] = list(dict.fromkeys(found))
                elif lines[number - 1] and not lines[number - 1].startswith("#"):
                    untraced.append(f"line {number} of {name} is outside any function")
    return Changes(tuple(hints), tuple(dict.fromkeys(untraced))), hints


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


def _changed_lines(hunk: Any, lines: Sequence[str]) -> list[int] | None:
    """By its text, since the installed file may have the patch or not, and be of another commit."""
    rows = [row for row in hunk if row.is_context or row.is_added or row.is_removed]
    edited = [at for at, row in enumerate(rows) if not row.is_context]
    for context in range(len(rows), -1, -1):  # with less and less of it, as `patch` does
        near = rows[max(edited[0] - context, 0) : edited[-1] + context + 1] if edited else []
        places = []
        for absent in "-+":
            text = [row.value.strip() for row in near if row.line_type != absent]
            starts = (at for at, line in enumerate(lines) if any(text) and line == text[0])
            places += [(at, absent) for at in starts if lines[at : at + len(text)] == text]
        if places:
            start, absent = min(places, key=lambda place: abs(place[0] - hunk.target_start))
            return _numbered(near, start, absent)
    return None


def _numbered(rows: Sequence[Any], number: int, absent: str) -> list[int]:
    """The edited lines that the file has, or if it has none, the lines before the others."""
    present: list[int] = []
    beside: list[int] = []
    for row in rows:
        number += row.line_type != absent
        if not row.is_context:
            (beside if row.line_type == absent else present).append(max(number, 1))
    return present or beside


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
