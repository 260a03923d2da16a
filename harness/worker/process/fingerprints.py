"""Tells apart installations of torch that have one version number, as a patched one has."""

import contextlib
import functools
import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch

_ROOT = Path(torch.__file__).parent
_CACHE = "TORCHINDUCTOR_CACHE_DIR"
_COMPILER = """_decomp _dynamo _export _functorch _higher_order_ops _inductor _library
    _meta_registrations.py _prims _prims_common _refs _subclasses export fx utils/_sympy"""


@functools.cache
def compiler_fingerprint() -> str:
    """Of the compiler's Python source, and of the headers that its kernels include."""
    return _digest(*_COMPILER.split(), also=_headers())


@functools.cache
def key_kernel_cache() -> str:
    """Inductor keys a kernel by its source and flags alone, so other headers need another folder."""
    compiler = ""
    with contextlib.suppress(OSError):
        command = [os.environ.get("CXX", "g++"), "--version"]
        compiler = subprocess.run(command, capture_output=True, check=False).stdout.hex()
    if root := os.environ.get(_CACHE):
        key = _digest(also=_headers() + compiler)
        os.environ[_CACHE] = os.path.join(root.removesuffix(key), key)  # a parent may have set it
    return os.environ.get(_CACHE, "")


@functools.cache
def _headers() -> str:
    return _digest("include", "_inductor/codegen/cpp_prefix.h")  # where it was until torch 2.7


def _digest(*parts: str, also: str = "") -> str:
    digest = hashlib.sha256(also.encode())
    for path in (path for part in parts for path in _files(str(_ROOT / part))):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()[:12]


def _files(top: str) -> Iterator[str]:
    if os.path.isfile(top):
        yield (top)
    for folder, folders, names in os.walk(top, followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        yield from (os.path.join(folder, name) for name in sorted(names))
