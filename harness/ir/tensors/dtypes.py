"""What the torch-free side needs to know about element types."""

ITEMSIZE = {
    "bool": 1,
    "uint8": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}

_OTHER_NAMES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "long": "int64",
}
BOOL = frozenset({"bool"})
INTEGER = frozenset({"uint8", "int8", "int16", "int32", "int64"})
HALF = frozenset({"float16", "bfloat16"})
FLOAT = HALF | {"float32", "float64"}
COMPLEX = frozenset({"complex64", "complex128"})
REAL = INTEGER | FLOAT
INEXACT = FLOAT | COMPLEX
NUMERIC = REAL | COMPLEX
ALL = NUMERIC | BOOL

COMPONENT = {"complex64": "float32", "complex128": "float64"}


def canonical(dtype: str) -> str:
    """Also for `Float32`, `torch.float32` and `float`."""
    name = dtype.strip().lower().removeprefix("torch.")
    return _OTHER_NAMES.get(name, name)


def family(dtype: str) -> str:
    """The name of the group of types that behave like `dtype`."""
    groups = {"bool": BOOL, "integer": INTEGER, "half": HALF, "complex": COMPLEX}
    return next((name for name, members in groups.items() if dtype in members), "float")
