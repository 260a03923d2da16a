import pytest
import torch
from torch._inductor.decomposition import add
from torch._subclasses import FakeTensorMode

from harness.protocol.error_text import are_alike
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.raise_site import site_of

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


def test_error_on_fake_tensors_keeps_its_own_site_and_words_under_dynamo():
    op = torch.library.custom_op(
        "sites::op", torch.clone, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    op.register_fake(lambda x: lookup({}))
    x = torch.ones(2, 2, requires_grad=True) * 2
    with pytest.raises(RuntimeError, match="fake tensors") as caught:
        torch.compile(lambda x: op(x), backend="eager", fullgraph=True)(x)
    assert site_of(caught.value, "case.py") == 'test_raise_site.lookup: return table["absent"]'
    assert are_alike(describe_error(caught.value), "KeyError: absent")
    assert not are_alike(describe_error(caught.value), "ValueError: absent")


def test_statement_of_inductors_decomposition_is_the_site_of_an_op_that_it_calls():
    with FakeTensorMode(), pytest.raises(RuntimeError) as caught:
        add(torch.ones(2, dtype=torch.complex64), torch.ones(3, dtype=torch.complex64))
    assert site_of(caught.value, "case.py").startswith("decomposition.add: ")
