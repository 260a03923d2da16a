"""How a function is put through a backend, as data that a worker calls and a script prints."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Imported:
    """Someone else's `module:name`."""

    path: str

    def resolve(self) -> Any:
        return pkgutil.resolve_name(self.path)


@dataclass(frozen=True, slots=True)
class Route:
    """`function(fn, **options)`, or with no function `fn` itself.

    A script quotes the source of a function or class of ours, and of whatever of ours that uses.
    So those may use no global but imports and each other.
    """

    function: Imported | Callable[..., Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    source: str = "COMPILE"  # the dict in the case file that holds any option that is no literal

    def __call__(self, *fn: Callable[..., Any]) -> Any:
        if self.function is None:
            return fn[0]
        options = {name: _resolved(value) for name, value in self.options.items()}
        return _resolved(self.function)(*fn, **options)


def _resolved(value: Any) -> Any:
    return value.resolve() if isinstance(value, Imported) else value
