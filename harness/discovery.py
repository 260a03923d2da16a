"""Finds the modules of a registry, so that a new entry is one new file."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any


def declared_in(package: str, name: str, first: Sequence[str]) -> Iterator[Any]:
    """The variable `name` of each module that has one. Seeds depend on the order, which `first` begins."""
    found = (info.name for info in pkgutil.iter_modules(importlib.import_module(package).__path__))
    for module in dict.fromkeys((*first, *sorted(found))):
        if module != "registry":
            names = vars(importlib.import_module(f"{package}.{module}"))
            if name in names:
                yield names[name]
