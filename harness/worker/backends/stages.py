"""The stages that lead up to inductor."""

from harness.worker.backends.compiler.compiled import Compiled
from harness.worker.oracle.contract import Contract


class Dynamo(Compiled):
    compiler = "eager"


class AotEager(Compiled):
    compiler = "aot_eager"


class Decompositions(Compiled):
    compiler = "aot_eager_decomp_partition"
    contract = Contract(layout="none")  # inductor restores the strides that decompositions lose

    def prepare(self) -> None:
        self.takes_extra_calls = self.device == "cpu"
        super().prepare()
