import csv
import os
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

from harness.ir.case import FileCase
from harness.protocol.messages import Availability
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.report.folder import write_reports
from harness.store.folder import Store, load_run, new_run
from harness.store.options import Options
from harness.store.records import Entry, Record

HOSTILE = "=cmd|</script><img src=x>\x1b\n# [a](b)"


@pytest.fixture
def folder(tmp_path):
    store, case = Store.create(tmp_path / "run", new_run(Options()).header), FileCase(HOSTILE, "")
    diff = Diff(Kind.ERROR, "the call", "a result", HOSTILE, note=HOSTILE)
    store.add(Record(backend=Availability("cudagraph-trees", emulated=True)))
    store.add(Record(entry=Entry(case)))
    store.add(
        Record(
            verdict=Verdict(
                case.id, case.name, "cudagraph-trees", Status.DIVERGED, (diff,), emulated=True
            )
        )
    )
    store.add(Record(verdict=Verdict(case.id, case.name, "dynamo", Status.SKIPPED, reason=HOSTILE)))
    store.close()
    write_reports(load_run(store.folder), store.folder)
    return store.folder


def test_no_rendering_turns_a_message_into_markup(folder):
    with (folder / "results.csv").open(newline="") as file:
        assert {row["case"] for row in csv.DictReader(file)} == {f"'{HOSTILE}"}
    assert "<img" not in (folder / "report.html").read_text()
    assert r"\<img src=x\>" in (folder / "report.md").read_text()
    assert "<img src=x>" in ET.parse(folder / "junit.xml").find(".//failure").get("message")


@pytest.mark.parametrize("name", ["report.html", "report.md", "junit.xml", "by_kind.csv"])
def test_emulated_path_is_labelled_wherever_it_shows(folder, name):
    assert "cudagraph-trees (emulated)" in (folder / name).read_text()


def test_page_fills_its_table_in_a_real_browser(folder, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [browser, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (folder / "report.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "2 of 2 rows" in page
    assert "<td>=cmd|&lt;/script&gt;&lt;img src=x&gt;" in page and "<img" not in page
