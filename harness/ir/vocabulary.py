"""Every name that a step may use. A stored case is data: it can run these and nothing else."""

import functools
from pathlib import Path

PATH = Path(__file__).with_name("vocabulary.txt")


@functools.cache
def words() -> frozenset[str]:
    """Whole paths such as `torch.linalg.norm`, and tensor attributes such as `.add_`."""
    return frozenset(PATH.read_text(encoding="utf-8").split())
