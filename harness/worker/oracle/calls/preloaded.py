"""Loads a user's modules and op files into this process, and tells how a script does the same."""

import ast
import gc
import importlib
import importlib.machinery
import importlib.util
import keyword
import re
import sys
import sysconfig
import tokenize
import types
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.errors import InputError
from harness.worker.oracle.calls.loading import describe_error, failure

# A case or a script has variables with these names.
_TAKEN = r".|[svkx]\d\w*|fn|run|state|args|calls|result|expected|actual|twin|module|device|index"
INSTALLED = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))


@dataclass(frozen=True, slots=True)
class OpFile:
    path: str
    module: types.ModuleType
    origins: dict[str, str]  # for each operator that one of its imports defines, that module


OP_FILES: dict[str, OpFile] = {}  # by the name of the module
IMPORTED: list[str] = []
IMPORTED_FILES: set[str] = set()  # of the functions that those have defined, also by `exec`


def preload(imports: tuple[str, ...], op_files: tuple[str, ...]) -> None:
    before = _files_of_functions() if imports else set()
    for name in imports:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise InputError(f"--import {name}: {describe_error(error)}") from None
        IMPORTED.append(name)
    if imports:
        IMPORTED_FILES.update(_files_of_functions() - before, ["<string>"])
    for path in op_files:
        sys.path.append(str(Path(path).parent))
        try:
            origins = _origins(path)
            module = _load(Path(path))
        except (Exception, SystemExit) as error:
            raise failure(path, "does not load:", error) from None
        OP_FILES[module.__name__] = OpFile(path, module, origins)


def _files_of_functions() -> set[str]:
    return {f.__code__.co_filename for f in gc.get_objects() if type(f) is types.FunctionType}


def _origins(path: str) -> dict[str, str]:
    """It makes the file's imports one by one. A script then needs one of them, and not the file."""
    with tokenize.open(path) as file:
        statements = ast.parse(file.read(), path).body
    origins: dict[str, str] = {}
    known = set(torch._C._dispatch_get_all_op_names())
    for statement in statements:
        match statement:
            case ast.Import(aliases):
                modules = [alias.name for alias in aliases]
            case ast.ImportFrom(str(module), level=0):
                modules = [module]
            case ast.Expr(ast.Constant()):
                continue
            case _:  # later imports may depend on it
                break
        for module in modules:
            importlib.import_module(module)
            new = set(torch._C._dispatch_get_all_op_names()) - known
            origins |= dict.fromkeys((name.partition(".")[0] for name in new), module)
            known |= new
    return origins


def _load(path: Path) -> types.ModuleType:
    name = path.stem
    if not _is_importable(path):
        name = "op_file_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        name += "_" * sum(other.startswith(name) for other in OP_FILES)
    if name in sys.modules:  # another op file, or --import, has imported it
        return sys.modules[name]
    return load_source(name, str(path))


def _is_importable(path: Path) -> bool:
    name = path.stem
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
        return False
    if re.fullmatch(_TAKEN, name):
        return False
    if name in sys.modules:  # perhaps another op file of that name
        return getattr(sys.modules[name], "__file__", None) == str(path)
    found = importlib.util.find_spec(name)
    return bool(found and found.origin and Path(found.origin) == path)


def load_source(name: str, path: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    importlib.machinery.SourceFileLoader(name, path).exec_module(module)
    return module


def folder_of(module: str) -> str:
    """What a script must put on its path to import `module`. Nothing if that is installed."""
    top = sys.modules[module.partition(".")[0]]
    place = next(iter(getattr(top, "__path__", ())), None) or getattr(top, "__file__", None)
    return "" if not place or place.startswith(INSTALLED) else str(Path(place).parent)


def renamed_path(module: str) -> str:
    """The op file behind `module`, if no import statement would find it."""
    found = OP_FILES.get(module)
    return found.path if found and Path(found.path).stem != module else ""
