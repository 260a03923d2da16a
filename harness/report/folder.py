"""Writes every file of a run folder but its records."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from harness.codec import encode
from harness.errors import StridediffError
from harness.ir.case import GeneratedCase
from harness.report import markdown, summary, tables
from harness.report.junit import junit
from harness.report.page import page
from harness.store.case_files import StoredCase
from harness.store.run import Run
from harness.store.versions import CASE_VERSION, RUN_JSON_VERSION


def write_reports(run: Run, folder: Path) -> None:
    results, findings = tables.results(run), tables.findings(run)
    coverage = tables.coverage(results)
    frames = {
        "coverage": coverage,
        "results": results,
        "findings": findings,
        "fields": tables.fields(run),
        "by_layout": tables.by_layout(results),
        "by_feature": tables.by_feature(results),
        "by_kind": tables.by_kind(results),
        **tables.of_own_code(run),
    }
    about = {
        "version": RUN_JSON_VERSION,
        "environment": summary.environment(run),
        "options": asdict(run.header.options),
        "backends": [asdict(availability) for availability in run.backends.values()],
    }
    write_tables(frames, folder)
    files = {
        "report.md": markdown.report(run, results, findings, coverage),
        "report.html": page(run, results, coverage),
        "junit.xml": junit(run),
        "run.json": json.dumps(about, indent=2) + "\n",
    }
    for finding in run.listed_findings():
        if finding.script and finding.diff:
            files[tables.script_path(finding)] = finding.script
            files[f"repros/{finding.id}.md"] = markdown.draft(run, finding)
        if isinstance(finding.case, GeneratedCase):
            stored = encode(StoredCase(CASE_VERSION, finding.case))
            files[f"repros/{finding.id}.json"] = json.dumps(stored) + "\n"
    for name, content in files.items():
        _write(folder, name, content.encode(errors="replace"))
    for path in folder.glob("repros/*.*"):  # of findings that a resumed triage has since merged
        is_ours = (
            re.fullmatch(r"[0-9a-f]{8}\.(py|md|json)", path.name) and not path.parent.is_symlink()
        )
        if is_ours and f"repros/{path.name}" not in files:
            path.unlink()


def write_tables(frames: dict[str, pd.DataFrame], folder: Path) -> None:
    for name, frame in frames.items():
        _write(folder, f"{name}.csv", _csv(frame).encode(errors="replace"))
        _write(folder, f"{name}.parquet", frame.to_parquet(index=False))


def _csv(frame: pd.DataFrame) -> str:
    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if (
            isinstance(value, str)
            and value.startswith(("=", "+", "-", "@", "\t", "\r"))
            and not _is_number(value)
        ):
            return f"'{value}"  # a spreadsheet would run it as a formula
        return value

    return frame.astype(object).map(cell).to_csv(index=False, lineterminator="\n")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _write(folder: Path, name: str, content: bytes) -> None:
    """A link in someone else's run folder is replaced, never followed."""
    path = folder / name
    try:
        if path.parent != folder and path.parent.is_symlink():
            path.parent.unlink()
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f".{path.name}.part")
        partial.unlink(missing_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise StridediffError(
            f"{path}: {error.strerror}; `stridediff report {folder}` tries again"
        ) from None
