"""`--op-file`: each faulty op is caught on the right backend, and no sound one is."""

from pathlib import Path

import pytest

import harness
from harness.campaign.generation import Generation
from harness.codec import decode, encode
from harness.errors import InputError
from harness.ir.case import GeneratedCase
from harness.ir.layouts.registry import LAYOUTS
from harness.protocol.preload import Preload
from harness.protocol.requests import Compare, RunEager
from harness.runner.pool import Pool
from harness.store.finding import unreduced_finding
from harness.store.options import Options
from harness.triage.repros import with_tried_script
from tests.examples import case_of, file_of
from tests.test_docs import blocks, save_files, shell
from tests.warm import WARM

FAULTY, SOUND = (str(Path(__file__).parents[1] / f"{name}_ops.py") for name in ("faulty", "sound"))
FAULTS = {
    "ignores_strides": ("contiguous", "values", ""),
    "ignores_offset": ("contiguous", "values", ""),
    "writes_to_a_copy": ("contiguous", "mutation", ""),
    "backward_ignores_strides": ("contiguous", "grad", ""),
    "fake_keeps_strides": ("fake", "contract", "gives the strides"),
    "fake_fixes_dtype": ("fake", "contract", "gives the dtypes"),
    "fake_misses_empty": ("fake", "contract", "gives the shapes"),
    "scratches_input": ("fake", "contract", "writes to `x`"),
    "aliases_when_dense": ("fake", "contract", "an alias of `x`"),
    "lacks_autograd": ("fake", "contract", "no autograd formula"),
}


@pytest.fixture(scope="module")
def own():
    with Pool(1, preload=Preload(op_files=(FAULTY, SOUND))) as pool:
        yield pool, Generation.of(Options(), pool).custom


def cases_of(own, label, count=60):
    generation = Generation(Options().but(cases=count), custom={label: own[1][label]})
    return [entry.case for entry in generation.entries()]


def test_each_faulty_op_is_caught(own):
    for name, (backend, kind, words) in FAULTS.items():
        rows = (own[0].ask(Compare(c, backend), "any") for c in cases_of(own, f"faulty.{name}"))
        assert any(kind in row.kinds and words in row.detail for row in rows), name


def test_sound_ops_raise_no_alarm_and_a_clean_refusal_is_told_apart(own):
    for label in (label for label in own[1] if not label.startswith("faulty.")):
        for backend in ("contiguous", "fake"):
            rows = [own[0].ask(Compare(c, backend), "any") for c in cases_of(own, label, 20)]
            refuses = (label, backend) == ("sound.dense_only", "contiguous")
            kinds = {row.kinds for row in rows if row.executed} - {"stride"}
            assert kinds == ({"", "rejected-layout"} if refuses else {""}), (label, backend)


def test_operands_get_every_layout_other_dtypes_and_constructs(own):
    cases = cases_of(own, "sound.blend", 400)
    assert {trait for case in cases for trait in case.traits} == set(LAYOUTS)
    assert {"float16", "float64"} <= {p.dtype for case in cases for p in case.placed[0]}
    assert any(case.program.constructs for case in cases)
    assert all(decode(GeneratedCase, encode(case)) == case for case in cases)


def test_indices_stay_in_range(own):
    for case in cases_of(own, "sound.lookup", 30):
        eager = own[0].ask(RunEager(case, "fake"))
        assert not (eager.error or eager.reason)


def test_script_of_a_contract_fails_without_stridediff(own):
    case = cases_of(own, "faulty.scratches_input", 1)[0]
    finding = unreduced_finding(case, own[0].ask(Compare(case, "fake")))
    assert with_tried_script(own[0], finding).script_state == "reproduces"


def test_size_that_depends_on_the_data_does_not_hide_a_wrong_dtype(pool):
    op = """
@torch.library.custom_op("test::picks", mutates_args=())
def picks(x: torch.Tensor) -> torch.Tensor:
    return x[x > 2]
picks.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype={}))
"""
    for dtype, kinds in (("torch.float32", ""), ("torch.int32", "contract")):
        verdict = pool.ask(Compare(file_of("return picks(x)", extra=op.format(dtype)), "fake"))
        assert verdict.executed and verdict.kinds == kinds


@pytest.mark.parametrize(
    ("call", "module"), [("os.system", "os"), ("torch.ops.aten.from_file.default", "torch")]
)
def test_stored_case_calls_nothing_that_no_op_file_has(pool, call, module):
    step = {"call": call, "args": [{"text": "true"}], "external": {"module": module}}
    verdict = pool.ask(Compare(case_of(step, outputs=["a"], a=(2,)), "fake"))
    assert (verdict.status, verdict.reason) == ("skipped", f"no --op-file of this run has {call}")


def test_crash_on_an_empty_tensor_is_a_finding_also_from_an_oddly_named_file(tmp_path):
    path = tmp_path / "my ops.v2.py"
    path.write_text(
        "import os, torch\n"
        "SAMPLES = [(lambda x: x + 1 if x.numel() else os.abort(), (torch.randn(3),), {})]"
    )
    with Pool(1, preload=Preload(op_files=(str(path),))) as pool:
        entries = Generation.of(Options().but(cases=60), pool).entries()
        case = next(entry.case for entry in entries if "empty" in entry.case.traits)
        verdict = pool.ask(Compare(case, "contiguous"))
        assert verdict.kinds == "crash"
        assert (
            with_tried_script(pool, unreduced_finding(case, verdict)).script_state == "reproduces"
        )


