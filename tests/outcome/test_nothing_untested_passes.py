"""A run passes only if each thing that was asked for was executed and compared."""

import xml.etree.ElementTree as ET

import pytest
import torch

import harness
from tests.examples import file_of
from tests.test_docs import shell
from tests.warm import WARM

SOUND = file_of("return x + 1").source
DOUBLES_GRADIENTS = "tests.planted:grad"
PLUGIN = 'pytest_plugins = ["harness.pytest_plugin"]'
OPS = "import torch\n" + "".join(f"def op{n}(x):\n    return x + {n}\n" for n in range(4))
OPS += "SAMPLES = [(op, (torch.ones(2),), {}) for op in (op0, op1, op2, op3)]"


@pytest.fixture
def beside_a_sound_file(cli, tmp_path):
    def run(source, *options, expect, backend="dynamo"):
        (tmp_path / "cases").mkdir(exist_ok=True)
        (tmp_path / "cases/sound.py").write_text(SOUND)
        (tmp_path / "cases/other.py").write_text(source)
        return cli("run", "cases", "-b", backend, *options, expect=expect).stdout

    return run


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return torch.sinn(x)", "no attribute 'sinn'"),
        ("return x @ x[1:]", "RAISES = True"),
        ("import time; time.sleep(60)", "eager itself failed: no answer in 2 s"),
        ("return 3", "dynamo captured no graph"),
    ],
)
def test_file_that_tests_nothing_is_named_with_the_cause(beside_a_sound_file, body, cause):
    said = beside_a_sound_file(file_of(body).source, "--timeout", 2, expect=3)
    assert any("other.py" in line and cause in line for line in said.splitlines()), said


@pytest.mark.parametrize("extra", ["RAISES = True", "BACKENDS = ['xla']", "GENERATED = True"])
def test_file_may_say_that_it_raises_or_is_for_another_backend(beside_a_sound_file, extra):
    beside_a_sound_file(file_of("return x @ x[1:]", extra=extra).source, expect=0)


def test_file_that_is_no_longer_generated_has_to_test_something(beside_a_sound_file):
    beside_a_sound_file(file_of("return x @ x[1:]", extra="GENERATED = False").source, expect=3)


def test_missing_error_has_tested_something(beside_a_sound_file):
    source = file_of("return x[y]", "s, torch.tensor([12])").source
    beside_a_sound_file(source, "--no-triage", backend="tests.planted:missing_error", expect=0)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [("fn = torch.compile(fn)", "compiled already"), ("BACKENDS = ['inducter']", "Did you mean")],
)
def test_file_that_could_never_fail_is_refused(cli, tmp_path, extra, cause):
    (tmp_path / "a.py").write_text(file_of("return x + 1", extra=extra).source)
    assert cause in cli("run", "a.py", "-b", "dynamo", expect=2).stderr


def test_inputs_get_a_gradient_if_none_requires_one(cli, table, tmp_path):
    case = file_of("x.mul_(2)\nreturn x * y", "s[1:7:2], s[3:6]", "BACKWARD = True")
    (tmp_path / "a.py").write_text(case.source)
    cli("run", "a.py", "-b", f"aot_eager,{DOUBLES_GRADIENTS}", "--out", "run", expect=1)
    assert [row["kinds"] for row in table("run/results.csv")] == ["", "grad"]
    [finding] = table("run/findings.csv")
    assert finding["repro_state"] == "reproduces"
    script = tmp_path / "run" / finding["repro"]
    script.write_text(script.read_text().replace("planted.grad", "planted.honest"))
    assert WARM.run_file(script).returncode == 0


@pytest.mark.parametrize(
    ("fn", "backend", "cause"),
    [
        (lambda x: x.sin(), DOUBLES_GRADIENTS, "wrong gradient"),
        (lambda x: x.argmax(), "aot_eager", "no gradient was compared: no output"),
        (lambda x: torch.neg(x, out=x + 1), "aot_eager", "if they do, eager raises"),
        (lambda x: x.sin(), "fake", "fake has no backward pass"),
    ],
)
def test_backward_that_compares_no_gradient_does_not_pass(fn, backend, cause):
    with pytest.raises(AssertionError, match=cause):
        harness.assert_same(fn, torch.arange(3.0), backends=backend, backward=True, reduce=False)


def test_input_that_cannot_take_a_gradient_leaves_the_others_theirs():
    arguments = torch.nn.functional.batch_norm, torch.eye(3), torch.zeros(3), torch.ones(3)
    table = harness.check(*arguments, backends=DOUBLES_GRADIENTS, backward=True, reduce=False)
    assert list(table.kinds) == ["grad"]


