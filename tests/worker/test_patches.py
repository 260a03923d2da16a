import sys
import types

import pytest

from harness.protocol.preload import Preload
from harness.runner.pool import Pool
from harness.worker import patches
from harness.worker.patches import PatchError, patch, patched, release, require_use, wrap

SOURCE = """
def asks():
    return any(answer() for _ in "x")

def answer():
    return False

class Owner:
    @staticmethod
    def static():
        return 1
"""


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setitem(sys.modules, "target", types.ModuleType("target"))
    monkeypatch.setattr(patches, "_uncalled", set())
    exec(SOURCE, vars(sys.modules["target"]))
    return sys.modules["target"]


@pytest.mark.unit
@pytest.mark.parametrize("target", ["target:gone", "target:Owner.gone", "target.gone:answer"])
def test_patch_of_what_is_gone_names_it_and_adds_nothing(module, target):
    for attempt in (patch, wrap, lambda *given: patched(*given).__enter__()):
        with pytest.raises(PatchError, match=target.replace(":", ".")):
            attempt(target, print)
    assert not hasattr(module, "gone") and not hasattr(module.Owner, "gone")


@pytest.mark.unit
def test_target_may_be_missing_only_before_the_release_that_brought_it(module):
    patch("target:gone", 1, since=(release()[0], release()[1] + 1))
    with pytest.raises(PatchError):
        patch("target:gone", 1, since=release())


@pytest.mark.unit
def test_temporary_patch_leaves_a_static_method_static(module):
    with patched("target:Owner.static", staticmethod(lambda: 2)):
        assert module.Owner().static() == 2
    assert module.Owner().static() == 1


@pytest.mark.unit
def test_wrapper_that_must_run_is_missed_until_it_has(module):
    wrap("target:answer", lambda answer: not answer(), must_run=True)
    with pytest.raises(PatchError, match=r"never calls target\.answer"):
        patches.require_expected()
    assert module.asks()
    patches.require_expected()


@pytest.mark.unit
def test_function_that_no_longer_uses_a_patched_name_is_named(module):
    require_use("target:asks", "answer")
    with pytest.raises(PatchError, match=r"target\.answer does not use asks"):
        require_use("target:answer", "asks")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("del OutputGraph.call_user_compiler", "has no"),
        ("torch._dynamo.config.disable = True", "never calls"),
    ],
)
def test_only_the_backend_that_needs_a_lost_target_is_unavailable(
    tmp_path, monkeypatch, change, cause
):
    monkeypatch.chdir(tmp_path)
    imports = "import torch\nfrom torch._dynamo.output_graph import OutputGraph\n"
    (tmp_path / "moved.py").write_text(imports + change)
    with Pool(preload=Preload(("moved",))) as pool:
        missing = pool.availability("dynamo").missing
        assert f"{cause} torch._dynamo.output_graph.OutputGraph.call_user_compiler" in missing
        assert not pool.availability("functionalize").missing
