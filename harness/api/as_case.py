"""A caller's function and arguments as a case file, beside their pickles."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from harness.api.capture import dumps
from harness.errors import InputError
from harness.ir.case import FileCase
from harness.worker.oracle.calls.captured import HELD
from harness.worker.oracle.calls.loading import COMPILED_ALREADY, is_compiled

_SOURCE = """\
# {digest}
from pathlib import Path

import torch

from harness.worker.oracle.calls import captured

fn = {wrap}(captured.load(Path(__file__).with_name("fn.pickle")))
make_calls = lambda: captured.load(Path(__file__).with_name("inputs.pickle"))
COMPILE = captured.load(Path(__file__).with_name("options.pickle"))
BACKWARD = {backward}
CONTEXT = {context}
"""


@dataclass(frozen=True, slots=True)
class Given:
    fn: Callable[..., Any]
    calls: Sequence[Sequence[Any]]
    kwargs: Mapping[str, Any] | None
    backward: bool
    compile_options: Mapping[str, Any] | None


def as_case(given: Given, folder: Path) -> FileCase:
    fn, kwargs, backward = given.fn, given.kwargs, given.backward
    name = re.sub(r"\W", "", getattr(fn, "__name__", type(fn).__name__))
    if not callable(fn):
        raise InputError(f"the first argument must be callable, but is a {type(fn).__name__}")
    if is_compiled(fn):
        raise InputError(f"{name}: {COMPILED_ALREADY} `compile_options`")
    for keyword, table in (("kwargs", kwargs), ("compile_options", given.compile_options)):
        if not isinstance(table, Mapping | None):
            raise InputError(f"`{keyword}` must be a dict, but is a {type(table).__name__}")
    if not all(isinstance(args, tuple | list) for args in given.calls):
        raise InputError("`later_calls` must hold a tuple of arguments for each call, as [(x,)]")
    digest = hashlib.sha256()
    parts = {
        "fn": fn,
        "inputs": [(tuple(args), dict(kwargs)) if kwargs else args for args in given.calls],
        "options": dict(given.compile_options or {}),
    }
    for part, value in parts.items():
        try:
            data = dumps(value, fn, HELD)
        except Exception as error:
            advice = "write it as a case file, which each worker builds for itself"
            raise InputError(
                f"{name}: its {part} cannot be sent to a worker ({error}); {advice}"
            ) from None
        digest.update(data)
        (folder / f"{part}.pickle").write_bytes(data)
    context = "torch.enable_grad" if backward or torch.is_grad_enabled() else "torch.no_grad"
    context = (
        "torch.inference_mode" if torch.is_inference_mode_enabled() and not backward else context
    )
    wrap = "captured.with_keywords" if kwargs else ""
    source = _SOURCE.format(
        digest=digest.hexdigest(), wrap=wrap, backward=bool(backward), context=context
    )
    source += f"torch.set_default_dtype({torch.get_default_dtype()})\n"
    return FileCase(name, source, str(folder / f"{name}.py"))
