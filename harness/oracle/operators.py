"""What the shadow run needs to know about ATen operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.oracle.tensors import tensors_in


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each output element is a copy of one input element, or a constant.
MOVEMENT = _names("""
    clone copy _to_copy cat stack flip roll repeat rot90 tril triu index index_select gather take
    _unsafe_index index_put _unsafe_index_put _index_put_impl index_copy index_fill scatter put
    masked_fill masked_scatter masked_select where fill zero slice_scatter select_scatter
    diagonal_scatter as_strided_scatter constant_pad_nd diag_embed embedding _unsafe_view im2col
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle block_diag slice_backward
    select_backward diagonal_backward lift_fresh_copy view_copy permute_copy t_copy transpose_copy
    expand_copy narrow_copy slice_copy select_copy squeeze_copy unsqueeze_copy diagonal_copy
    as_strided_copy unfold_copy alias_copy unbind_copy split_with_sizes_copy _foreach_copy
""")
# Arguments that say where to move, not what.
SELECTORS = _names("index indices mask condition repeats")
# The values of these operators' `self` are not read.
OVERWRITES = _names("copy fill zero")
CONSTANT = _names("""
    zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full scalar_tensor eye
""")
UNINITIALISED = _names("""
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided
""")
# These never round, whatever they are given.
SELECTING = _names("""
    neg abs relu sign sgn floor ceil trunc round maximum minimum fmax fmin clamp clamp_min clamp_max
    hardtanh threshold copysign amax amin aminmax max min sort topk kthvalue median nanmedian mode
    cummax cummin max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
    adaptive_max_pool3d conj_physical _conj_physical complex nan_to_num heaviside
""")
# Comparisons and searches: exact operands give one right answer.
TESTING = _names("""
    eq ne lt le gt ge isnan isinf isposinf isneginf signbit logical_and logical_or logical_xor
    logical_not any all argmax argmin nonzero count_nonzero searchsorted bucketize isin equal
    _local_scalar_dense
""")
# These may return a zero of either sign.
ANY_ZERO = _names("""
    relu maximum minimum fmax fmin max min amax amin clamp clamp_min clamp_max sum mean cumsum mm
    bmm mv dot
""")
# Every implementation gets these right when the true result fits the type.
CORRECTLY_ROUNDED = _names("add sub rsub mul")
# These give indices, along a dim or within a window, and may choose among equal values.
PICKS_ALONG_DIM = _names("""
    argmax argmin max min sort topk kthvalue median nanmedian mode cummax cummin
""")
PICKS_IN_WINDOW = _names("""
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
    fractional_max_pool2d fractional_max_pool3d
""")
# Factorisations, and the positions of their results that are not unique.
FACTORS = {
    "_linalg_svd": (0, 2),
    "_linalg_eigh": (1,),
    "linalg_eig": (0, 1),
    "_linalg_eigvals": (0,),
    "linalg_eigvals": (0,),
    "linalg_qr": (0, 1),
    "geqrf": (0, 1),
}


@dataclass(frozen=True, slots=True)
class Invocation:
    """One call of an operator, with its arguments by name."""

    op: Any
    arguments: dict[str, Any]

    @classmethod
    def bind(cls, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Invocation":
        names = (argument.name for argument in op._schema.arguments)
        return cls(op, {**dict(zip(names, args, strict=False)), **kwargs})

    @property
    def name(self) -> str:
        """The same for an operator's functional, in-place and out= forms."""
        name: str = self.op.overloadpacket.__name__
        return name if name.endswith("__") else name.removesuffix("_")

    def get(self, name: str, fallback: Any = None) -> Any:
        defaults = {a.name: a.default_value for a in self.op._schema.arguments}
        value = self.arguments.get(name, defaults.get(name))
        return fallback if value is None else value

    @property
    def written(self) -> list[Tensor]:
        schema = self.op._schema.arguments
        names = [a.name for a in schema if a.alias_info and a.alias_info.is_write]
        if "batch_norm" in self.name and self.get("training"):  # its schema does not admit to this
            names = [
                "running_mean",
                "running_var",
                *(n for n in names if not n.startswith("running")),
            ]
        return tensors_in([self.arguments.get(name) for name in names])

    @property
    def read(self) -> list[Tensor]:
        """The tensors whose values matter."""
        if self.name in CONSTANT | UNINITIALISED:
            return []
        skipped = {a.name for a in self.op._schema.arguments if a.is_out}
        if self.name in OVERWRITES:
            skipped.add("self")
        return tensors_in([value for name, value in self.arguments.items() if name not in skipped])

    @property
    def is_view(self) -> bool:
        returns = self.op._schema.returns
        aliases = any(value.alias_info and not value.alias_info.is_write for value in returns)
        return aliases or torch.Tag.inplace_view in self.op.tags or self.name == "_unsafe_view"

    @property
    def is_pointwise(self) -> bool:
        return torch.Tag.pointwise in self.op.tags

    @property
    def is_movement(self) -> bool:
        return self.name in MOVEMENT and not self.get("accumulate") and not self.get("reduce")

    @property
    def is_random(self) -> bool:
        switched_off = self.get("dropout_p") == 0 or False in (
            self.get("train"),
            self.get("training"),
        )
        return torch.Tag.nondeterministic_seeded in self.op.tags and not switched_off

    def __call__(self, change: Callable[[str, Any], Any] = lambda _, value: value) -> Any:
        """Run the operator, with `change(name, leaf)` in the place of each argument's leaves."""
        changed = {
            name: pytree.tree_map(lambda leaf, name=name: change(name, leaf), value)
            for name, value in self.arguments.items()
        }
        keywords = {a.name for a in self.op._schema.arguments if a.kwarg_only}
        positional = [value for name, value in changed.items() if name not in keywords]
        return self.op(*positional, **{n: v for n, v in changed.items() if n in keywords})
