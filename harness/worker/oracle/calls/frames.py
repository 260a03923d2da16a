"""The arguments of one call, with the storages under them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.errors import SkipError
from harness.ir.tensors.layout import Layout, Placed
from harness.worker.oracle.calls.loading import Arguments
from harness.worker.oracle.calls.subclasses import attributes_on, is_unusual, tensor_parts
from harness.worker.oracle.tensors import (
    byte_view,
    dtype_name,
    has_memory,
    layout_of,
    on_storage,
    read,
    storage_key,
    strided,
    tensors_in,
    whole_storage,
    with_flags_of,
)

NO_STORAGE = -1


@dataclass(slots=True)
class Frame:
    arguments: Arguments
    storages: list[Tensor]  # flat, each in the type of its first view
    placed: list[Placed]  # one for each tensor argument, as the case laid it out
    # These two are as the case made them, whatever a call does to a list.
    tensors: list[Tensor] = field(init=False)
    paths: list[tuple[int, str]] = field(init=False)  # the argument, and the subscripts into it
    _leaves: list[Any] = field(init=False)

    def __post_init__(self) -> None:
        found = pytree.tree_flatten_with_path(self.arguments)[0]
        self._leaves = [leaf for _, leaf in found]
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, Tensor)]
        paths: list[Any] = [path for path, leaf in found if isinstance(leaf, Tensor)]
        self.paths = [(path[0].idx, pytree.keystr(path[1:])) for path in paths]

    @classmethod
    def of(cls, arguments: Arguments) -> "Frame":
        numbers: dict[int, int] = {}
        storages: list[Tensor] = []
        placed: list[Placed] = []
        for tensor in tensors_in(arguments):
            number, size = NO_STORAGE - len(placed), 0
            if has_memory(tensor):
                number = numbers.setdefault(storage_key(tensor), len(numbers))
                if number == len(storages):
                    storages.append(whole_storage(tensor))
                size = tensor.untyped_storage().nbytes() // tensor.element_size()
            placed.append(Placed(dtype_name(tensor.dtype), layout_of(tensor), number, size))
        return cls(arguments, storages, placed)

    @property
    def holds_invalid_bool(self) -> bool:
        masks = (t for t in self.tensors if t.dtype == torch.bool and has_memory(t))
        return any(bool((mask.view(torch.uint8) > 1).any()) for mask in masks)

    def require_copyable(self) -> None:
        """For a backend that copies the arguments, and so carries over nothing but their values."""
        if [*map(id, pytree.tree_leaves(self.arguments))] != [*map(id, self._leaves)]:
            raise SkipError("a call takes a container that an earlier one has changed")
        if any(attributes_on(tensor) for tensor in self.tensors if not is_unusual(tensor)):
            raise SkipError("an input has attributes, which its copy would lack")

    def with_tensors(self, tensors: Sequence[Tensor], storages: list[Tensor]) -> "Frame":
        """With these in the place of its own. A container is copied only if that changes it."""
        swaps: dict[int, dict[int, Tensor]] = defaultdict(dict)
        for (at, _), old, new in zip(self.paths, self.tensors, tensors, strict=True):
            if new is not old:
                swaps[at][id(old)] = new

        def swapped(at: int, argument: Any) -> Any:
            return pytree.tree_map_only(Tensor, lambda x: swaps[at].get(id(x), x), argument)

        arguments = (swapped(at, x) if at in swaps else x for at, x in enumerate(self.arguments))
        frame = Frame(tuple(arguments), storages, self.placed)
        frame.tensors, frame.paths = list(tensors), self.paths
        return frame

    def without_zero_tensors(self) -> "Frame":
        """Real zeros in their place: under a dispatch mode, eager cannot combine one with a number."""
        tensors = [
            torch.zeros(t.shape, dtype=t.dtype, device=t.device) if t._is_zerotensor() else t
            for t in self.tensors
        ]
        return self.with_tensors(tensors, self.storages)

    def covered(self, number: int) -> Tensor:
        """For each element of a storage, whether an argument's view reaches it."""
        flat = self.storages[number]
        views = [placed for placed in self.placed if placed.storage == number]
        sizes = [getattr(torch, placed.dtype).itemsize for placed in views]
        room = max(p.storage_size * size for p, size in zip(views, sizes, strict=True))
        mask = torch.zeros(room, dtype=torch.bool, device="cpu")
        for placed, size in zip(views, sizes, strict=True):
            byte_view(mask, placed.layout, size).fill_(True)
        count = views[0].storage_size
        return mask[: count * sizes[0]].view(count, flat.element_size()).any(1)

    def contents(self) -> list[Tensor]:
        return [read(flat) for flat in self.storages]

    def fill(self, contents: Sequence[Tensor]) -> None:
        for flat, content in zip(self.storages, contents, strict=True):
            flat.copy_(content)

    def require_plain(self) -> None:
        """Refuse arguments that cannot be rebuilt from a storage and a layout."""
        for tensor, placed in zip(self.tensors, self.placed, strict=True):
            if placed.storage <= NO_STORAGE:
                raise SkipError("an input has no plain storage to rebuild it from")
            if is_unusual(tensor) or " tangent" in tensor_parts(tensor):
                raise SkipError(
                    "an input is of a subclass or has a tangent, which cannot be rebuilt"
                )
            if tensor.grad_fn is not None:
                raise SkipError("an input has an autograd history, which cannot be rebuilt")

    def require_one_type_per_storage(self) -> None:
        if any(
            t.dtype != self.storages[p.storage].dtype
            for t, p in zip(self.tensors, self.placed, strict=True)
        ):
            raise SkipError(
                "inputs view one storage under different dtypes, which cannot be rebuilt"
            )

    def rebuilt(self, storages: list[Tensor], view: Callable[[Tensor, Tensor], Tensor]) -> "Frame":
        """This frame on other storages; `view(flat, original)` makes each argument."""
        self.require_plain()
        made: dict[int, Tensor] = {}  # one object passed twice stays one object
        for tensor, placed in zip(self.tensors, self.placed, strict=True):
            if id(tensor) not in made:
                twin = with_flags_of(tensor, view(storages[placed.storage], tensor))
                vars(twin).update(vars(tensor))  # as `mark_dynamic` leaves
                made[id(tensor)] = twin.requires_grad_() if tensor.requires_grad else twin
        tensors = [made[id(tensor)] for tensor in self.tensors]
        return self.with_tensors(tensors, storages)


