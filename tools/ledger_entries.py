"""The entries of the ledger, as `bugs.toml` stores them."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli
import tomlkit

from harness.codec import decode, encode
from harness.errors import InputError
from harness.protocol.verdict import Severity
from harness.store.case_files import read_text

_VERSION = 1


class Need(enum.Enum):
    """What a bug takes, beyond one call on plain inputs."""

    LAYOUT = "layout"  # strides, an offset, or the conjugate or negative bit
    SHARING = "sharing"
    ZERO_SIZE = "zero size"
    STATE = "state across calls"


@dataclass(frozen=True, slots=True)
class Bug:
    name: str  # of its script
    summary: str
    severity: Severity
    stage: str
    raises: str  # words of the script's error, or a signal's name
    finding: str = ""  # the id of its generated case among the shipped known findings
    needs: tuple[Need, ...] = ()
    ordinary: bool = False  # an ordinary model could meet it, through public calls
    same_cause_as: str = ""  # another entry's name
    upstream: tuple[str, ...] = ()  # as in pytorch/pytorch#1
    emulated: bool = False
    confirmed_on: str = ""  # if it is emulated: the GPU and release on which its script has failed
    fails: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Ledger:
    version: int
    bug: tuple[Bug, ...]


def load(folder: Path) -> list[Bug]:
    path = folder / "bugs.toml"
    try:
        ledger = decode(_Ledger, tomli.loads(read_text(path)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if ledger.version != _VERSION:
        raise InputError(f"{path}: format version {ledger.version} needs a newer stridediff")
    return list(ledger.bug)


def save(folder: Path, bugs: Sequence[Bug]) -> None:
    text = tomlkit.dumps(encode(_Ledger(_VERSION, tuple(bugs))))
    (folder / "bugs.toml").write_text(text, encoding="utf-8")
