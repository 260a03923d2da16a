"""Names things in a script, and gathers the imports and definitions that this takes."""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from harness.worker.backends.interface.route import Imported, Route


class Preamble:
    def __init__(self) -> None:
        self._imports = {"import torch": None}
        self._definitions: dict[str, str] = {}

    @property
    def imports(self) -> list[str]:
        """The standard library's first, and `from` imports last."""

        def rank(line: str) -> tuple[bool, bool]:
            return line.split()[1] not in sys.stdlib_module_names, line.startswith("from")

        return sorted(self._imports, key=rank)

    @property
    def definitions(self) -> list[str]:
        return list(self._definitions.values())

    def need(self, *modules: str) -> None:
        self._imports |= dict.fromkeys(f"import {module}" for module in modules)

    def name(self, thing: Any) -> str:
        """Of something imported, or of a function or class of ours, which is then quoted."""
        if isinstance(thing, Imported):
            module, _, name = thing.path.partition(":")
            self.need(module)
            return f"{module}.{name}"
        if thing.__name__ not in self._definitions:
            self._quote(thing)
        return str(thing.__name__)

    def call(self, route: Route, *fn: str) -> str:
        if route.function is None:
            return fn[0]
        options = (
            f"{key}={self._value(value, f'{route.source}[{key!r}]')}"
            for key, value in route.options.items()
        )
        return f"{self.name(route.function)}({', '.join([*fn, *options])})"

    def _value(self, value: Any, in_case_file: str) -> str:
        """What is neither a literal nor something to name came from the case's own options."""
        if isinstance(value, dict):
            items = (f"{k!r}: {self._value(v, f'{in_case_file}[{k!r}]')}" for k, v in value.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(value, Imported) or _is_ours(value):
            return self.name(value)
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            return in_case_file
        return repr(value)

    def _quote(self, thing: Any) -> None:
        tree = _Unannotated().visit(ast.parse(inspect.getsource(thing)))
        self._definitions[thing.__name__] = ast.unparse(tree).replace("\n\n", "\n") + "\n"
        module = sys.modules[thing.__module__]
        names = [n for n in ast.walk(tree) if isinstance(n, ast.Name)]
        own = {n.id for n in names if isinstance(n.ctx, ast.Store)}
        for name in dict.fromkeys(n.id for n in names if n.id not in own):
            if _is_ours(vars(module).get(name)):
                self.name(vars(module)[name])
            elif line := _import_lines(module).get(name):
                self._imports[line] = None


def inlined(function: Callable[[Any], Any], argument: str) -> str:
    """The expression that a function of ours returns, for the variable `argument`."""
    returned = inspect.getsource(function).rpartition("return ")[2].strip()
    [parameter] = inspect.signature(function).parameters
    return re.sub(rf"\b{parameter}\b", argument, returned)


def _is_ours(value: Any) -> bool:
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and value.__module__.startswith("harness.")


@functools.cache
def _import_lines(module: Any) -> dict[str, str]:
    """For each name that `module` imports from others, a statement that imports only that."""
    lines = {}
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            origin = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
            for alias in () if origin.startswith("from harness") else statement.names:
                lines[alias.asname or alias.name] = f"{origin}import {ast.unparse(alias)}"
    return lines


class _Unannotated(ast.NodeTransformer):
    """Without annotations and docstrings, which are written for this package's readers."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.AnnAssign) and node.value:
            return ast.copy_location(ast.Assign([node.target], node.value), node)
        return super().generic_visit(node)
