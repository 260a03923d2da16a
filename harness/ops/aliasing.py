"""Which ops give views or depend on a layout, and which are one op as far as a signature goes."""

from harness.ops.op import Tag, aten

OPS = (
    *aten("transpose t numpy_T mT permute movedim", Tag.VIEW, family="transpose"),
    *aten("reshape view flatten unflatten ravel reshape_as", Tag.VIEW, family="reshape"),
    *aten("operator::getitem narrow select", Tag.VIEW, family="getitem"),
    *aten("split chunk unbind tensor_split split_with_sizes", Tag.VIEW, family="split"),
    *aten("expand expand_as broadcast_to", Tag.VIEW, family="expand"),
    *aten("real imag view_as_real", Tag.VIEW, family="real"),
    *aten("squeeze unsqueeze diagonal unfold as_strided view_as detach contiguous conj", Tag.VIEW),
    *aten("data", Tag.MAY_RETURN_OPERAND),
    *aten("reshape reshape_as flatten ravel", Tag.VIEW_OR_COPY),
    *aten("unsafe_split unsafe_split_with_sizes unsafe_chunk", Tag.UNTRACKED_VIEWS),
    *aten("as_strided", Tag.STORAGE_RELATIVE),
    *aten("view view_as view_as_real view_as_complex view_copy", Tag.NEEDS_LAYOUT),
    *aten(
        """as_strided as_strided_ as_strided_copy as_strided_scatter resize_ resize_as_ set_ set_data
        stride storage_offset is_contiguous is_set_to data_ptr storage untyped_storage dim_order
        unsqueeze_ squeeze_ t_ transpose_""",
        Tag.READS_LAYOUT,
    ),
    *aten("slice_scatter select_scatter diagonal_scatter", family="slice_scatter"),
    *aten("argmax argmin", Tag.REDUCTION, family="argmax"),
    *aten("amax amin", Tag.REDUCTION, family="amax"),
    *aten("sum mean prod any all var std", Tag.REDUCTION),
    *aten("minimum", family="maximum"),
    *aten("triu", family="tril"),
    *aten("zero_", family="fill_"),
    *aten("t_", family="transpose_"),
    *aten("_foreach_mul _foreach_sub _foreach_maximum", family="_foreach_add"),
    *aten("_foreach_mul_ _foreach_sub_ _foreach_maximum_", family="_foreach_add_"),
)
