"""The spread of a large case, which has only one pair of perturbed runs.

That pair's errors may cancel in an element, so the other elements have to speak for it.
"""

from torch import Tensor

GAIN = 4  # it takes larger errors for one pair to cross each nearby discontinuity
_FEWEST = 64  # elements whose mean spread can be trusted
_LEAST, _USUAL, _MOST = 3, 5, 32  # times the typical spread


def pooled(spread: Tensor, size: Tensor) -> tuple[Tensor, float]:
    """Each element's spread, and the widest if any element may be that far off."""
    finite = spread.nan_to_num(0, 0)
    widest, relative = float(finite.max()), (finite / size).nan_to_num_(0, 0)
    most = (relative.max() * size).clamp_(max=widest).where(size > 0, widest)
    if (finite > 0).sum() >= _FEWEST:
        typical = _typical(finite).maximum(size * relative[finite > 0].median())
        if (tail := float((finite / typical).max())) <= _MOST:
            # The longer the tail, the further an element may lie beyond what its own pair shows.
            least = max(_LEAST, (tail / _USUAL) ** 2) * typical
            return spread.maximum(most.minimum(least)) / GAIN, 0.0
    return spread.maximum(most), widest  # some lie at a step or a pole, and so may others


def _typical(spread: Tensor) -> Tensor:
    """The mean, scaled by that of the element's slice along each dim. Rows may differ in scale."""
    is_moved = spread > 0
    typical = mean = spread.sum() / is_moved.sum()
    for dim in range(spread.dim() if spread.dim() > 1 else 0):
        others = [other for other in range(spread.dim()) if other != dim]
        sums, counts = (x.sum(others, keepdim=True) for x in (spread, is_moved))
        typical = typical * (sums / counts / mean).where(counts >= _FEWEST, 1)
    return typical
