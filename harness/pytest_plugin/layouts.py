"""The layouts of the `odd_layout` fixture. It uses only a tensor's methods, and imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.ir.tensors.layout import Layout, Shape, channels_last
from harness.ir.tensors.style import Style

_SLACK = 3


def _natural(shape: Shape) -> tuple[int, ...]:
    return tuple(range(len(shape)))


# None of them overlaps itself, so each can hold any values, and be written to.
LAYOUTS: dict[str, Callable[[Shape], Layout]] = {
    "contiguous": Layout.dense,
    "permuted": lambda shape: Layout.dense(shape, _natural(shape)[::-1]),
    "channels-last": lambda shape: Layout.dense(
        shape, channels_last(len(shape)) if len(shape) > 1 else None
    ),
    "stepped": lambda shape: Style(_natural(shape), step=2).layout(shape, 0),
    "padded": lambda shape: Style(_natural(shape), gaps=(3,)).layout(shape, 0),
    "offset": lambda shape: Style(_natural(shape)).layout(shape, 16),
    "unaligned": lambda shape: Style(_natural(shape)).layout(shape, 1),
    "combined": lambda shape: Style(
        _natural(shape)[::-1], 2, (1,), unit_strides=tuple((dim, 7) for dim in _natural(shape))
    ).layout(shape, 5),
}


@dataclass(frozen=True, slots=True)
class OddLayout:
    name: str

    def __call__(self, tensor: Any) -> Any:
        """A new leaf with the values, type and device of `tensor`, in a storage full of canaries."""
        layout = LAYOUTS[self.name](tuple(tensor.shape))
        size = (
            layout.numel
            if self.name == "contiguous"
            else max(layout.extent, layout.offset) + _SLACK
        )
        view = (
            tensor.detach()
            .new_full((size,), 101)
            .as_strided(layout.shape, layout.stride, layout.offset)
        )
        return view.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)
