"""The user's code that every worker loads first."""

import json
from dataclasses import dataclass

from harness.codec import encode

PRELOAD = "STRIDEDIFF_PRELOAD"


@dataclass(frozen=True, slots=True)
class Preload:
    imports: tuple[str, ...] = ()
    op_files: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.imports or self.op_files)

    @property
    def environment(self) -> dict[str, str]:
        return {PRELOAD: json.dumps(encode(self))}
