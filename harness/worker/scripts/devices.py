"""How a script gets its tensors onto a device. It makes them on the CPU first, as a worker does."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.ir.source import Literals
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Shape
from harness.ir.tensors.source import storage_source, view_source
from harness.worker.oracle.calls.frames import Frame, odd_members
from harness.worker.oracle.tensors import with_flags_of
from harness.worker.scripts.checks import whole_storage
from harness.worker.scripts.literals import literal
from harness.worker.scripts.quoting import Preamble


def moved(tree: Any, device: str) -> Any:
    """With the same layouts and sharing, which `Tensor.to` would lose."""
    storages: dict[object, Tensor] = {}

    @functools.cache
    def move(x: Tensor) -> Tensor:
        flat = storages.setdefault(x.untyped_storage(), whole_storage(x.detach()).to(device))
        y = with_flags_of(x, flat.view(x.dtype).as_strided(x.shape, x.stride(), x.storage_offset()))
        vars(y).update(vars(x))
        return y.requires_grad_(x.requires_grad)

    return pytree.tree_map_only(Tensor, move, tree)


def literals_on(device: str) -> Literals:
    """For calls whose every storage is one literal or one formula. `device` is an expression."""

    def on_device(call: Call, number: int, shape: Shape) -> str:
        storage, text = call.storages[number], literal(call, number, shape)
        text = text or (storage_source(storage) if shape == (storage.size,) else "")
        return text and f"{text}.to({device})"

    return on_device


def waiting_line(device: str) -> str:
    return f"torch.ones(1).to({device}).cpu()  # a device reports its errors late"


def module_lines(module: Any, name: str, device: str, preamble: Preamble) -> list[str]:
    """Moves `module`, which the script calls `name`. `Module.to` alone makes its members dense."""
    if not isinstance(module, torch.nn.Module):
        return []
    members, views = odd_members(module), []
    uploads: dict[int, str] = {}
    for (path, member), placed in zip(
        members.items(), Frame.of((*members.values(),)).placed, strict=True
    ):
        kind = "parameter" if isinstance(member, torch.nn.Parameter) else "buffer"
        flat = f"{preamble.name(whole_storage)}({name}.get_{kind}({path!r}).detach())"
        uploads.setdefault(placed.storage, f"m{placed.storage} = {flat}.to({device})")
        view = view_source(f"m{placed.storage}", placed.storage_size, placed.layout, exact=False)
        if kind == "parameter":
            view = f"torch.nn.Parameter({view}, {member.requires_grad})"
        owner, _, last = path.rpartition(".")
        owner = f"{name}.get_submodule({owner!r})" if owner else name
        views.append(f"{owner}.register_{kind}({last!r}, {view})")
    return [*uploads.values(), f"{name}.to({device})", *views]
