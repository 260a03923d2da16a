import re
from pathlib import Path

from harness.triage.known import parse_known

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_python_examples_run(odd_layout):
    namespace = {}
    examples = blocks("own-code.md", "python")
    exec("import torch\n" + examples[1], namespace)
    namespace["test_softmax_ignores_layout"](odd_layout)


def test_check_example_gives_a_row_for_each_layout():
    namespace = {}
    exec(blocks("own-code.md", "python")[0], namespace)
    assert list(namespace["table"].status) == ["match"] * 4


def test_known_findings_example_loads():
    known = parse_known(blocks("triage.md", "toml")[0], "triage.md")
    assert known.findings[0].key.id == known.findings[0].id
