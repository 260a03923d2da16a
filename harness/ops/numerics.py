"""How ATen's operators round, and what PyTorch leaves open about their results.

The in-place and out= forms of an operator share the facts of its plain form.
"""

from harness.ops.op import Op, Tag, aten

OPS = (
    *aten(
        """clone copy _to_copy cat stack flip roll repeat rot90 tril triu index index_select gather
        take _unsafe_index index_put _unsafe_index_put _index_put_impl index_copy index_fill
        scatter put masked_fill masked_scatter masked_select where fill zero slice_scatter
        select_scatter diagonal_scatter as_strided_scatter constant_pad_nd diag_embed embedding
        _unsafe_view im2col reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
        replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle
        block_diag slice_backward select_backward diagonal_backward lift_fresh_copy view_copy
        permute_copy t_copy transpose_copy expand_copy narrow_copy slice_copy select_copy
        squeeze_copy unsqueeze_copy diagonal_copy as_strided_copy unfold_copy alias_copy
        unbind_copy split_with_sizes_copy _foreach_copy""",
        Tag.MOVEMENT,
    ),
    *aten("copy fill zero", Tag.OVERWRITES),
    *aten(
        """zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full scalar_tensor
        eye""",
        Tag.CONSTANT,
    ),
    *aten(
        """empty empty_like empty_strided empty_permuted new_empty new_empty_strided""",
        Tag.UNINITIALISED,
    ),
    *aten(
        """neg abs relu sign sgn floor ceil trunc round maximum minimum fmax fmin clamp clamp_min
        clamp_max hardtanh threshold copysign amax amin aminmax max min sort topk kthvalue
        median nanmedian mode cummax cummin max_pool2d_with_indices max_pool3d_with_indices
        adaptive_max_pool2d adaptive_max_pool3d conj_physical _conj_physical complex nan_to_num
        heaviside""",
        Tag.SELECTING,
    ),
    *aten(
        """eq ne lt le gt ge isnan isinf isposinf isneginf signbit logical_and logical_or
        logical_xor logical_not any all argmax argmin nonzero count_nonzero searchsorted
        bucketize isin equal _local_scalar_dense""",
        Tag.TESTING,
    ),
    *aten(
        """relu maximum minimum fmax fmin max min amax amin clamp clamp_min clamp_max sum mean
        cumsum mm bmm mv dot""",
        Tag.ANY_ZERO,
    ),
    *aten("add sub rsub mul", Tag.CORRECTLY_ROUNDED),
    *aten(
        """argmax argmin max min sort topk kthvalue median nanmedian mode cummax cummin""",
        Tag.PICKS_ALONG_DIM,
    ),
    *aten(
        """max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
        fractional_max_pool2d fractional_max_pool3d""",
        Tag.PICKS_IN_WINDOW,
    ),
    *(
        Op(f"aten::{name}", writes=("running_mean", "running_var"))
        for name in ("_batch_norm_with_update", "cudnn_batch_norm", "miopen_batch_norm")
    ),
    *aten("fill masked_fill index_fill", Tag.FILLS),
    *aten(
        """scatter index_copy put index_put _unsafe_index_put _index_put_impl""",
        open_answer="repeated_indices",
    ),
    *aten("max_unpool2d max_unpool3d", open_answer="repeated_unpool_indices"),
    *aten(
        """_unsafe_index _unsafe_masked_index _unsafe_masked_index_put_accumulate""",
        open_answer="unchecked_indices",
    ),
    *aten("_embedding_bag _embedding_bag_forward_only", open_answer="indices_in_no_bag"),
    *aten("pow", open_answer="integer_power"),
    *aten("_to_copy copy", open_answer="converted_float"),
    *aten("signbit copysign", open_answer="sign_of_nan"),
    *aten("_linalg_svd", open_answer="singular_vectors"),
    *aten("_linalg_eigh", open_answer="eigenvectors"),
    *aten("linalg_eig _linalg_eigvals linalg_eigvals linalg_qr geqrf", open_answer="factors"),
)
