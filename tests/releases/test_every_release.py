import pytest

from harness.runner.releases import RELEASES

pytestmark = pytest.mark.releases


@pytest.mark.parametrize("release", RELEASES)
def test_workers_start_on_each_release_that_bisect_lists(cli, table, tmp_path, release):
    (tmp_path / "case.py").write_text(
        "import torch\nfn = lambda x: x.sin() * 2\nmake_inputs = lambda: (torch.ones(3, 4).t(),)"
    )
    backends = "inductor,aot_eager,export,functionalize,contiguous,fake"
    cli("run", "case.py", "-b", backends, "--torch", release, "--out", "run", expect=0)
    assert {row["status"] for row in table("run/results.csv")} == {"match"}
