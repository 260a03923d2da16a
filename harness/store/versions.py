"""The version in which each format is written. Every earlier one can still be read."""

CASE_VERSION = 2  # 1 held a program as lines of Python
RECORDS_VERSION = 2  # likewise, and it had other names for some fields
KNOWN_VERSION = 2  # likewise
RUN_JSON_VERSION = 1
SIGNATURE_VERSION = 1  # it is part of every finding's id


def require_readable(version: object, newest: int) -> None:
    if type(version) is not int:
        raise ValueError(f"version: expected an integer, found {version!r:.20}")
    if version > newest:
        raise ValueError(f"format version {version!r:.20} needs a newer stridediff")
    if version < 1:
        raise ValueError(f"there is no format version {version!r:.20}")
