"""An entry of the op registry."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal

from harness.ops.samples import Sample

Role = Literal["dim", "size", ""]


def _role(role: Role, parameters: str) -> dict[str, Role]:
    return dict.fromkeys(parameters.split(), role)


# What an integer means, by the name of the parameter that it is passed to.
ROLES = _role("dim", "dim dims dim0 dim1 dim2 dimension axis start_dim end_dim source destination")
ROLES |= _role("size", "size sizes shape output_size normalized_shape kernel_size length start end")
ROLES |= _role("size", "index split_size split_sizes split_size_or_sections n s N C HxW")


class Tag(enum.Enum):
    """A fact about an op."""

    VIEW = enum.auto()
    MAY_RETURN_OPERAND = enum.auto()  # as `to` does, when there is nothing to convert
    VIEW_OR_COPY = enum.auto()  # PyTorch promises neither
    UNTRACKED_VIEWS = enum.auto()  # it returns views, and its schema says that it does not
    STORAGE_RELATIVE = enum.auto()  # it addresses its operand's storage, and not its elements
    READS_LAYOUT = enum.auto()  # with another layout, it is another program
    NEEDS_LAYOUT = enum.auto()  # it may rightly refuse a layout
    REDUCTION = enum.auto()
    MOVEMENT = enum.auto()  # each output element is a copy of one input element, or a constant
    OVERWRITES = enum.auto()  # the values of `self` are not read
    FILLS = enum.auto()  # it writes one value everywhere
    CONSTANT = enum.auto()
    UNINITIALISED = enum.auto()
    SELECTING = enum.auto()  # it never rounds, whatever it is given
    TESTING = enum.auto()  # a comparison or a search: exact operands give one right answer
    ANY_ZERO = enum.auto()  # it may return a zero of either sign
    CORRECTLY_ROUNDED = enum.auto()  # every implementation is exact where the result fits the type
    PICKS_ALONG_DIM = enum.auto()  # it gives indices, and may choose among equal values
    PICKS_FIRST = enum.auto()  # but it promises the first of them
    CUMULATIVE = enum.auto()
    LOOKUP = enum.auto()  # each index decides one part of the output, and no other
    DISCONTINUOUS = enum.auto()  # exact operands lie on one side of each of its steps
    UNBOUNDED = enum.auto()  # operands in a narrow range may give results of any size
    DISTRIBUTES = enum.auto()  # it may multiply out a sum, which can turn an infinity into NaN
    INTERPOLATES = enum.auto()  # its weights come from coordinates, which are rounded too
    SUMS = enum.auto()  # it only adds up its operands' elements, or products of them
    CANCELS = enum.auto()  # its formula subtracts, so its error is relative to its first operand
    NORMWISE = enum.auto()  # its error is relative to the largest element of its result
    FACTORS = enum.auto()  # its error is relative to the whole matrix
    ASSERTS = enum.auto()  # on a GPU, an index or a value out of its range fails an assertion


@dataclass(frozen=True, slots=True)
class Op:
    name: str  # qualified, as in aten::add
    # "torch.add" is a function, ".add" a method, and "{} + {}" a template for the arguments.
    spellings: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()  # the positional ones; further arguments go to the last
    writes: tuple[str, ...] = ()  # the parameters that it changes
    tags: tuple[Tag, ...] = ()
    family: str = ""  # the label that it shares, in a signature, with ops of one implementation
    samples: tuple[Sample, ...] = ()
    open_answer: str = ""  # if several results are valid, their test: a name in oracle/answers
    undefined: str = ""  # if some results have no test, which: a name in oracle/undefined.py

    @property
    def label(self) -> str:
        """Its name in tables, filters and signatures: what people type after `torch.`."""
        first = self.spellings[0] if self.spellings else ""
        named = re.fullmatch(r"(?:torch|\{\})\.([\w.]+)", first)
        return named[1] if named else self.name.partition("::")[2]

    def parameter_at(self, position: int) -> str:
        return self.parameters[min(position, len(self.parameters) - 1)] if self.parameters else ""

    def merged(self, other: "Op") -> "Op":
        """With what `other` knows of the same op."""
        facts = {f.name: getattr(self, f.name) or getattr(other, f.name) for f in fields(self)}
        facts["tags"] = (*self.tags, *other.tags)
        facts["spellings"] = tuple(dict.fromkeys((*self.spellings, *other.spellings)))
        return Op(**facts)


def aten(
    names: str, *tags: Tag, family: str = "", open_answer: str = "", undefined: str = ""
) -> Iterator[Op]:
    """The same facts about each of several ops. A name without a namespace is ATen's."""
    for name in names.split():
        qualified = name if "::" in name else f"aten::{name}"
        yield Op(qualified, tags=tags, family=family, open_answer=open_answer, undefined=undefined)


def base_label(label: str) -> str:
    """One label for an op's plain, in-place and out= forms."""
    label = label.removesuffix("(out=)")
    return label if label.endswith("__") else label.removesuffix("_")
