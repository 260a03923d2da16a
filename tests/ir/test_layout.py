import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.ir.layout import Layout
from harness.ir.traits import Placed, traits_of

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
    assert layout.addresses() == set(addresses)
    assert layout.extent == max(addresses, default=-1) + 1


@given(layouts)
def test_overlap_is_found_exactly(layout):
    addresses = every_address(layout)
    assert (layout.is_expanded or layout.overlaps_itself) == (len(set(addresses)) < len(addresses))


def test_traits_name_what_is_odd():
    def traits(*layout):
        return traits_of([[Placed("float32", Layout(*layout))]])

    assert traits((2, 3), (3, 1)) == ("contiguous",)
    assert traits((2, 3), (1, 2)) == ("permuted",)
    assert traits((2, 3, 4, 5), (60, 1, 15, 3)) == ("channels-last",)
    assert traits((2, 3), (7, 2), 1) == ("stepped", "padded", "offset", "unaligned")
    assert traits((1, 3), (100, 1)) == ("unit-stride",)
