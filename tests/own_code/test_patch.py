"""`--changed` and `--import`."""

import difflib
import subprocess

import pytest

from harness.campaign.diffs import read_patch
from harness.campaign.patches import changes_in
from harness.errors import InputError, UnavailableError
from harness.protocol.requests import Compare
from tests.examples import case_of
from tests.test_docs import blocks, save_files, shell

OLD = """\
LIMIT = 1

def helper(x):
    return x + 1

@register_lowering(aten.slice_scatter)
def lower(x):
    def inner_fn(index):
        return index - 1
    return helper(inner_fn)

class Overrides:
    def floor_div(a, b):
        return a // b

def combine(kind, a, b):
    if kind == "sum":
        return a + b
    if kind == "prod":
        return a * b
"""
NEW = OLD.replace("= 1", "= 2").replace("+ 1", "+ 2").replace("- 1", "- 2").replace("//", "/")
NEW = NEW.replace("a * b", "a - b")


def patch_for(folder, installed, text=None):
    (folder / "_inductor").mkdir()
    (folder / "_inductor/lowering.py").write_text(installed)
    names = (f"{side}/torch/_inductor/lowering.py" for side in "ab")
    diff = "".join(difflib.unified_diff(OLD.splitlines(True), NEW.splitlines(True), *names))
    (folder / "my.diff").write_text(text or diff, "utf-8-sig", newline="\r\n")
    return read_patch(str(folder / "my.diff"))


@pytest.mark.unit
@pytest.mark.parametrize(
    "installed", [OLD, NEW, "import os\n" * 40 + NEW], ids=["old", "new", "moved"]
)
def test_functions_are_found_with_the_ops_that_lead_to_them(tmp_path, installed):
    changes, hints = changes_in(patch_for(tmp_path, installed), str(tmp_path), has_imports=True)
    assert changes.unpatched == (changes.functions if installed == OLD else ())
    assert {name.partition(":")[2]: ops[0] for name, ops in hints.items()} == {
        "helper": "slice_scatter",
        "combine": "prod",
        "lower.<locals>.inner_fn": "slice_scatter",
        "Overrides.floor_div": "floor_divide",
    }
    assert ["outside any function" in text for text in changes.untraced] == [True]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hello", "no unified diff"),
        ("--- a/x.cpp\n+++ b/x.cpp\n@@ -1 +1 @@\n-a\n+b\n", "only changes x.cpp"),
        (None, "does not fit the torch under test"),
    ],
)
def test_diff_that_cannot_be_used_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"my.diff: .*{cause}"):
        changes_in(patch_for(tmp_path, "x = 1", text), str(tmp_path))


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
    return subprocess.check_output(command, cwd=folder)


@pytest.mark.unit
@pytest.mark.parametrize(
    "command", ["diff --color=always HEAD~2", "diff HEAD~2", "format-patch --stdout HEAD~2"]
)
def test_diff_as_git_writes_it_is_read(tmp_path, command):
    """Two commits change one line. They also delete a file, and change one that is in Latin-1."""
    (package := tmp_path / "torch").mkdir()
    git(tmp_path, "init", "-q")
    for number in (1, 2, 3):
        (package / "_refs.py").write_text(OLD.replace("x + 1", f"x + {number}"))
        (package / "a.cpp").write_bytes(b"// caf\xe9\nint x = %d;\n" % number)
        if number < 3:
            (package / "_gone.py").write_text("x = 1\n")
        else:
            (package / "_gone.py").unlink()
        git(tmp_path, "add", "torch")
        git(tmp_path, "commit", "-qm", f"Add {number}")
    (tmp_path / "my.diff").write_bytes(git(tmp_path, *command.split()))
    patch = read_patch(str(tmp_path / "my.diff"))
    assert changes_in(patch, str(package))[0].functions == ("_refs.py:helper",)
    (package / "_refs.py").write_text(OLD)
    with pytest.raises(UnavailableError, match=r"line 4 of _refs\.py is as it was before"):
        changes_in(patch, str(package))


@pytest.mark.unit
@pytest.mark.parametrize("is_applied", [False, True])
def test_hunk_is_found_where_it_says_although_another_function_looks_alike(tmp_path, is_applied):
    body = "    a = 1\n    b = 2\n    c = 3\n{}    d = 4\n    e = 5\n    return a\n"
    fixed = body.format("    a += 1\n")
    old, new = (f"def f():\n{fixed}def g():\n{text}" for text in (body.format(""), fixed))
    names = (f"{side}/torch/_inductor/lowering.py" for side in "ab")
    diff = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names))
    patch = patch_for(tmp_path, new if is_applied else old, diff)
    changes, _ = changes_in(patch, str(tmp_path), has_imports=True)
    assert (changes.functions, not changes.unpatched) == (("_inductor/lowering.py:g",), is_applied)


def test_generated_code_of_the_same_name_is_not_the_changed_function(pool):
    watched = ("nn/modules/rnn.py:GRUCell.forward",)
    row = pool.ask(Compare(case_of("v0 = a.sin()", a=(4,)), "aot_eager", watched=watched))
    assert (row.status, row.reached) == ("match", ())


def test_each_case_of_a_batch_reports_what_it_reached_itself(pool):
    watched = ("_inductor/lowering.py:rev.<locals>.loader", "_inductor/lowering.py:repeat")
    cases = [case_of(f"v0 = a.{call}", a=(4,)) for call in ("flip(0)", "repeat(2)", "sin()")]
    jobs = [Compare(case, "inductor", watched=watched, batched=True) for case in cases]
    rows = sorted(pool.verdicts(jobs), key=lambda row: [c.id for c in cases].index(row.case_id))
    assert [(row.batched, row.reached) for row in rows] == [
        (True, watched[:1]),
        (True, watched[1:]),
        (True, ()),
    ]


def test_recipe_reduces_the_patch_to_its_op_with_a_script_that_imports_it(tmp_path, table):
    save_files("own-patch.md", tmp_path)
    done = shell(blocks("own-patch.md", "sh")[0].strip(), tmp_path)
    assert done.returncode == 1, done.stderr
    (finding,) = (row for row in table("run/findings.csv") if row["state"] == "new")
    assert (finding["ops"], finding["repro_state"]) == ("fmin", "reproduces")
    (function,) = table("run/changed.csv")
    assert function["function"].endswith(":fmin") and int(function["cases"]) > 4
    assert shell(f"python run/{finding['repro']}", tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-b decompositions", "does not hold this patch: line"),
        ("-b decompositions --import json", "decomposition.py:fmin lacks the patch"),
        ("-b fake --import my_patch", "no case reached"),
    ],
)
def test_patch_that_is_absent_or_not_reached_does_not_pass(cli, tmp_path, options, cause):
    save_files("own-patch.md", tmp_path)
    done = cli(
        "run", "--changed", "my.diff", *options.split(), "--cases", 3, "--no-triage", expect=3
    )
    assert cause in done.stdout + done.stderr


def test_module_that_cannot_be_imported_is_bad_usage(cli):
    done = cli("run", "--import", "no_such_patch", "-b", "fake", "--cases", 1, expect=2)
    assert "--import no_such_patch: ModuleNotFoundError" in done.stderr
