"""What a case needs of this release and this backend."""

import re

import torch

from harness.errors import SkipError
from harness.ir.case import Case
from harness.ops.registry import labels
from harness.protocol.verdict import SELF_SKIPPED
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Declaring
from harness.worker.custom_ops.samples import is_allowed
from harness.worker.oracle.calls.loading import Loaded


def require_parts(case: Case) -> None:
    """Before any of it is executed."""
    if foreign := [node for node in case.externals if not is_allowed(node)]:
        raise SkipError(f"no --op-file of this run has {foreign[0].spelling}")
    for name in case.needs:
        if not callable(_lookup(name.removeprefix("torch."))):
            raise SkipError(f"this release lacks {name}")
        torch.compiler.reset()  # eager compiles these too, and has a limit for recompiling


def require_fit(case: Case, loaded: Loaded, backend: Backend) -> None:
    meant_for = loaded.namespace.get("BACKENDS")
    if meant_for and not {str(backend.name), backend.name.path}.intersection(meant_for):
        raise SkipError(f"{SELF_SKIPPED}it is meant for {', '.join(map(str, meant_for))}")
    if isinstance(backend, Declaring) and (breaches := backend.filter.breaches(case)):
        raise SkipError(f"its declaration excludes the {' '.join(breaches[0])}")
    if loaded.feed_back and not backend.contract.aliasing:
        raise SkipError("it cannot take an output back, whose memory it does not keep track of")
    if case.has_device_autocast and backend.placement.inputs in ("moved", "uploaded"):
        raise SkipError("the case turns on autocast, which differs between the CPU and this device")


def ignored_options(loaded: Loaded, backend: Backend) -> list[str]:
    """What the case file asks for, and does not get on this backend."""
    parts = ("backend", "mode", "options") if "COMPILE" in backend.options else ()
    asked = {
        **{f"COMPILE[{name!r}]": name in loaded.options for name in parts},
        "COMPILE": loaded.options,
        "EXPORT": loaded.export_options,
        "BACKWARD": loaded.backward and not backend.contract.gradients,
        "state()": loaded.hook("state") and not backend.contract.side_effects,
    }
    return [name for name, value in asked.items() if value and name not in backend.options]


def missing_ops(case: Case) -> list[str]:
    return list(filter(_is_missing, case.ops))


def _is_missing(label: str) -> bool:
    """Whether this release lacks a spelling of an op."""
    op = labels().get(label.removesuffix("(out=)"))
    names = [name for name in (op.spellings if op else ()) if re.fullmatch(r"[\w.]+", name)]
    paths = [f"Tensor{name}" if name[0] == "." else name.removeprefix("torch.") for name in names]
    return any(_lookup(path) is None for path in paths)


def _lookup(path: str) -> object:
    found: object = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found
