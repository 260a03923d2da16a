"""The names of the parts of the compiler that a trial can switch off."""

# Each of these is followed by the name of an op, a pattern or a pass. Alone, it stands for all.
DECOMPOSITION, PATTERN, LOWERING = "decomposition ", "pattern ", "lowering "
PASSES = {
    "pre_grad_passes": "pre-grad pass ",
    "joint_graph_passes": "joint-graph pass ",
    "post_grad_passes": "post-grad pass ",
}
KINDS = (DECOMPOSITION, PATTERN, *PASSES.values(), LOWERING)
VECTOR_CODE, FUSION = "vector code", "fusion"
LOOP_TAILS = "vectorised loop tails"
BACKWARD_AUTOCAST = "autocast of the backward pass"
