"""The names of the parts of the compiler that a trial can switch off."""

# Each of these is followed by the name of an op, a pattern or a pass. Alone, it stands for all.
DECOMPOSITION, PATTERN, PASS, LOWERING = "decomposition ", "pattern ", "pass ", "lowering "
KINDS = (DECOMPOSITION, PATTERN, PASS, LOWERING)
VECTOR_CODE, FUSION = "vector code", "fusion"
LOOP_TAILS = "vectorised loop tails"
BACKWARD_AUTOCAST = "autocast of the backward pass"
