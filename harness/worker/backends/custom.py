"""Any torch.compile backend that a user names."""

from typing import Any

from harness.codec import decode, encode
from harness.errors import InputError
from harness.ir.filter import Filter
from harness.protocol.verdict import DECLARED
from harness.worker.backends.compiler.compiled import Compiled
from harness.worker.backends.interface.refusals import declared, is_raised_in
from harness.worker.backends.interface.route import Imported
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.contract import Contract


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
            refusals = _listed(terms.pop("unsupported", ()))
            self._types = tuple(kind for kind in refusals if not isinstance(kind, str))
            self._phrases = [phrase for phrase in refusals if isinstance(phrase, str)]
            if "" in self._phrases or not all(map(_is_exception_type, self._types)):
                raise ValueError("`unsupported` must hold exception types, or parts of messages")
            self.only, self.without = (_names(terms.pop(key, ())) for key in ("only", "without"))
            self.filter = Filter.parse(only=self.only, without=self.without)
            self.batches = bool(terms.pop("batches", False)) and self.device == "cpu"
            self.takes_extra_calls = self.device == "cpu"
            self.contract = decode(Contract, encode(self.contract) | terms)
        except (TypeError, ValueError) as error:
            raise InputError(f"backend {self.name}: its `stridediff` attribute: {error}") from None

    def refusal(self, error: BaseException) -> str:
        cause = getattr(error, "inner_exception", error)
        for line in str(cause).splitlines():  # the one that tells may be far down
            if any(phrase in line for phrase in self._phrases):
                return f"{DECLARED}{type(cause).__name__}: {line.strip():.300}"
        # If it wraps inductor, that one's NotImplementedError is a missing case, and so a bug.
        is_missing = isinstance(cause, NotImplementedError) and not is_raised_in(cause, "_inductor")
        is_declared = is_missing or isinstance(cause, self._types)
        return declared(error) if is_declared else super().refusal(error)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | type) else list(value)


def _names(value: Any) -> tuple[str, ...]:
    """A dtype or an ATen op may stand for its name."""
    return tuple(filter(None, (n.strip() for item in _listed(value) for n in str(item).split(","))))


def _is_exception_type(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseException)
