"""Dataclasses to and from JSON values, checked against their annotations.

A field at its default is left out. So a release can add a field without changing the ids of older
cases, and older files still load. A field that is not compared is not stored. A class with
`to_data` and `from_data` has a form of its own.
"""

import dataclasses
import enum
import functools
import hashlib
import json
import types
import typing
from typing import Any, TypeVar

T = TypeVar("T")
_NAMES = {int: "an integer", str: "a string", bool: "true or false", float: "a number"}


def encode(value: Any, **given: Any) -> Any:
    """`given` takes the place of those fields."""
    if type(value) in _NAMES:
        return value
    if hasattr(value, "to_data"):
        return value.to_data()
    if dataclasses.is_dataclass(value):
        pairs = ((f, given.get(f.name, getattr(value, f.name))) for f in dataclasses.fields(value))
        return {f.name: encode(item) for f, item in pairs if f.compare and item != f.default}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return value


def decode(kind: type[T], data: Any) -> T:
    """Build a `kind` from JSON values, or raise a ValueError that names the field at fault."""
    return typing.cast("T", _decode(kind, data, ""))


def digest(value: Any) -> str:
    """A short id that depends only on the content of `value`."""
    text = json.dumps(encode(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _decode(kind: Any, data: Any, where: str) -> Any:
    if kind is Any or (type(data) is kind and kind in _NAMES):
        return data
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else _decode(_choose(args, data), data, where)
    if origin is tuple:
        _expect(data, list, "a list", where)
        return tuple(_decode(args[0], item, f"{where}[{i}]") for i, item in enumerate(data))
    if origin is dict:
        _expect(data, dict, "a table", where)
        return {key: _decode(args[1], item, f"{where}.{key}") for key, item in data.items()}
    if origin is typing.Literal or issubclass(kind, enum.Enum):
        choices = list(args) or [member.value for member in kind]
        if data not in choices:
            raise _fault(where, f"{data!r} is not one of {', '.join(map(repr, choices))}")
        return data if args else kind(data)
    if hasattr(kind, "from_data"):
        try:
            return kind.from_data(data)
        except ValueError as error:
            raise _fault(where, str(error)) from None
    if dataclasses.is_dataclass(kind):
        return _decode_fields(kind, data, where)
    if kind is float and type(data) is int and abs(data) < 2**1000:
        return float(data)
    raise _mismatch(data, _NAMES[kind], where)


def _choose(options: tuple[Any, ...], data: Any) -> Any:
    """The member of a union that `data` stands for: the first whose required fields it has."""
    for option in options:
        is_record = isinstance(data, dict) and dataclasses.is_dataclass(option)
        if is_record and _required(option) <= data.keys():
            return option
    return options[0]


def _decode_fields(kind: Any, data: Any, where: str) -> Any:
    _expect(data, dict, "a table", where)
    hints = _hints(kind)
    if unknown := sorted(data.keys() - hints.keys()):
        raise _fault(where, f"unknown field {unknown[0]!r} (the fields are {', '.join(hints)})")
    if missing := sorted(_required(kind) - data.keys()):
        raise _fault(where, f"the field {missing[0]!r} is missing")
    fields = {name: _decode(hints[name], item, f"{where}.{name}") for name, item in data.items()}
    try:
        return kind(**fields)
    except ValueError as error:
        raise _fault(where, str(error)) from None


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.compare}


@functools.cache
def _required(kind: Any) -> set[str]:
    return {
        field.name
        for field in dataclasses.fields(kind)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    }


def _expect(data: Any, kind: type, name: str, where: str) -> None:
    if type(data) is not kind:
        raise _mismatch(data, name, where)


def _mismatch(data: Any, name: str, where: str) -> ValueError:
    return _fault(where, f"expected {name}, found {data!r:.60}")


def _fault(where: str, cause: str) -> ValueError:
    return ValueError(f"{where.lstrip('.')}: {cause}" if where else cause)
