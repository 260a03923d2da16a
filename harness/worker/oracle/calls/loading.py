"""Executes a case's source, and checks what it defines."""

import contextlib
import inspect
import itertools
import linecache
import random
import re
import sys
import traceback
import types
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.errors import InputError, SkipError
from harness.ir.limits import MOST_THREADS
from harness.protocol.names import reject_misspelling
from harness.protocol.verdict import SELF_SKIPPED
from harness.worker.oracle.tensors import sees_accelerator

Arguments = tuple[Any, ...]
COMPILED_ALREADY = (
    "the function is compiled already, so the compiler would be compared with itself; "
    "give the plain one, and the arguments for torch.compile in"
)
_serial = itertools.count()
_OPTIONS = {
    "COMPILE": ("torch.compile", torch.compile.__kwdefaults__),
    "EXPORT": ("torch.export.export", inspect.signature(torch.export.export).parameters),
}


@dataclass(frozen=True, slots=True)
class Loaded:
    """One fresh execution of a case file."""

    filename: str
    namespace: dict[str, Any]

    @property
    def fn(self) -> Callable[..., Any]:
        return self.namespace["fn"]  # type: ignore[no-any-return]

    @property
    def reference(self) -> Callable[..., Any] | None:
        return self.namespace.get("reference")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.namespace.get("COMPILE", {}))

    @property
    def export_options(self) -> dict[str, Any]:
        return dict(self.namespace.get("EXPORT", {}))

    def hook(self, name: str) -> Callable[..., Any] | None:
        """`state` or `before_call`. A file may well use such a name for something else."""
        found = self.namespace.get(name)
        return found if inspect.isroutine(found) else None

    @property
    def backward(self) -> bool:
        return bool(self.namespace.get("BACKWARD"))

    @property
    def feed_back(self) -> dict[int, int]:
        """For an argument's position, that of the previous call's output that takes its place."""
        return dict(self.namespace.get("FEED_BACK", {}))

    @property
    def has_context_for_each_call(self) -> bool:
        context = self.namespace.get("CONTEXT")
        index = inspect.isfunction(context) and inspect.signature(context).parameters.get("index")
        return bool(index and index.default is index.empty)

    @contextlib.contextmanager
    def threads(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if count := self.namespace.get("INTRA_OP_THREADS"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(count)
            yield

    @contextlib.contextmanager
    def context(self, call: int, *, plain_tensors: bool = False) -> Iterator[None]:
        """The file's `CONTEXT`. With `plain_tensors`, no_grad stands in for inference mode."""
        with contextlib.ExitStack() as stack:
            context = self.namespace.get("CONTEXT", contextlib.nullcontext)
            stack.enter_context(context(*([call] if self.has_context_for_each_call else [])))
            if plain_tensors and torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
                stack.enter_context(torch.no_grad())
            yield

    def lay_out_gradient(self, gradient: torch.Tensor) -> torch.Tensor:
        change = self.namespace.get("lay_out_gradient")
        return change(gradient) if change else gradient

    def make_calls(self) -> list[Arguments]:
        """Fresh arguments for every call, with the same values each time."""
        maker = "make_calls" if "make_calls" in self.namespace else "make_inputs"
        reseed(1)
        try:
            made = self.namespace[maker]()
            calls = list(made) if maker == "make_calls" else [made]
        except Exception as error:
            raise failure(self.filename, f"{maker}() raised", error) from None
        if not calls:
            raise InputError(f"{self.filename}: make_calls() returned no calls")
        for arguments in calls:
            if not isinstance(arguments, tuple | list):
                raise InputError(
                    f"{self.filename}: {maker}() must give the arguments as a tuple, "
                    f"such as (x,), but gave a {type(arguments).__name__}"
                )
        return [tuple(arguments) for arguments in calls]


def load(source: str, filename: str) -> Loaded:
    # Dynamo and pdb read source through linecache, and must see the text that really runs.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = types.ModuleType(f"stridediff_case_{next(_serial)}")
    module.__file__ = filename
    sys.modules[module.__name__] = module
    reseed(0)
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    except unittest.SkipTest as reason:
        raise SkipError(f"{SELF_SKIPPED}{reason}") from None
    except (Exception, SystemExit) as error:
        raise failure(filename, "does not load:", error) from None
    _check(vars(module), filename)
    return Loaded(filename, vars(module))


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # Seeding the devices that are not there takes as long as a small case does.
    (torch if sees_accelerator() else torch.default_generator).manual_seed(seed)


def _check(namespace: dict[str, Any], filename: str) -> None:
    if "fn" not in namespace:
        raise InputError(f"{filename}: a case file must define `fn`")
    makers = [name for name in ("make_inputs", "make_calls") if name in namespace]
    if not makers:
        raise InputError(f"{filename}: a case file must define `make_inputs` or `make_calls`")
    for name in ("fn", "reference", "CONTEXT", "lay_out_gradient", *makers):
        if name in namespace and not callable(namespace[name]):
            raise InputError(f"{filename}: `{name}` must be callable")
    if not isinstance(namespace.get("BACKENDS", ()), list | tuple):
        raise InputError(f"{filename}: `BACKENDS` must be a list of names")
    try:
        for name in namespace.get("BACKENDS", ()):
            reject_misspelling(str(name))
    except InputError as error:
        raise InputError(f"{filename}: `BACKENDS`: {error}") from None
    if is_compiled(namespace.get("reference", namespace["fn"])):
        raise InputError(f"{filename}: {COMPILED_ALREADY} `COMPILE`")
    threads, pairs = namespace.get("INTRA_OP_THREADS", 1), namespace.get("FEED_BACK", {})
    if type(threads) is not int or not 1 <= threads <= MOST_THREADS:
        raise InputError(
            f"{filename}: `INTRA_OP_THREADS` must be a number from 1 to {MOST_THREADS}"
        )
    if not isinstance(pairs, dict) or {*map(type, (*pairs, *pairs.values()))} - {int}:
        raise InputError(f"{filename}: `FEED_BACK` must map arguments' positions to outputs'")
    for name, (function, allowed) in _OPTIONS.items():
        options = namespace.get(name, {})
        if not isinstance(options, dict):
            raise InputError(f"{filename}: `{name}` must be a dict of arguments for {function}")
        if unknown := [option for option in options if option not in (allowed or {})]:
            raise InputError(f"{filename}: `{name}`: {function} has no argument {unknown[0]!r}")


def is_compiled(fn: object) -> bool:
    """Whether it came from `torch.compile`, or is a module whose `compile` has been called."""
    entry = getattr(fn, "_compiled_call_impl", None) or getattr(fn, "forward", fn)
    marks = getattr(entry, "__dict__", {})
    return "_torchdynamo_orig_callable" in marks and "get_compiler_config" in marks


def failure(filename: str, what: str, error: BaseException) -> InputError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == filename]
    place = f"{filename}:{lines[-1]}" if lines else filename
    return InputError(f"{place}: {what} {describe_error(error)}")


def innermost(error: BaseException) -> BaseException:
    """Seen through the wrappers that compilers put around it."""
    while isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        error = inner
    return error


def describe_error(error: BaseException) -> str:
    """An exception in one line."""
    error = innermost(error)
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()  # without its colours
    first = next((line.strip() for line in lines if line.strip()), "")
    # The rest of such a message is boilerplate.
    if cause := re.search(
        r"""with fake tensors: (?s:.*): got (\w+)\((['"]?)(.*?)(\\n|\2\)$|$)""", str(error), re.M
    ):
        first = f"on fake tensors, {cause[1]}: {cause[3]}"
    elif cause := re.search(r"^C\+\+ compile error.*?: error: ([^\n]*)", str(error), re.DOTALL):
        first = f"C++ compile error: {cause[1]}"
    elif first == "C++ compile error":
        first += ": " + (" ".join(getattr(error, "output", "").split()) or "it printed nothing")
    return f"{type(error).__name__}: {first:.300}".rstrip(": ")
