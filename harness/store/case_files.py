"""Finds and reads case files, without executing them."""

import ast
import contextlib
import io
import json
import re
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.codec import decode
from harness.errors import InputError
from harness.ir.case import Case, FileCase, GeneratedCase
from harness.store.migrations import CASE_VERSION, require_readable

_MOST_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class StoredCase:
    """A `.json` case file."""

    version: int
    case: GeneratedCase


def corpus_folder() -> Path:
    """The shipped cases: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "cases" if (package / "cases").is_dir() else package.parent / "cases"


def read_cases(paths: Iterable[str | Path]) -> list[Case]:
    cases: dict[str, Case] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = sorted(_cases_below(path, {path.resolve()})) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: this folder holds no case files (*.py, *.json)")
        for case in map(read_any_case, found):
            cases.setdefault(case.id, case)
    return list(cases.values())


def _cases_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    for path in paths:
        if not path.is_dir():
            if may_be_case(path):
                yield (path)
        elif path.resolve() not in seen:
            seen.add(path.resolve())
            yield from _cases_below(path, seen)


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def may_be_case(path: Path) -> bool:
    """Of a file in a folder. Tests are not cases, nor is JSON that holds other data."""
    is_test = path.name.startswith("test_") or path.name == "conftest.py"
    if is_hidden(path.name) or is_test or is_repro(path):
        return False
    if path.suffix.lower() == ".json" and path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as file:
            start = file.read(_MOST_BYTES).replace(b"\0", b"")  # so that UTF-16 gets its message
            return all(re.search(key + rb"\s*:\s*{", start) for key in (b'"case"', b'"program"'))
    return path.suffix.lower() == ".py"


def is_repro(path: Path) -> bool:
    """A run folder's scripts look like cases, but fail as they load."""
    return path.parent.name == "repros" and (path.parents[1] / "records.jsonl").exists()


def read_any_case(path: Path) -> Case:
    """A `.json` file is data. Anything else is Python."""
    if path.suffix.lower() != ".json":
        return read_case(path)
    try:
        data = json.loads(read_text(path))
        if isinstance(data, dict) and "version" in data:
            require_readable(data["version"], CASE_VERSION)
        return decode(StoredCase, data).case
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def read_case(path: Path) -> FileCase:
    data = _read_bytes(path)
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        source = io.TextIOWrapper(io.BytesIO(data), encoding).read()  # normalises line ends
        ast.parse(source, str(path))
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8 text") from None
    except SyntaxError as error:
        place = f"{path}:{error.lineno}" if error.lineno else path
        raise InputError(f"{place}: does not load: SyntaxError: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}: does not load: {error}") from None
    return FileCase(path.stem, source, str(path.absolute()))


def read_text(path: Path, errors: str = "strict") -> str:
    """A file that a person may have saved with a byte-order mark or CRLF."""
    try:
        return io.TextIOWrapper(io.BytesIO(_read_bytes(path)), "utf-8-sig", errors).read()
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8 text") from None


def _read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: the file may be at most {_MOST_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def is_generated(case: Case) -> bool:
    """Whether it is a file that `generate` has written."""
    return case.has_user_code and bool(re.search(r"^GENERATED *= *True\b", case.code, re.MULTILINE))


def top_level_names(case: FileCase) -> set[str]:
    names: set[str] = set()
    for node in ast.parse(case.source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
        else:
            stores = (n for n in ast.walk(node) if isinstance(n, ast.Name))
            names.update(n.id for n in stores if isinstance(n.ctx, ast.Store))
    return names
