"""The ops that a run's op files sample, as a worker has found them."""

from pathlib import Path

from harness.errors import InputError, UnavailableError
from harness.ir.programs.node_data import node_from_data
from harness.ops.samples import CustomSample
from harness.protocol.requests import ReadSamples
from harness.runner.pool import Pool
from harness.store.case_files import read_case

BACKENDS = ("contiguous", "fake", "aot_eager")  # those that catch a kernel's bugs
CASES_FOR_EACH = 60
_READER = "eager"


def custom_samples(pool: Pool) -> dict[str, list[CustomSample]]:
    """By the op's label."""
    found: dict[str, list[CustomSample]] = {}
    for path in pool.preload.op_files:
        if missing := pool.availability(_READER).missing:
            raise UnavailableError(missing)
        answer = pool.ask(ReadSamples(read_case(Path(path)), _READER))
        if not answer.samples:
            raise InputError(f"{path}: its samples cannot be read: {answer.reason}")
        for sample in answer.samples:
            found.setdefault(node_from_data(sample.step).op.label, []).append(sample)
    return found
