"""Writes every file of a run folder but its records."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.codec import encode
from harness.errors import StridediffError
from harness.report import markdown, summary, tables
from harness.report.junit import junit
from harness.report.page import page
from harness.report.results import Counts, Results
from harness.report.untested import untested_ops
from harness.store.case_files import StoredCase
from harness.store.migrations import CASE_VERSION, RUN_JSON_VERSION
from harness.store.run import Run
from harness.text import printable


def write_reports(run: Run, folder: Path) -> None:
    results, findings = Results(run), tables.findings(run)
    counts, skips = Counts(results), tables.skips(results)
    untested = untested_ops(run, counts.ops)
    frames = {
        "coverage": counts.coverage,
        "findings": findings,
        "fields": tables.fields(run),
        "by_layout": counts.by_layout,
        "by_feature": counts.by_feature,
        "by_kind": counts.by_kind,
        **tables.of_own_code(run),
    }
    about = {
        "version": RUN_JSON_VERSION,
        "environment": summary.environment(run),
        "options": run.header.options.flat,
        "backends": [asdict(availability) for availability in run.backends.values()],
    }
    write_tables(frames, folder)
    _write_table(folder, "results", results.frames())
    _write_text(folder, "report.html", page(run, folder, results, counts, skips, untested))
    _write_text(folder, "junit.xml", junit(run, results))
    files = {
        "report.md": printable(markdown.report(run, results, findings, counts, skips, untested)),
        "run.json": json.dumps(about, indent=2) + "\n",
    }
    for finding in run.listed_findings():
        if finding.script and finding.diff:
            files[tables.script_path(finding)] = finding.script
            files[f"repros/{finding.id}.md"] = printable(markdown.draft(run, finding))
        if finding.data:
            stored = encode(StoredCase(CASE_VERSION, finding.data))
            files[f"repros/{finding.id}.json"] = json.dumps(stored) + "\n"
    for name, content in files.items():
        _write_text(folder, name, [content])
    for path in folder.glob("repros/*.*"):  # of findings that a resumed triage has since merged
        is_ours = (
            re.fullmatch(r"[0-9a-f]{8}\.(py|md|json)", path.name) and not path.parent.is_symlink()
        )
        if is_ours and f"repros/{path.name}" not in files:
            path.unlink()


def write_tables(frames: dict[str, pd.DataFrame], folder: Path) -> None:
    for name, frame in frames.items():
        _write_table(folder, name, iter([frame]))


def _write_table(folder: Path, name: str, parts: Iterator[pd.DataFrame]) -> None:
    first = next(parts)
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with (
        _replacing(folder, f"{name}.csv") as text,
        _replacing(folder, f"{name}.parquet") as columns,
        pq.ParquetWriter(columns, schema) as parquet,
    ):
        for part in itertools.chain([first], parts):
            text.write(_csv(part, header=part is first).encode())
            parquet.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))


def _write_text(folder: Path, name: str, parts: Iterable[str]) -> None:
    with _replacing(folder, name) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in parts)


def _csv(frame: pd.DataFrame, *, header: bool) -> str:
    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if (
            isinstance(value, str)
            and value.startswith(("=", "+", "-", "@", "\t", "\n"))
            and not _is_number(value)
        ):
            return f"'{value}"  # a spreadsheet would run it as a formula
        return value

    return frame.astype(object).map(cell).to_csv(header=header, index=False, lineterminator="\n")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


@contextlib.contextmanager
def _replacing(folder: Path, name: str) -> Iterator[BinaryIO]:
    """A link in someone else's run folder is replaced, never followed."""
    path = folder / name
    try:
        if path.parent != folder and path.parent.is_symlink():
            path.parent.unlink()
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f".{path.name}.part")
        partial.unlink(missing_ok=True)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise StridediffError(
            f"{path}: {error.strerror}; `stridediff report {folder}` tries again"
        ) from None
