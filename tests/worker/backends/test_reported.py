"""Bugs that people have reported, each on the release that has it. `report` numbers PyTorch's issue."""

import csv
from pathlib import Path

import pytest
import torch

from harness.protocol.requests import Compare
from harness.store.case_files import read_case

FOLDER = Path(__file__).with_name("reported")
EXPECTED = list(csv.DictReader((FOLDER / "expected.tsv").read_text().splitlines(), delimiter="\t"))
HERE = [row for row in EXPECTED if torch.__version__.startswith(f"{row['torch']}.")]


def test_every_case_has_its_outcome():
    assert {row["case"] for row in EXPECTED} == {path.stem for path in FOLDER.glob("*.py")}


@pytest.mark.parametrize("row", HERE, ids=lambda row: row["case"])
def test_reported_bug_is_caught(pool, row):
    verdict = pool.ask(Compare(read_case(FOLDER / f"{row['case']}.py"), row["backend"]))
    assert set(verdict.kinds.split("+")) & set(row["kinds"].split("+")), verdict.detail
