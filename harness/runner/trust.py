"""Tells the code in a run folder that this user has run before from the code of a stranger.

A folder can name a case file, a backend's module or an interpreter. Each run leaves a hash of those
in the cache, and nothing that is read from a folder is executed without one, or without `--trust`.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harness.model.case import Case, FileCase
from harness.model.codec import encode
from harness.model.errors import InputError
from harness.model.names import BackendName
from harness.model.records import Record
from harness.runner.cache import cache_folder
from harness.runner.files import corpus_folder, read_cases


def _marker(thing: object) -> Path:
    name = hashlib.sha256(json.dumps(encode(thing)).encode()).hexdigest()
    return cache_folder() / "familiar" / name


def remember(thing: object) -> None:
    with contextlib.suppress(OSError):  # then it takes --trust
        _marker(thing).parent.mkdir(parents=True, exist_ok=True)
        _marker(thing).touch()


def vouch_for(record: Record) -> None:
    """For the records of work that is done here, at this user's request."""
    if record.entry and isinstance(record.entry.case, FileCase):
        remember(record.entry.case.as_written)
    if record.backend:
        remember(["backend", record.backend.backend])
        remember(["python", record.backend.python])


class Trust:
    def __init__(self, everything: bool, given: Iterable[FileCase] = ()) -> None:
        self._everything = everything
        self._local = {case.source: case for case in (*read_cases([corpus_folder()]), *given)}

    def knows(self, thing: object) -> bool:
        return self._everything or _marker(thing).exists()

    def case(self, case: Case) -> Case | None:
        """`case` as it may be run here, if it may."""
        if not isinstance(case, FileCase):
            return case
        if twin := self._local.get(case.source):
            return replace(case, path=twin.path)
        return case if self.knows(case.as_written) else None

    def backend(self, name: str) -> bool:
        return not BackendName.parse(name).names_code or self.knows(["backend", name])

    def python(self, path: str) -> bool:
        return self.knows(["python", path])

    def require(self, folder: Path, case: Case, backends: Iterable[str]) -> Case:
        trusted = self.case(case)
        strange = [f"the case file {case.name}"] * (trusted is None)
        strange += [f"the backend {name}" for name in backends if not self.backend(name)]
        if trusted is None or strange:
            raise InputError(
                f"{folder}: {strange[0]} is code that has not been run on this machine; "
                "add --trust if you trust whoever made this folder"
            )
        return trusted
