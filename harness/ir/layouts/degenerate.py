"""Elements that share an address, and dims that hold one element or do not exist."""

from harness.ir.layouts.trait import LayoutTrait
from harness.ir.tensors.layout import Layout
from harness.ir.tensors.style import without

TRAITS = (
    LayoutTrait(
        "expanded",
        "an input with a stride of 0",
        lambda tensor: tensor.layout.is_expanded,
        without("expanded"),
        of_strides=True,
    ),
    LayoutTrait(
        "overlapping",
        "an input that overlaps itself",
        lambda tensor: tensor.layout.overlaps_itself,
        without("overlapping"),
        of_strides=True,
    ),
    LayoutTrait(
        "unit-stride",
        "an odd stride on a dim of size 1",
        lambda tensor: bool(tensor.layout.odd_unit_strides),
        without("unit-stride"),
    ),
    LayoutTrait(
        "0-dim",
        "a 0-dim input",
        lambda tensor: not tensor.layout.shape,
        lambda layout: layout if layout.shape else Layout((1,), (1,), layout.offset),
    ),
)
