"""Writes an op file from the custom ops that some code calls."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.errors import InputError
from harness.worker.custom_ops.checks import is_custom
from harness.worker.oracle.tensors import has_memory, tensors_in

_FOR_EACH_OP = 3  # samples, which differ in more than their sizes
_HEAD = '''\
"""Samples that stridediff has recorded. Their tensors are in the file of this name with `.pt`."""

from pathlib import Path

import torch
{imports}
T = torch.load(Path(__file__).with_suffix(".pt"), weights_only=True)["tensors"]
SAMPLES = [
'''
_TENSORS_VERSION = 1


@contextlib.contextmanager
def record(path: str | os.PathLike[str], *, imports: Sequence[str] = ()) -> Iterator[None]:
    """Write samples of the custom ops that the block calls to the op file `path`.

    `imports` names the modules that define those ops, where they cannot be told from the ops.
    """
    recorder = Recorder(Path(path))
    try:
        with recorder:
            yield
    finally:
        recorder.write([imports] if isinstance(imports, str) else imports)
    if not recorder.samples:
        raise InputError(f"{path}: nothing is recorded, since the block called no custom op")


class Recorder(TorchDispatchMode):
    """Of the calls that succeed, it keeps the smallest of each kind that is not empty."""

    def __init__(self, path: Path) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._path = path
        self.samples: dict[Any, dict[str, tuple[float, Any, Any]]] = {}
        if path.suffix != ".py" or not path.parent.is_dir():
            raise InputError(f"{path}: expected the name of a .py file in a folder that exists")
        is_ours = path.is_file() and path.read_bytes().startswith(_HEAD[:40].encode())
        for taken in (path, path.with_suffix(".pt")):
            if taken.exists() and not is_ours:
                raise InputError(f"{taken}: it exists, and is no recording; choose another name")

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((args, kwargs)) if is_custom(op) else []
        if not tensors or not all(
            map(_can_be_written, torch.utils._pytree.tree_leaves((args, kwargs)))
        ):
            return op(*args, **kwargs)
        kept = self.samples.get(op, {})
        kind = repr([(x.dim(), x.is_floating_point()) for x in tensors])
        size = sum(x.numel() or math.inf for x in tensors)
        is_wanted = size < kept[kind][0] if kind in kept else len(kept) < _FOR_EACH_OP
        copies = torch.utils._pytree.tree_map_only(
            Tensor, _copy, (args, kwargs) if is_wanted else ()
        )
        result = op(*args, **kwargs)
        if copies:
            self.samples[op] = kept | {kind: (size, *copies)}
        return result

    def write(self, imports: Sequence[str] = ()) -> None:
        if not self.samples:
            return
        tensors: list[Tensor] = []

        def source(value: Any) -> str:
            if isinstance(value, Tensor):
                tensors.append(value)
                return f"T[{len(tensors) - 1}]"
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(source, value))}]"
            if isinstance(value, float) and not math.isfinite(value):
                return f'float("{value}")'
            if isinstance(value, torch.device):
                return 'torch.device("cpu")'
            return "None" if isinstance(value, torch.Generator) else repr(value)

        lines = []
        for op in sorted(self.samples, key=str):
            for _, args, kwargs in self.samples[op].values():
                keywords = ", ".join(f"{key!r}: {source(value)}" for key, value in kwargs.items())
                lines.append(f"    (torch.ops.{op}, {source(args)}, {{{keywords}}}),\n")
        modules = dict.fromkeys((*imports, *filter(None, map(_module_of, self.samples))))
        head = _HEAD.format(imports="".join(f"import {name}\n" for name in modules))
        try:
            with self._path.with_suffix(".pt").open("wb") as file:
                torch.save({"version": _TENSORS_VERSION, "tensors": tensors}, file)
            self._path.write_text("".join((head, *lines, "]\n")), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}") from None


def _can_be_written(value: Any) -> bool:
    if type(value) in (Tensor, torch.nn.Parameter):
        return has_memory(value)
    of_torch = (torch.dtype, torch.layout, torch.memory_format, torch.device, torch.Generator)
    return value is None or isinstance(value, (int, float, complex, str, *of_torch))


def _copy(x: Tensor) -> Tensor:
    """Without `requires_grad`, so that an op which has no formula is not asked for one."""
    return x.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)


def _module_of(op: Any) -> str:
    """The one with its Python kernel or its fake kernel, or else the one named as its namespace."""
    defined = torch._library.custom_ops.OPDEFS.get(op.name())
    fake = torch._library.simple_registry.singleton.find(op.name()).fake_impl.kernel
    files = {
        getattr(module, "__dict__", {}).get("__file__"): name
        for name, module in sys.modules.copy().items()
    }
    names = (
        defined and defined._init_fn.__module__,
        op.namespace,
        fake and files.get(fake.source.rpartition(":")[0]),
    )
    return next((n for n in names if n in sys.modules and not n.startswith("__")), "")
