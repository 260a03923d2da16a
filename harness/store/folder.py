"""A run folder's records: appended as they arrive, so that a killed run loses nothing."""

import contextlib
import datetime
import fcntl
import io
import itertools
import json
import os
from dataclasses import replace
from pathlib import Path

import harness
from harness.codec import decode, encode
from harness.errors import InputError, StridediffError
from harness.store.journal import Journal
from harness.store.migrations import (
    RECORDS_VERSION,
    upgraded_finding,
    upgraded_record,
)
from harness.store.options import Options
from harness.store.records import Header, Record
from harness.store.run import Run

RECORDS = "records.jsonl"
RESUME_ADVICE = "make room, and repeat the command with --resume"
_DEFAULT_PARENT = Path("reports")
LATEST = _DEFAULT_PARENT / "latest"
_IN_USE = "another run is writing to this folder"
_LONGEST_RECORD = 64 << 20


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


def new_run(options: Options, files: str = "") -> Run:
    started = _now().isoformat(timespec="seconds")
    return Run(Header(RECORDS_VERSION, harness.__version__, started, options, files))


class Store(Journal):
    """Appends to a run folder, which it keeps locked."""

    def __init__(self, folder: Path, file: io.FileIO, run: Run) -> None:
        super().__init__(run)
        self.folder, self._file = folder, file
        self._failure = ""

    @classmethod
    def create(cls, out: Path | None, header: Header) -> "Store":
        folder = claim_folder(out) if out else _dated_folder(_now())
        header = replace(header, version=RECORDS_VERSION)
        store = cls(folder, _open_locked(folder, "xb"), Run(header))
        store.add(Record(header=header))
        return store

    @classmethod
    def reopen(cls, folder: Path) -> "Store | None":
        """None if no run got as far as its header there. A torn last record is cut off."""
        if not os.path.lexists(folder / RECORDS):
            return None
        file = _open_locked(folder, "r+b")
        whole = _end_of_last_line(file)
        if not whole:
            with file:
                (folder / RECORDS).unlink()
            return None
        run = read_records(folder)
        file.seek(whole)
        if _is_torn(file.readall()):
            file.seek(file.truncate(whole))
        else:
            file.write(b"\n")
        return cls(folder, file, run)

    def _keep(self, record: Record) -> bool:
        if self._file.closed:  # a thread that an interrupt has left behind
            return False
        line = json.dumps(encode(record)).encode() + b"\n"
        try:
            while line and not self._failure:  # nothing may follow a torn record
                line = line[self._file.write(line) :]
        except OSError as error:
            self._failure = f"{self.folder / RECORDS}: {error.strerror}; {RESUME_ADVICE}"
        if self._failure:
            raise StridediffError(self._failure)
        return True

    def close(self) -> None:
        with self._lock:
            self._file.close()


def _open_locked(folder: Path, mode: str) -> io.FileIO:
    try:
        file = io.FileIO(folder / RECORDS, mode, opener=_without_following)
    except FileExistsError:
        raise InputError(f"{folder}: {_IN_USE}") from None
    except OSError as error:
        raise InputError(f"{folder / RECORDS}: {error.strerror}") from None
    if not _can_lock(file):
        file.close()
        raise InputError(f"{folder}: {_IN_USE}")
    return file


def _without_following(path: str, flags: int) -> int:
    """A link in someone else's run folder could point anywhere."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)


def _can_lock(file: io.FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # a file system without locks
        pass
    return True


def _end_of_last_line(file: io.FileIO) -> int:
    end = os.fstat(file.fileno()).st_size
    while end:
        start = max(0, end - 65536)
        if (at := os.pread(file.fileno(), end - start, start).rfind(b"\n")) >= 0:
            return start + at + 1
        end = start
    return 0


def require_unused(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder}: it exists and is not a folder")
    if (folder / RECORDS).is_file():
        with contextlib.suppress(OSError), io.FileIO(folder / RECORDS) as file:
            if not _can_lock(file):
                raise InputError(f"{folder}: {_IN_USE}")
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
    with contextlib.suppress(OSError):  # a convenience; anything but our own link stays
        if LATEST.is_symlink():
            LATEST.unlink()
        LATEST.symlink_to(folder.name)
    return folder


def load_run(folder: Path) -> Run:
    """With a finding for every divergent row, even if the run never got to its triage."""
    run = read_records(folder)
    for record in run.group_unassigned():
        run.apply(record)
    return run


def read_records(folder: Path) -> Run:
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
            for number, line in enumerate(iter(lambda: lines.readline(_LONGEST_RECORD), b""), 1):
                if len(line) == _LONGEST_RECORD:
                    raise InputError(
                        f"{path}:{number}: a record may be at most {len(line) >> 20} MB"
                    )
                if line.isspace() or (run and _is_torn(line)):
                    continue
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
    if lost := {case_id for case_id, _ in run.verdicts if case_id not in run.entries}:
        raise InputError(f"{path}: it has a verdict for the case {min(lost)}, but not the case")
    if lost := {row[0] for row in run.assignments if row not in run.verdicts}:
        raise InputError(f"{path}: it has a finding for the case {min(lost)}, but no verdict")
    if lost := {name for names in run.assignments.values() for name in names} - run.findings.keys():
        raise InputError(f"{path}: a row names the finding {min(lost)!r:.80}, which is not there")
    return run


def _is_torn(line: bytes) -> bool:
    """Whether the run was killed while it wrote this. An editor may only have dropped its end."""
    with contextlib.suppress(ValueError, RecursionError):
        return not (line.endswith(b"\n") or isinstance(json.loads(line), dict))
    return True


def _parse(line: bytes, place: str) -> Record:
    try:
        record = decode(Record, upgraded_record(json.loads(line)))
        return Record(finding=upgraded_finding(record.finding)) if record.finding else record
    except (json.JSONDecodeError, UnicodeError):
        raise InputError(f"{place}: this line is damaged: it is not one record in JSON") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None
