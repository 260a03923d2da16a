"""Whatever a stored file holds, it loads or is refused with a message."""

import copy
import json
import re
import time
from pathlib import Path

import pytest
import tomli
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.codec import encode
from harness.errors import InputError
from harness.store.case_files import StoredCase, read_any_case
from harness.store.known import parse_known
from tests.examples import NESTED

DOCS = Path(__file__).parents[2] / "docs"
CASE = re.search(r"```json\n(.*?)```", (DOCS / "formats.md").read_text(), re.DOTALL)[1]
KNOWN = re.search(r"```toml\n(.*?)```", (DOCS / "triage.md").read_text(), re.DOTALL)[1]
ATOMS = st.sampled_from(
    [-1, 0, 1, 3, 2**40, 1.5, True, "", "a", "float32", "a.nope()", "../x", "\0"]
)
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "size", "shape"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(data):
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from places(data[key])


@st.composite
def damaged(draw, original):
    data = copy.deepcopy(original)
    holder, key = draw(st.sampled_from(list(places(data))))
    if draw(st.booleans()):
        holder[key] = draw(VALUES)
    else:
        del holder[key]
    return data


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("cases") / "case.json"


@settings(max_examples=800)
@given(damaged(json.loads(CASE)) | damaged(encode(StoredCase(2, NESTED))))
def test_damaged_case_is_refused_or_renders_as_python(path, data):
    path.write_text(json.dumps(data))
    try:
        case = read_any_case(path)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        compile(case.code, "case", "exec")


@settings(max_examples=300)
@given(damaged(tomli.loads(KNOWN)))
def test_damaged_known_file_is_refused_with_its_line_or_loads(data):
    try:
        known = parse_known(tomlkit.dumps(data), "known.toml")
    except InputError as error:
        assert re.match(r"known\.toml:\d+: ", str(error))
    else:
        assert len(known.findings) <= 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"size": 9', '"size": 99999999999', "storage's size may be at most"),
        ('[4], "stride": [2]', '[99999, 99999], "stride": [0, 0]', "elements may be at most"),
        ('[4], "stride": [2]', f'{[1] * 99}, "stride": {[1] * 99}', "rank may be at most"),
        ('["v0"]', "[" * 99999, "nested too deeply"),
        ("a.add_(v0)", "torch.save(a, 'x')", "no registered op"),
        ("a.add_(v0)", "a.__class__.__base__", "no registered op"),
        ("a.add_(v0)", "open('x', 'w')", "not defined"),
        ('"version": 2', '"version": 3', "needs a newer stridediff"),
        ('"version": 2', '"version": "2"', "version: expected an integer"),
    ],
    ids=lambda text: text[:20],
)
def test_case_beyond_the_limits_is_refused_at_once(path, old, new, cause):
    path.write_text(CASE.replace(old, new))
    began = time.process_time()
    with pytest.raises(InputError, match=cause):
        read_any_case(path)
    assert time.process_time() - began < 5


@pytest.mark.parametrize("dtype", ["Float32", "torch.float32", "float"])
def test_case_as_people_save_it_is_the_same_case(path, tmp_path, dtype):
    path.write_text(CASE)
    untidy = tmp_path / "mon café.JSON"
    untidy.write_bytes(CASE.replace("float32", dtype).replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_any_case(untidy) == read_any_case(path)


def test_case_from_the_manual_runs(cli, table, tmp_path):
    (tmp_path / "case.json").write_text(CASE)
    cli("run", "case.json", "-b", "contiguous", "--out", "run", expect=0)
    assert [row["status"] for row in table("run/results.csv")] == ["match"]
