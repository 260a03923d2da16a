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
    *aten("index index_select gather take _unsafe_index embedding", Tag.LOOKUP),
    *aten(
        """copy fill zero uniform normal normal_functional random exponential log_normal geometric
        cauchy rand_like randn_like randint_like""",
        Tag.OVERWRITES,
    ),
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
        "sum mean cumsum trace index_add scatter_add dot mv mm bmm addmv addmm addbmm baddbmm",
        Tag.SUMS,
    ),
    *aten(
        "gelu gelu_backward log_sigmoid_backward _log_softmax logsumexp logcumsumexp", Tag.CANCELS
    ),
    *aten(
        """arange linspace hann_window hamming_window blackman_window bartlett_window _fft_r2c
        _fft_c2r _fft_c2c linalg_inv_ex _linalg_solve_ex linalg_lu_solve linalg_pinv linalg_lstsq
        linalg_matrix_exp cholesky_solve cholesky_inverse""",
        Tag.NORMWISE,
    ),
    *aten(
        """native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training
        _batch_norm_no_update _batch_norm_with_update cudnn_batch_norm native_layer_norm
        native_group_norm native_batch_norm_backward batch_norm_backward cudnn_batch_norm_backward
        native_layer_norm_backward native_group_norm_backward _softmax_backward_data
        var_mean std_mean linspace""",
        Tag.DISTRIBUTES,
    ),
    *aten(
        """upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
        upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward
        upsample_bicubic2d_backward""",
        Tag.DISTRIBUTES,
        Tag.INTERPOLATES,
    ),
    *aten(
        """argmax argmin max min sort topk kthvalue median nanmedian mode cummax cummin""",
        Tag.PICKS_ALONG_DIM,
        open_answer="ties_along_dim",
    ),
    *aten("argmax argmin max min", Tag.PICKS_FIRST),
    *aten("cummax cummin", Tag.CUMULATIVE),
    *aten(
        """floor_divide remainder fmod frac hardshrink histc threshold_backward hardtanh_backward
        hardshrink_backward softshrink_backward hardswish_backward hardsigmoid_backward frexp
        nextafter""",
        Tag.DISCONTINUOUS,
    ),
    *aten(
        """div reciprocal rsqrt pow tan exp exp2 expm1 sinh cosh log log2 log10 log1p logit atanh
        erfinv lgamma digamma prod cumprod floor_divide linalg_inv_ex _linalg_solve_ex _linalg_det
        linalg_solve_triangular linalg_cholesky_ex linalg_matrix_exp""",
        Tag.UNBOUNDED,
    ),
    *aten(
        """max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
        fractional_max_pool2d fractional_max_pool3d""",
        open_answer="ties_in_window",
    ),
    *(
        Op(f"aten::{name}", writes=("running_mean", "running_var"))
        for name in ("_batch_norm_with_update", "cudnn_batch_norm", "miopen_batch_norm")
    ),
    *aten(
        """index index_select gather take embedding embedding_renorm _embedding_bag
        _embedding_bag_forward_only index_put _index_put_impl index_add index_copy index_fill
        index_reduce put scatter scatter_add scatter_reduce masked_scatter max_unpool2d max_unpool3d
        _unsafe_index _unsafe_index_put repeat_interleave segment_reduce searchsorted
        nll_loss_forward nll_loss_backward nll_loss2d_forward nll_loss2d_backward multi_margin_loss
        multi_margin_loss_backward multilabel_margin_loss_forward binary_cross_entropy bernoulli
        multinomial poisson normal _assert_async""",
        Tag.ASSERTS,
    ),
    *aten("fill masked_fill index_fill", Tag.FILLS),
    *aten(
        """scatter index_copy put index_put _unsafe_index_put _index_put_impl max_unpool2d
        max_unpool3d""",
        open_answer="repeated_indices",
    ),
    *aten("searchsorted bucketize", open_answer="unsorted_boundaries"),
    *aten("linalg_qr", Tag.FACTORS, open_answer="qr"),
    *aten("geqrf", Tag.FACTORS, open_answer="geqrf"),
    *aten("linalg_lu", Tag.FACTORS, open_answer="lu"),
    *aten("linalg_lu_factor_ex", Tag.FACTORS, open_answer="packed_lu"),
    *aten("_linalg_svd", Tag.FACTORS, open_answer="svd"),
    *aten("_linalg_eigh", Tag.FACTORS, open_answer="eigh"),
    *aten("linalg_eig _linalg_eigvals linalg_eigvals", Tag.FACTORS, open_answer="eig"),
    *aten("rand rand_like uniform", open_answer="uniform"),
    *aten("randn randn_like normal normal_functional", open_answer="normal"),
    *aten("randint randint_like random", open_answer="integers"),
    *aten("native_dropout", open_answer="dropout"),
    *aten("randperm", open_answer="permutation"),
    *aten("multinomial", open_answer="categories"),
    *(
        Op(f"aten::{name}", open_answer=name)
        for name in ("bernoulli", "exponential", "log_normal", "geometric", "poisson", "cauchy")
    ),
    *aten("rrelu_with_noise", open_answer="slopes"),
    *aten(
        """_unsafe_index _unsafe_masked_index _unsafe_masked_index_put_accumulate""",
        undefined="unchecked_indices",
    ),
    *aten("_embedding_bag _embedding_bag_forward_only", undefined="indices_in_no_bag"),
    *aten("div floor_divide remainder fmod", undefined="zero_divisor"),
    *aten(
        """special_chebyshev_polynomial_t special_chebyshev_polynomial_u
        special_chebyshev_polynomial_v special_chebyshev_polynomial_w
        special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u
        special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w
        special_hermite_polynomial_h special_hermite_polynomial_he special_laguerre_polynomial_l
        special_legendre_polynomial_p""",
        undefined="converted_degree",
    ),
    *aten("pow", undefined="integer_power"),
    *aten("_to_copy copy", undefined="converted_float"),
    *aten("signbit copysign", undefined="sign_of_nan"),
    *aten(
        "bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ __ilshift__ __irshift__",
        undefined="wide_shift",
    ),
)
