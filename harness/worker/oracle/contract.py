"""What a backend can be held to."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Contract:
    # "order": a view of an intermediate keeps only the order of its strides, and not its offset.
    layout: Literal["exact", "order", "none"] = "exact"
    strides: bool = True  # these two narrow `layout`
    offsets: bool = True
    values: bool = True
    state: bool = True  # a module's parameters and buffers can be read after the call
    side_effects: bool = True  # so can `.grad`, `state()`, containers, and what `fn` closes over
    aliasing: bool = True  # outputs share storage with inputs, and each other, as they do in eager
    input_metadata: bool = True  # a change to an input's shape reaches the caller
    gradients: bool = True
    grad_mode: bool = True  # False: it only takes effect under no_grad, so both sides run there
    requires_grad: bool = True  # False: gradients are compared, but not this flag
    inference_mode: bool = True  # False: no_grad stands in for it, on both sides
    keeps_outputs: bool = True  # a later call leaves earlier outputs alone
    same_draws: bool = False  # it draws the very random numbers that eager does
    repeats: int = 1  # calls in a row with each layout, with fresh values each time

    @property
    def shares_state(self) -> bool:
        """Whether a write to a tensor that `fn` holds reaches the backend, which may have copies."""
        return self.state and self.side_effects
