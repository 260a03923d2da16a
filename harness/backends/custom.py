"""Any torch.compile backend that a user names."""

from typing import Any

from harness.backends.compiled import Compiled
from harness.backends.refusals import declared
from harness.backends.route import Imported
from harness.codec import decode, encode
from harness.errors import InputError
from harness.oracle.contract import Contract
from harness.oracle.loading import describe_error


class Custom(Compiled):
    """`package.module:callable`, or the name that an entry point gives to one."""

    contract = Contract(layout="order")  # most wrap inductor, or promise no more than it does
    has_caches = True

    def prepare(self) -> None:
        self.compiler = Imported(self.name.compiler)
        try:
            compiler = self.compiler.resolve()
        except Exception as error:
            raise InputError(f"backend {self.name}: {describe_error(error)}") from None
        if not callable(compiler):
            raise InputError(f"backend {self.name}: it is not callable")
        self._adopt_declaration(getattr(compiler, "stridediff", {}))
        super().prepare()

    def _adopt_declaration(self, declared: dict[str, Any]) -> None:
        try:
            terms = dict(declared)
            self._unsupported = tuple(terms.pop("unsupported", ()))
            self.batches = bool(terms.pop("batches", False)) and self.device == "cpu"
            if not all(issubclass(kind, BaseException) for kind in self._unsupported):
                raise ValueError("`unsupported` must hold exception types")
            self.contract = decode(Contract, encode(self.contract) | terms)
        except (TypeError, ValueError) as error:
            raise InputError(f"backend {self.name}: its `stridediff` attribute: {error}") from None

    def refusal(self, error: BaseException) -> str:
        is_listed = isinstance(getattr(error, "inner_exception", error), self._unsupported)
        return declared(error) if is_listed else super().refusal(error)
