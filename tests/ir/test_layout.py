import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.ir.layouts.registry import layouts_in
from harness.ir.tensors.layout import Layout, Placed

pytestmark = pytest.mark.unit
layouts = st.integers(0, 4).flatmap(
    lambda rank: st.builds(
        Layout,
        st.tuples(*[st.integers(0, 4)] * rank),
        st.tuples(*[st.integers(0, 12)] * rank),
        st.integers(0, 5),
    )
)


def every_address(layout):
    indices = itertools.product(*map(range, layout.shape))
    return [layout.offset + int(np.dot(index, layout.stride)) for index in indices]


def test_empty_view_needs_no_storage():
    assert Layout((3, 0), (100, 1), 7).extent == 0


@given(layouts)
def test_extent_and_addresses_agree_with_enumeration(layout):
    addresses = every_address(layout)
    assert layout.footprint() == sum(1 << address for address in set(addresses))
    assert layout.extent == max(addresses, default=-1) + 1


@given(layouts)
def test_overlap_is_found_exactly(layout):
    addresses = every_address(layout)
    assert (layout.is_expanded or layout.overlaps_itself) == (len(set(addresses)) < len(addresses))


def test_footprint_of_a_large_view_takes_no_enumeration():
    assert Layout((2**14, 2**12), (2**13, 2), 1).footprint().bit_count() == 2**26


def test_what_a_neighbour_takes_up_is_no_slack():
    pair = [Placed("float32", Layout((2,), (1,), offset), 0, 6) for offset in (0, 4)]
    assert "slack" not in layouts_in([pair]) and "slack" in layouts_in([pair[:1]])


def test_traits_name_what_is_odd():
    def traits(*layout):
        return layouts_in([[Placed("float32", Layout(*layout))]])

    assert traits((2, 3), (3, 1)) == ("contiguous",)
    assert traits((2, 3), (1, 2)) == ("permuted",)
    assert traits((2, 3, 4, 5), (60, 1, 15, 3)) == ("channels-last",)
    assert traits((2, 3), (7, 2), 1) == ("stepped", "padded", "offset", "unaligned")
    assert traits((1, 3), (100, 1)) == ("unit-stride",)
