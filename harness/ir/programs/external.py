"""An op that the registry lacks: a user's own, or an ATen overload from a captured graph."""

import functools
import re
from dataclasses import dataclass, replace

from harness.ops.op import Op, Tag
from harness.ops.registry import ops

_PATH = r"[A-Za-z_]\w*(\.[A-Za-z_]\w*|\[\d+\]|\['\w+'\])*"
_ATEN = r"torch\.ops\.aten\.(\w+)\.\w+"
_MOST_ARGUMENTS = 64


@dataclass(frozen=True, slots=True)
class External:
    """A worker calls a user's op only if an op file of its own run has it. So a case stays data."""

    module: str  # what has to be imported for it
    writes: tuple[str, ...] = ()  # the positions and keywords of the arguments that it changes
    is_view: bool = False
    is_value: bool = False  # an argument that is no literal: it is named, and not called

    def check(self, spelling: str) -> None:
        for text in (spelling, self.module):
            if not re.fullmatch(_PATH, text, re.ASCII):
                raise ValueError(f"{text!r:.60} is no dotted name")


def aten_name(spelling: str) -> str:
    """`add` for `torch.ops.aten.add.Tensor`, and nothing for any other kind of spelling."""
    found = re.fullmatch(_ATEN, spelling)
    return found[1] if found else ""


def label_of(spelling: str) -> str:
    return spelling.removeprefix("torch.ops.").removesuffix(".default")


@functools.cache
def op_of(spelling: str, external: External) -> Op:
    name = aten_name(spelling)
    op = ops().get(f"aten::{name}") or Op(f"::{name or label_of(spelling)}")
    op = replace(op, family="getitem") if name == "slice" else op
    positions = tuple(map(str, range(_MOST_ARGUMENTS)))
    tags = (*op.tags, *([Tag.VIEW] if external.is_view else []))
    return replace(op, parameters=positions, writes=external.writes, tags=tags)
