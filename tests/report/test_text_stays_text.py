import csv
import re
import xml.etree.ElementTree as ET

import pandas as pd
import pytest

from harness.ir.case import FileCase
from harness.protocol.messages import Availability
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.report.folder import write_reports
from harness.store.folder import Store, load_run, new_run
from harness.store.options import Options
from harness.store.records import Ending, Entry, Record

HOSTILE = "=cmd|</script><img src=x>\x1b\0\r=1+1\udce9\ud800\n# [a](b)"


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
    store.add(Record(ending=Ending(1, 0)))
    store.close()
    write_reports(load_run(store.folder), store.folder)
    return store.folder


def test_no_rendering_turns_a_message_into_markup(folder):
    with (folder / "results.csv").open(newline="") as file:
        assert {row["case"] for row in csv.DictReader(file)} == {
            "'=cmd|</script><img src=x>\\x1b\\x00\\r=1+1\\udce9\\ud800\n# [a](b)"
        }
    assert "<img" not in (folder / "report.html").read_text()
    assert r"\<img src=x\>" in (folder / "report.md").read_text()
    assert "<img src=x>" in ET.parse(folder / "junit.xml").find(".//failure").get("message")


@pytest.mark.parametrize("name", ["report.html", "report.md", "junit.xml", "by_kind.csv"])
def test_emulated_path_is_labelled_wherever_it_shows(folder, name):
    assert "cudagraph-trees (emulated)" in (folder / name).read_text()


def test_no_table_or_markdown_holds_a_control_character(folder):
    for path in (*folder.glob("*.csv"), *folder.rglob("*.md"), folder / "junit.xml"):
        assert not re.search(r"[\x00-\x08\x0b-\x1f]", path.read_bytes().decode()), path
    assert len(pd.read_parquet(folder / "results.parquet")) == 2


def test_junit_has_only_the_attributes_of_its_schema(folder):
    root = ET.parse(folder / "junit.xml").getroot()
    assert root.attrib == {"name": "stridediff", "tests": "2", "failures": "1", "errors": "0"}
    assert [suite.get("skipped") for suite in root] == ["0", "1"]