def upload(frames: Sequence[Frame], device: Any) -> list[list[Tensor]]:
    """Each frame's storages on `device`. Calls that shared a storage still do."""
    copies: dict[tuple[int, torch.dtype], Tensor] = {}
    for frame in frames:
        for flat in frame.storages:
            if (storage_key(flat), flat.dtype) not in copies:
                copies[storage_key(flat), flat.dtype] = flat.to(device, copy=True)
    return [[copies[storage_key(flat), flat.dtype] for flat in f.storages] for f in frames]


def move(frames: Sequence[Frame], device: str) -> list[Frame]:
    """The same layouts and sharing on a device that has real strides."""
    bases: dict[int, Tensor] = {}

    def view(flat: Tensor, original: Tensor) -> Tensor:
        # AOTAutograd treats inputs differently when they are views of one base, so keep `_base`.
        base = original._base
        base = original if base is None or base.dtype != original.dtype else base
        if id(base) not in bases:
            bases[id(base)] = on_storage(flat.untyped_storage(), base.dtype, layout_of(base))
        return (
            bases[id(base)] if base is original else strided(bases[id(base)], layout_of(original))
        )

    uploaded = upload(frames, device)
    return [frame.rebuilt(flats, view) for frame, flats in zip(frames, uploaded, strict=True)]


def odd_members(module: torch.nn.Module) -> dict[str, Tensor]:
    """The parameters and buffers whose layout or sharing `Module.to` would lose."""
    named = (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers("", True, False),
    )
    members = {name: t for name, t in named if has_memory(t) and t.grad_fn is None}
    homes = Counter(map(storage_key, {id(t): t for t in members.values()}.values()))
    return {
        name: tensor
        for name, tensor in members.items()
        if layout_of(tensor) != Layout.dense(tuple(tensor.shape)) or homes[storage_key(tensor)] > 1
    }


def move_module(
    module: torch.nn.Module, device: Any, place: Callable[[list[Frame]], list[Frame]]
) -> None:
    """Its members go to `device` as arguments do, by `place`."""
    members = odd_members(module)
    kinds = [(id(tensor), isinstance(tensor, torch.nn.Parameter)) for tensor in members.values()]
    [frame] = place([Frame.of(tuple(members.values()))])
    module.to(device)
    made: dict[int, Tensor] = {}  # tied weights stay tied
    for name, (key, is_parameter), moved in zip(members, kinds, frame.tensors, strict=True):
        owner, _, last = name.rpartition(".")
        member = torch.nn.Parameter(moved, moved.requires_grad) if is_parameter else moved
        setattr(module.get_submodule(owner), last, made.setdefault(key, member))
