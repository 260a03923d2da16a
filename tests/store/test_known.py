import re

import pytest
import tomlkit

from harness.errors import InputError
from harness.protocol.messages import Availability
from harness.protocol.verdict import Severity
from harness.store.accept import accept
from harness.store.finding import Finding
from harness.store.folder import new_run
from harness.store.known import SHIPPED, applies, load_known
from harness.store.options import Options
from harness.store.records import Record
from tests.examples import file_of

ENTRY = """\
version = 1  # a comment

[[finding]]
id = "abc"
torch = ">=2.9,<2.16"
key = { version = 1, stage = "inductor", kind = "values", traits = ["offset"] }
cure = "without trait offset"
case.program = { inputs = ["a"], lines = ["v0 = a + 1"], outputs = ["v0"] }
case.calls = [{ storages = [{ dtype = "float32", size = 3 }], views = [{ storage = 0, layout = { shape = [2], stride = [1], offset = 1 } }] }]
"""


def test_file_as_windows_saves_it_loads(tmp_path):
    path = tmp_path / "known é.toml"
    path.write_bytes(b"\xef\xbb\xbf" + ENTRY.replace("\n", "\r\n").encode())
    [entry] = load_known(path).findings
    assert [applies(entry, v) for v in ("2.8.0", "2.13.0+cpu", "2.16.0.dev20261101")] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('"abc"', "abc", 4, "not valid TOML"),
        ('"abc"', '"../abc"', 4, "only letters"),
        ("version = 1 ", "version = 9 ", 1, "newer stridediff"),
        (">=2.9,<2.16", "2.9 or so", 5, "not a range"),
        ('"values"', '"value"', 6, "'value' is not one of"),
        ('"inductor"', '"Inductor"', 3, "Did you mean 'inductor'"),
        ("without trait offset", "pray", 7, "the ablation 'pray'"),
        ("without trait offset", "without op Add", 7, "the op 'Add', but its case's ops are: add"),
        ('traits = ["offset"]', 'ops = ["add "]', 6, "the op 'add '"),
        ("cure =", "curse =", 7, "unknown field 'curse'"),
        ('id = "abc"', "", 3, "'id' is missing"),
        ("a + 1", "torch.load(a)", 8, "load"),
        ("size = 3", "size = 2", 9, "outside its storage"),
    ],
)
def test_malformed_entry_gets_file_line_and_cause(tmp_path, old, new, line, cause):
    path = tmp_path / "known.toml"
    path.write_text(ENTRY.replace(old, new))
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}:{line}: .*{re.escape(cause)}"):
        load_known(path)


def test_accept_hands_only_what_it_edits_to_the_slow_parser(tmp_path, monkeypatch):
    sizes, parse = [], tomlkit.parse
    monkeypatch.setattr(tomlkit, "parse", lambda text: sizes.append(len(text)) or parse(text))
    head, _, entry = ENTRY.replace(",<2.16", "").partition("\n")
    text = head + "".join(entry.replace('"abc"', f'"bug{n}"  # mine') for n in range(30))
    (path := tmp_path / "known.toml").write_text(text)
    run = new_run(Options())
    run.apply(Record(backend=Availability("inductor", environment={"torch": "2.13.0"})))
    run.apply(Record(finding=Finding("bug7", "fixed", "inductor", Severity.WRONG, "values", "")))
    assert accept(run, path).closed == 1
    old = '"bug7"  # mine\ntorch = ">=2.9'
    assert path.read_text() == text.replace(old, f"{old},<2.13")
    assert max(sizes) < 2 * len(entry)


def test_shipped_entries_load_and_say_why():
    known = load_known(SHIPPED)
    assert known.cases
    assert all(entry.note and entry.torch for entry in (*known.cases, *known.findings))


@pytest.mark.slow
def test_accepted_findings_stay_green_until_fixed_and_hide_no_new_fault(cli, table, tmp_path):
    def run(fault, out, seed=0, **expectation):
        (tmp_path / "mine.py").write_text(f"from tests.planted import {fault} as backend")
        arguments = [
            "--cases",
            60,
            "--seed",
            seed,
            "-b",
            "mine:backend",
            "--known",
            "known.toml",
            "--out",
            out,
        ]
        cli("run", *arguments, **expectation)
        return {
            (row["state"], re.sub(r"\(.*\)", "()", row["explanation"]))
            for row in table(f"{out}/findings.csv")
        }

    known = tmp_path / "known.toml"
    known.write_text("# my notes\nversion = 1\n")
    assert run("wrong_flip", "first", expect=1) == {("new", "`a.flip()`")}
    cli("accept", "first", "--known", known, expect=0)
    text = known.read_text()
    assert text.startswith("# my notes\n")
    cli("accept", "first", "--known", known, expect=0)
    assert known.read_text() == text

    assert run("wrong_flip", "second", seed=1, expect=0) == {("known", "`a.flip()`")}
    offset = ("new", "any op with an input at a storage offset")
    assert offset in run("flip_and_offset", "third", expect=1)
    assert run("honest", "fourth", expect=0) == {("fixed", "`a.flip()`")}


def test_entry_that_is_fixed_on_one_backend_does_not_excuse_another(cli, table, tmp_path):
    """The row that no entry expects has the signature of that entry's finding."""
    (tmp_path / "flips.py").write_text(file_of("return x.flip(0)").source)
    faulty, run = "tests.planted:wrong_flip", ("run", "flips.py", "--no-triage")
    cli(*run, "-b", faulty, "--no-known", "--out", "first", expect=1)
    cli("accept", "first", "--known", "known.toml", expect=0)
    known = tmp_path / "known.toml"
    known.write_text(known.read_text().replace(f'["{faulty}"]', '["dynamo"]'))
    cli(*run, "-b", f"dynamo,{faulty}", "--known", known, "--out", "second", expect=1)
    assert [row["state"] for row in table("second/findings.csv")] == ["new", "fixed"]
