import pytest
import torch

from harness.oracle.raise_site import site_of

pytestmark = pytest.mark.unit


def lookup(table):
    return table["absent"]


def test_statement_of_a_backend_is_a_site():
    with pytest.raises(KeyError) as caught:
        lookup({})
    assert site_of(caught.value, "case.py") == 'test_raise_site.lookup: return table["absent"]'


def test_op_that_fails_in_a_graph_has_none():
    graph = torch.fx.symbolic_trace(lambda x: x.view(5))
    with pytest.raises(RuntimeError) as caught:
        graph(torch.ones(4))
    assert site_of(caught.value, "case.py") == ""
