"""Tells the code in a run folder that this user has run before from the code of a stranger.

A folder can name a case file, a backend's module or an interpreter. Each run leaves a hash of those
in the cache, and nothing that is read from a folder is executed without one, or without `--trust`.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from harness.codec import encode
from harness.errors import InputError
from harness.ir.case import Case
from harness.protocol.names import BackendName
from harness.protocol.preload import Preload
from harness.runner.cache import cache_folder
from harness.store.case_files import corpus_folder, read_cases
from harness.store.records import Record


def _marker(thing: object) -> Path:
    name = hashlib.sha256(json.dumps(encode(thing)).encode()).hexdigest()
    return cache_folder() / "familiar" / name


def remember(thing: object) -> None:
    with contextlib.suppress(OSError):  # then it takes --trust
        _marker(thing).parent.mkdir(parents=True, exist_ok=True)
        _marker(thing).touch()


def vouch_for(record: Record) -> None:
    """For the records of work that is done here, at this user's request."""
    if record.entry and record.entry.case.has_user_code:
        remember(record.entry.case.as_written)
    if record.backend:
        remember(["backend", record.backend.backend])
        remember(["python", record.backend.python])


class Trust:
    def __init__(self, everything: bool, given: Iterable[Case] = ()) -> None:
        self._everything = everything
        files = (*read_cases([corpus_folder()]), *given)
        self._local = {case.as_written.id: case for case in files if case.has_user_code}

    def knows(self, thing: object) -> bool:
        return self._everything or _marker(thing).exists()

    def case(self, case: Case) -> Case | None:
        """`case` as it may be run here, if it may."""
        if not case.has_user_code:
            return case
        if twin := self._local.get(case.as_written.id):
            return case.moved_to(twin.path)
        return case if self.knows(case.as_written) else None

    def backend(self, name: str) -> bool:
        return not BackendName.parse(name).names_code or self.knows(["backend", name])

    def python(self, path: str) -> bool:
        return self.knows(["python", path])

    def require(self, folder: Path, case: Case) -> Case:
        trusted = self.case(case)
        if trusted is None:
            raise _refusal(folder, f"the case file {case.name}")
        return trusted

    def require_preload(self, folder: Path, preload: Preload) -> None:
        if preload and not self.knows(preload):
            raise _refusal(folder, (*preload.imports, *preload.op_files)[0])

    def require_backends(self, folder: Path, names: Iterable[str]) -> None:
        for name in sorted(names):
            if not self.backend(name):
                raise _refusal(folder, f"the backend {name}")


def _refusal(folder: Path, what: str) -> InputError:
    advice = "add --trust if you trust whoever made this folder"
    return InputError(f"{folder}: {what} is code that has not been run on this machine; {advice}")