def test_plain_function_has_no_excuse_for_depending_on_the_layout(tmp_path):
    path = tmp_path / "plain.py"
    path.write_text("""
import torch
def on_a_copy(x):
    x.contiguous().mul_(2)
def misreads(x, zeros):
    return x + zeros.as_strided(zeros.shape, sorted(zeros.stride(), reverse=True))
def dense(x):
    return x.contiguous() if x.stride() else x
SAMPLES = [
    (on_a_copy, (torch.randn(3, 4),), {}),
    (misreads, (torch.randn(3, 3), torch.zeros(3, 3, dtype=torch.int32)), {}),
    (dense, (torch.randn(3, 4),), {}),
]""")
    with Pool(1, preload=Preload(op_files=(str(path),))) as pool:
        cases = [entry.case for entry in Generation.of(Options().but(cases=120), pool).entries()]
        wrong = (c for c in cases if pool.ask(Compare(c, "contiguous"), "any").severity == "wrong")
        assert {case.custom_ops[0] for case in wrong} == {"plain.on_a_copy", "plain.misreads"}


@pytest.mark.unit
def test_recording_overwrites_no_other_file(tmp_path):
    (tmp_path / "model.pt").write_text("weights")
    with (
        pytest.raises(InputError, match=r"model\.pt: it exists"),
        harness.record(tmp_path / "model.py"),
    ):
        pass


def test_bad_op_file_is_named_with_the_cause(tmp_path):
    faults = {
        "samples = []": "must define SAMPLES",
        "SAMPLES = [(torch.sin, torch.ones(2), {})]": r"SAMPLES\[0\]: args must be a tuple",
        "SAMPLES = [(torch.mm, (torch.ones(2),), {})]": r"torch.mm\): a sample must be a valid call",
    }
    paths = [tmp_path / f"ops{number}.py" for number in range(len(faults))]
    for path, text in zip(paths, faults, strict=True):
        path.write_text(f"import torch\n{text}")
    with Pool(1, preload=Preload(op_files=tuple(map(str, paths)))) as pool:
        for path, cause in zip(paths, faults.values(), strict=True):
            pool.preload = Preload(op_files=(str(path),))
            with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
                Generation.of(Options(), pool)


def test_recipe_finds_the_bug_and_its_script_passes_once_that_is_mended(tmp_path, table):
    save_files("own-ops.md", tmp_path)
    assert shell(blocks("own-ops.md", "sh")[0].strip(), tmp_path).returncode == 1
    (finding,) = (row for row in table("run/findings.csv") if row["state"] == "new")
    assert (finding["ops"], finding["repro_state"]) == ("demo.double_", "reproduces")
    assert shell(f"stridediff repro {finding['finding']} --from run", tmp_path).returncode == 1
    source = tmp_path / "my_ops.py"
    source.write_text(source.read_text().replace(".contiguous()", ""))
    assert shell(f"python run/{finding['repro']}", tmp_path).returncode == 0


def test_recording_from_a_block_and_from_pytest_gives_an_op_file(tmp_path):
    save_files("own-ops.md", tmp_path)
    assert WARM.python("import sys; sys.path[0] = '.'; import record", cwd=tmp_path).returncode == 0
    (tmp_path / "test_mine.py").write_text(
        "import my_ops, torch\ndef test_it():\n    my_ops.double_(torch.ones(2, 5))"
    )
    done = shell(
        "pytest -p harness.pytest_plugin --stridediff-record tests.py", tmp_path, fresh=True
    )
    assert "recorded 1 custom op" in done.stdout
    assert (tmp_path / "tests.py").read_text() == (tmp_path / "recorded.py").read_text()
    with Pool(1, preload=Preload(op_files=(str(tmp_path / "recorded.py"),))) as pool:
        samples = Generation.of(Options(), pool).custom["demo.double_"]
    assert samples[0].sample.operands[0].shape == (2, 5)


@pytest.mark.slow
def test_each_faulty_op_gets_a_finding_that_is_reduced_to_it(cli, table):
    cli("run", "--op-file", FAULTY, "--out", "run", expect=1)
    new = [row for row in table("run/findings.csv") if row["state"] == "new"]
    assert {row["ops"] for row in new} >= {f"faulty.{name}" for name in FAULTS}
    assert {row["repro_state"] for row in new} == {"reproduces"}


def test_op_of_a_case_file_with_no_fake_kernel_is_no_match(pool):
    op = """
if not hasattr(torch.ops.test, "bare"):
    torch.library.define("test::bare", "(Tensor x) -> Tensor")
    torch.library.impl("test::bare", "cpu", lambda x: x + 1)
"""
    verdict = pool.ask(Compare(file_of("return torch.ops.test.bare(x)", extra=op), "fake"))
    assert verdict.status == "skipped", verdict.detail
