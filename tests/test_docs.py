"""The manual's examples, as a reader would copy them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from harness.cli.app import app
from harness.store.known import parse_known
from tests.warm import WARM, run_command, run_pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
COMMANDS = typer.main.get_command(app).commands
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(DOCS.glob("*.md")),
    ROOT / "reports/ledger/README.md",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def save_files(page, folder):
    """The blocks that start with a file's name."""
    for name, text in re.findall(
        r"```\w+\n# (\S+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL
    ):
        (folder / name).write_text(text)


def shell(line, folder, *, fresh=False, **environment):
    program, _, arguments = line.partition(" ")
    if not (fresh or re.search(r"[*$|&;<>]", line)):
        words = shlex.split(arguments, comments=True)
        if program == "python":
            return WARM.run_file(*words, cwd=folder)
        return {"stridediff": run_command, "pytest": run_pytest}[program](
            words, folder, environment
        )
    programs = {"stridediff": "-m harness", "pytest": "-m pytest", "python": ""}
    command = f"{shlex.quote(sys.executable)} {programs[program]} {arguments}"
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_fixture_example_runs(odd_layout):
    namespace = {}
    exec("import torch\n" + blocks("own-code.md", "python")[1], namespace)
    namespace["test_softmax_ignores_layout"](odd_layout)


def test_check_example_gives_a_row_for_each_layout():
    namespace = {}
    exec(blocks("own-code.md", "python")[0], namespace)
    assert list(namespace["table"].status) == ["match"] * 4


def test_case_file_example_runs(cli, table, tmp_path):
    (tmp_path / "case.py").write_text(blocks("own-code.md", "python")[-1])
    cli("run", "case.py", "-b", "dynamo", "--out", "run", expect=0)
    assert [row["status"] for row in table("run/results.csv")] == ["match"]


def test_known_findings_example_loads():
    known = parse_known(blocks("triage.md", "toml")[0], "triage.md")
    assert known.findings[0].signature.id == known.findings[0].id


def test_ci_is_green_once_accepted_and_red_for_a_new_fault(tmp_path):
    save_files("ci.md", tmp_path)
    first, accept, later = "".join(blocks("ci.md", "sh")).splitlines()
    (tmp_path / "cases").mkdir()
    for size in (2, 3):
        source = (
            f"import torch\nfn = lambda x: x * 2\nmake_inputs = lambda: (torch.ones({size}, 3),)"
        )
        (tmp_path / f"cases/height_{size}.py").write_text(source)

    few = "--stridediff-cases=1 -k 'height_ or executes'"

    def status(line, faulty_rows):
        (tmp_path / "my_package.py").write_text(
            "def my_backend(graph, example_inputs):\n"
            f"    return lambda *args: [x + (len(x) in {faulty_rows}) for x in graph(*args)]"
        )
        done = shell(line, tmp_path, PYTEST_ADDOPTS=few)
        return done.returncode, re.findall(r"^FAILED \S+::(\w+)", done.stdout, re.MULTILINE)

    assert status(first, [2]) == (1, ["height_2"])
    assert status(accept, [2]) == (0, [])
    assert status(later, [2, 3]) == (1, ["height_3"])


def test_reproducing_example_ends_in_a_script_that_fails(tmp_path):
    save_files("triage.md", tmp_path)
    reduce, script = (shell(line, tmp_path) for line in blocks("triage.md", "sh")[1].splitlines())
    assert reduce.returncode == 1 and "(reproduces)" in reduce.stdout
    assert script.returncode == 1 and "AssertionError" in script.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_option_that_a_page_shows_exists(page):
    code = re.findall(r"```.*?```|`.*?`", page.read_text(), re.DOTALL)
    for name, rest in re.findall(r"\bstridediff (\w+)([^`\n#]*)", "\n".join(code)):
        offered = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= offered


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
