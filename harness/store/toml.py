"""Reads TOML, also in a checkout whose dependencies nobody has installed."""

import importlib
import importlib.util
import re
from typing import Any

from harness.errors import InputError

# tomli first: it reads TOML 1.1, which people's files may use, and it serves Python 3.10.
_READER = "tomli" if importlib.util.find_spec("tomli") else "tomllib"


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return dict(importlib.import_module(_READER).loads(text))
    except (RecursionError, ValueError) as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        number = line[1] if line else text.count("\n") + 1 if place else 1
        raise InputError(f"{name}:{number}: not valid TOML: {cause}") from None
