"""The versions of the stored formats, and all that it takes to read the earlier ones.

Version 1 had a program as `lines`, which is still how people write one. It had other names for
some fields, and `accept` keeps the entries that use those in a file of any version. Version 3 only
adds fields: what a signature or a `[[case]]` entry does not say, it does not ask for.
"""

from dataclasses import replace
from typing import Any

from harness.codec import digest
from harness.store.finding import Finding

CASE_VERSION = 2
RECORDS_VERSION = 3
KNOWN_VERSION = 3
RUN_JSON_VERSION = 1
SIGNATURE_VERSION = 1  # it is part of every finding's id
EARLIER_NAMES = {"signature": "key", "ablation": "cure", "by_ablation": "by_cure"}


def require_readable(version: object, newest: int) -> None:
    if type(version) is not int:
        raise ValueError(f"version: expected an integer, found {version!r:.20}")
    if version > newest:
        raise ValueError(f"format version {version!r:.20} needs a newer stridediff")
    if version < 1:
        raise ValueError(f"there is no format version {version!r:.20}")


def upgraded_record(data: Any) -> Any:
    """A line of `records.jsonl`, before it is decoded."""
    if isinstance(data, dict) and isinstance(header := data.get("header"), dict):
        require_readable(header.get("version"), RECORDS_VERSION)
    for part in ("finding", "assignment"):
        if isinstance(data, dict) and part in data:
            return data | {part: upgraded_entry(data[part])}
    return data


def upgraded_entry(data: Any) -> Any:
    """A finding or an assignment, in a run or in a known-findings file, before it is decoded."""
    for new, old in EARLIER_NAMES.items() if isinstance(data, dict) else ():
        if old in data and new in data:
            raise ValueError(f"{old!r} and {new!r} are two names of one field")
        data = {new if name == old else name: value for name, value in data.items()}
    return data


def upgraded_finding(finding: Finding) -> Finding:
    """Version 1 gave one id to all untriaged rows of a backend and kind. It cannot outlast its run."""
    case, diff = finding.case, finding.diff
    if case and diff and finding.id == digest([finding.stage, diff.kind, diff.severity])[:8]:
        return replace(finding, later_id=digest([finding.id, case.id])[:8])
    return finding
