"""A run folder's records: appended as they arrive, so that a killed run loses nothing."""

import contextlib
import datetime
import itertools
import json
import os
import threading
from pathlib import Path

import harness
from harness.model.codec import decode, encode
from harness.model.errors import InputError, StridediffError
from harness.model.records import RECORDS_VERSION, Header, Options, Record, Run

RECORDS = "records.jsonl"
_DEFAULT_PARENT = Path("reports")


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


def new_run(options: Options) -> Run:
    return Run(
        Header(RECORDS_VERSION, harness.__version__, _now().isoformat(timespec="seconds"), options)
    )


class Store:
    """Writes a new run. `run` always holds what has been written."""

    def __init__(self, out: Path | None, options: Options) -> None:
        self.folder = claim_folder(out) if out else _dated_folder(_now())
        try:
            self._file = (self.folder / RECORDS).open("xb", buffering=0)
        except OSError as error:
            raise InputError(f"{self.folder}: {error.strerror}") from None
        self._lock = threading.Lock()
        self.run = new_run(options)
        self.add(Record(header=self.run.header))

    def add(self, record: Record) -> None:
        line = json.dumps(encode(record)).encode() + b"\n"
        with self._lock:
            if self._file.closed:  # a thread that an interrupt has left behind
                return
            self.run.apply(record)
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError as error:
                raise StridediffError(f"{self.folder / RECORDS}: {error.strerror}") from None

    def close(self) -> None:
        with self._lock:
            self._file.close()


def require_unused(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder}: it exists and is not a folder")
    if folder.is_dir() and any(folder.iterdir()):
        holds = "an earlier run" if (folder / RECORDS).exists() else "other files"
        raise InputError(f"{folder}: it already holds {holds}; name a new or empty folder")


def claim_folder(folder: Path) -> Path:
    try:
        require_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return folder


def _dated_folder(now: datetime.datetime) -> Path:
    for attempt in itertools.count(1):
        folder = _DEFAULT_PARENT / (f"{now:%Y%m%d-%H%M%S}" + (f"-{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if folder.exists():
                continue
            raise InputError(f"{folder}: {error.strerror}; choose a folder with --out") from None
        break
    latest = _DEFAULT_PARENT / "latest"
    with contextlib.suppress(OSError):  # a convenience; anything but our own link stays
        if latest.is_symlink():
            latest.unlink()
        latest.symlink_to(folder.name)
    return folder


def load_run(folder: Path) -> Run:
    path = folder / RECORDS
    if not path.is_file():
        cause = (
            f"it has no {RECORDS}, so it is not a run folder"
            if folder.exists()
            else "no such folder"
        )
        raise InputError(f"{folder}: {cause}")
    run: Run | None = None
    try:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if run and not line.endswith(b"\n"):  # the run was killed while it wrote this
                    break
                record = _parse(line, f"{path}:{number}")
                if run:
                    run.apply(record)
                elif record.header:
                    run = Run(record.header)
                else:
                    break
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if run is None:
        raise InputError(f"{path}: it does not start with a run's header")
    if lost := {case_id for case_id, _ in run.verdicts} - run.entries.keys():
        raise InputError(f"{path}: it has a verdict for the case {min(lost)}, but not the case")
    for record in run.group_unassigned():
        run.apply(record)
    return run


def _parse(line: bytes, place: str) -> Record:
    try:
        data = json.loads(line)
        header = data.get("header") if isinstance(data, dict) else None
        version = header.get("version") if isinstance(header, dict) else RECORDS_VERSION
        if version != RECORDS_VERSION:
            raise ValueError(f"format version {version} needs a newer stridediff")
        return decode(Record, data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None
