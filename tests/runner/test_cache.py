import os
import time

from harness.runner.cache import prune


def test_pruning_takes_the_oldest_and_spares_what_may_be_in_use(tmp_path):
    for name, age in (("old", 9000), ("older", 9900), ("recent", 900), ("in-use", 1)):
        path = tmp_path / "key/ab" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(10_000))
        os.utime(path, (time.time() - age,) * 2)
    prune(tmp_path, 25_000)
    assert {path.name for path in tmp_path.glob("key/ab/*")} == {"recent", "in-use"}
    prune(tmp_path, 0)
    assert {path.name for path in tmp_path.glob("key/ab/*")} == {"in-use"}


def test_run_keeps_the_cache_within_its_bound(cli, tmp_path):
    stale = tmp_path / "cache/inductor/ab/kernel.so"
    stale.parent.mkdir(parents=True)
    stale.write_bytes(bytes(10_000))
    os.utime(stale, (0, 0))
    settings = {"STRIDEDIFF_CACHE": str(tmp_path / "cache"), "STRIDEDIFF_CACHE_GB": "0"}
    cli("backends", "-b", "eager", env=settings, expect=0)
    assert not stale.exists()
    assert "gigabytes" in cli("backends", env={"STRIDEDIFF_CACHE_GB": "lots"}, expect=2).stderr
