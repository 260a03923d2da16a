"""State that a case can leave switched on in its process, where it would decide the next case."""

import torch


def has_leftovers() -> bool:
    """An error inside `checkpoint`, for one, leaves its hooks in place."""
    return bool(
        _has_saved_tensor_hooks()
        or torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._functorch.peek_interpreter_stack() is not None
        or torch._C._is_any_autocast_enabled()
        or torch.is_inference_mode_enabled()
    )


def _has_saved_tensor_hooks() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("it raises if there are any"):
            return False
    except RuntimeError:
        return True
