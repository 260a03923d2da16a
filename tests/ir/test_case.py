import json

import pytest

from harness.codec import decode, encode
from harness.errors import InputError
from harness.ir.case import FileCase, GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout
from harness.protocol.names import parse_backends
from tests.examples import drawn

pytestmark = pytest.mark.unit


def test_case_survives_json_with_its_id():
    for index in range(200):
        case = drawn(index)
        again = decode(GeneratedCase, json.loads(json.dumps(encode(case))))
        assert (again, again.id) == (case, case.id)


def test_file_id_depends_on_source_alone():
    assert (
        FileCase("a", "x = 1", "/a.py").id == FileCase("b", "x = 1").id != FileCase("a", "x = 2").id
    )


def test_layout_outside_its_storage_is_refused():
    with pytest.raises(ValueError, match="outside its storage of 5"):
        Call((Storage("float32", 5),), (View(0, Layout((2, 3), (3, 1))),))


@pytest.mark.parametrize(
    "line",
    [
        "import os",
        "v = open('f')",
        "v = [a for a in a]",
        "v = a.__class__",
        "v = torch.load(a)",
        "v = torch.os.system('true')",
        "v = a.numpy().tofile('f')",
        "v = torch.ops.load_library('f')",
        "torch.add = a",
        "v = torch",
    ],
)
def test_a_step_can_run_nothing_but_tensor_ops(line):
    with pytest.raises(ValueError, match="step"):
        Program.parse(("a",), (line,), ())


def test_unknown_backend_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'cudagraph-trees'"):
        parse_backends("inductor,cudagraph_trees")
