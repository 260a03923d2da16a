import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.store import spilling

pytestmark = pytest.mark.unit


@given(
    st.lists(
        st.tuples(st.tuples(st.sampled_from("ab\udce9"), st.text("xy", max_size=3)), st.integers())
    )
)
def test_what_has_spilled_reads_as_a_dict_and_a_sorted_list_do(pairs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spilling, "IN_MEMORY", 4)
        spilled, plain = spilling.SpillingDict(), dict(pairs)
        spilled.update(pairs)
        ordered = spilling.SpillingSorted(pairs, lambda pair: pair[1])
    assert (list(spilled.items()), len(spilled)) == (list(plain.items()), len(plain))
    assert list(spilled.values()) == [spilled[key] for key in plain] == list(plain.values())
    assert ("c", "") not in spilled and spilled.get(("c", "")) is None
    assert list(ordered) == list(ordered) == sorted(pairs, key=lambda pair: pair[1])
