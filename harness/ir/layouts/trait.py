"""An entry of the layout registry."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from harness.ir.tensors.layout import Layout, Placed


@dataclass(frozen=True, slots=True)
class LayoutTrait:
    name: str
    phrase: str
    is_in: Callable[[Placed], bool]  # asked only of a tensor that has elements
    # The same tensor without it. None: that takes an edit of the whole case, in ir/properties.
    without: Callable[[Layout], Layout] | None = None
    # Given a drawn layout and its storage's size, it sometimes returns them with this trait. It
    # must keep the shape, and make no two elements share an address.
    draw: Callable[[random.Random, Layout, int], tuple[Layout, int]] | None = None
    of_strides: bool = False  # it makes a tensor non-contiguous
    implies: str = ""  # another trait that such a tensor always has
    is_by_product: bool = False  # other edits bring it about, so the reducer takes it away last
