"""An error's message without what changes from case to case."""

import difflib
import re

from harness.ir.tensors.dtypes import ITEMSIZE

_TYPES = "|".join(
    (*ITEMSIZE, r"(Complex)?(Half|Float|Double)|BFloat16|Bool|Byte|Char|Short|Int|Long")
)
# In this order: bracketed lists, types, and anything with a digit, such as 12, s77 or buf0.
_INCIDENTAL = (
    rf"\[[^\[\]]*\]|\([^()]*\d[^()]*\)|\(\)|\b(torch\.)?({_TYPES})(Tensor)?\b|[\w.+-]*\d[\w.]*"
)
_NAMES = r"""'[^']*'|"[^"]*"|`[^`]*`|\w+((\.|::|_)\w+)+"""
REWORDED = 0.4  # another release may put one error so differently
_MOST_WORDS = 14  # the end of a long message tends to describe the operands


def without_numbers(message: str) -> str:
    """Of `Type: text`, the type and the first words, less sizes and dtypes."""
    kind, _, text = _unwrapped(message).partition(":")
    words = re.findall(r"[A-Za-z_][\w.:]*\w|[A-Za-z]", re.sub(_INCIDENTAL, " ", text))
    return " ".join([f"{kind}:", *words[:_MOST_WORDS]])


def _unwrapped(message: str) -> str:
    """An error on fake tensors is the same error under dynamo."""
    return re.sub(r"^TorchRuntimeError: on fake tensors,? (\w+):?", r"\1:", message)


def gist(message: str) -> str:
    """Less names too."""
    kind, _, text = _unwrapped(message).partition(":")
    return without_numbers(f"{kind}:{re.sub(_NAMES, ' ', text)}")


def are_alike(a: str, b: str, *, least: float = 0.8) -> bool:
    """Whether two messages are of one error. `least` is the share of words that must agree."""
    (kind, *ours), (other, *theirs) = gist(a).split(), gist(b).split()
    return kind == other and difflib.SequenceMatcher(None, ours, theirs).ratio() >= least