def test_ops_that_no_case_has_are_named_and_two_op_files_may_share_a_name(cli, tmp_path):
    for folder, text in (("a", OPS), ("b", OPS.replace("op", "other"))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "ops.py").write_text(text)
    files = ["--op-file", "a/ops.py", "--op-file", "b/ops.py"]
    said = cli("run", *files, "-b", "fake", "--cases", 6, "--no-triage", expect=3).stdout
    assert "2 of the 8 ops" in said and "other3" in said


def test_op_that_was_named_and_not_drawn_is_named(cli):
    said = cli("run", "--ops", "add,mul,neg,flip,sum", "--cases", 1, "-b", "fake", expect=3).stdout
    assert "of the 5 ops" in said


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("CXX", "no-such-c++", "needs a C++ compiler"), ("TORCH_COMPILE_DISABLE", "1", "DISABLE=1")],
)
def test_default_backends_do_not_pass_without_inductor(
    monkeypatch, tmp_path, variable, value, cause
):
    for module in ("campaign.plan", "pytest_plugin.collection"):  # the others only take time
        monkeypatch.setattr(f"harness.{module}.DEFAULT_BACKENDS", ("inductor", "fake"))
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/sound.py").write_text(SOUND)
    (tmp_path / "conftest.py").write_text(PLUGIN)
    for line, status in (("stridediff run cases", 3), ("pytest", 1)):
        done = shell(line, tmp_path, **{variable: value})
        assert (done.returncode, cause in done.stdout) == (status, True), done.stdout


@pytest.mark.parametrize(
    ("conftest", "file", "text", "said"),
    [
        (PLUGIN, "test_a.py", "test_a = generated", "returns wrong values"),
        ("", "test_a.py", "test_a = generated()\ntest_b = lambda: None", "lacks pytest_plugins"),
        (PLUGIN, "typo.py", file_of("return torch.sinn(x)").source, "RAISES = True"),
    ],
    ids=["without the call", "without the plugin", "raising"],
)
def test_pytest_fails_a_test_that_would_test_nothing(tmp_path, conftest, file, text, said):
    (tmp_path / "conftest.py").write_text(conftest)
    (tmp_path / file).write_text(f"from harness.pytest_plugin import generated\n{text}")
    backend = "--stridediff-backend=tests.planted:values -x" if conftest else ""
    done = shell(f"pytest {backend}", tmp_path)
    assert done.returncode == 1 and "1 failed" in done.stdout and said in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("edited", "is_finished"), [("a.py", True), ("helper.py", True), ("my_ops.py", False)]
)
def test_resume_refuses_a_file_that_has_changed(cli, tmp_path, edited, is_finished):
    one_op = OPS.replace("op0, op1, op2, op3", "op0,")
    for name, text in (
        ("a.py", f"import helper\n{SOUND}"),
        ("helper.py", ""),
        ("my_ops.py", one_op),
    ):
        (tmp_path / name).write_text(text)
    ops = ["--op-file", "my_ops.py", "--cases", 0] if edited == "my_ops.py" else []
    command = ["run", "a.py", *ops, "-b", "fake", "--out", "run"]
    cli(*command, expect=0)
    if not is_finished:
        cut_short(tmp_path / "run")
    (tmp_path / edited).write_text((tmp_path / edited).read_text() + "\nEDITED = 1")
    assert "changed since" in cli(*command, "--resume", expect=2).stderr


def cut_short(folder):
    records = folder / "records.jsonl"
    records.write_text("".join(records.read_text().splitlines(True)[:-1]))


def test_killed_run_is_an_error_to_a_ci_server_and_to_compare(cli, tmp_path):
    for name in ("old", "new"):
        cli("run", "--cases", 2, "-b", "fake", "--out", name, expect=0)
    cut_short(tmp_path / "new")
    cli("report", "new")
    assert ET.parse(tmp_path / "new/junit.xml").getroot().get("errors") == "1"
    assert "did not finish" in cli("compare", "old", "new", expect=3).stdout
    cli("run", "--resume", "--out", "new", expect=0)


@pytest.mark.unit
@pytest.mark.parametrize(
    ("fn", "keywords", "cause"),
    [
        (lambda: torch.compile(lambda x: x + 1), {}, "compiled already"),
        (lambda: torch.compile(torch.nn.ReLU()), {}, "compiled already"),
        (lambda: torch.neg, {"timeout": None}, "`timeout`"),
        (lambda: torch.neg, {"backends": None}, "`backends`"),
        (lambda: torch.neg, {"layouts": -1}, "`layouts`"),
        (lambda: torch.neg, {"kwargs": [1]}, "`kwargs`"),
    ],
)
def test_bad_argument_of_check_is_named(fn, keywords, cause):
    with pytest.raises(harness.StridediffError, match=cause):
        harness.check(fn(), torch.ones(2), **keywords)
