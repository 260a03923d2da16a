"""Has the shadow run round inside attention, as a fused kernel does."""

import contextlib
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def attention_in_its_own_type() -> Iterator[None]:
    """Eager picks its kernel by the strides, and its plain one works on halves in float32.

    A backend may rightly pick the fused one, whose scores and their gradients are halves.
    """
    settings = torch.backends.cuda  # they hold on the CPU too
    was_allowed = settings.fp16_bf16_reduction_math_sdp_allowed()
    settings.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        settings.allow_fp16_bf16_reduction_math_sdp(was_allowed)
