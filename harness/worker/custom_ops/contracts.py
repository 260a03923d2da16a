"""Runs a case in eager under each check of its custom ops' contracts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.protocol.verdict import Diff, Kind
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.custom_ops.checks import (
    CHECKS,
    NO_FAKE_KERNEL,
    AutogradCheck,
    ContractError,
    FakeKernelCheck,
    under,
)
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.shadow.higher_order import uncompiled

_TORCHS_OWN = {
    "SchemaCheck": "torch._subclasses.schema_check_mode:SchemaCheckMode",
    "FakeKernelCheck": "torch._subclasses:CrossRefFakeMode",
}
UnderModes = Callable[[Callable[[], Sequence[Any]]], list[Observation]]


@dataclass(frozen=True, slots=True)
class Checked:
    has_faked: bool = False  # it called custom ops, and the fake kernel of each has run
    diffs: tuple[Diff, ...] = ()


def route_showing(diff: Diff, run: UnderModes) -> Route:
    """Under the mode that `opcheck` uses, if that sees it too. Ours makes a far longer script."""
    if own := _TORCHS_OWN.get(diff.site):
        if not run(tuple)[-1].error and run(lambda: (Imported(own).resolve()(),))[-1].error:
            return Route(under, {"mode": Imported(own)})
    return Route(under, {"mode": CHECKS[diff.site]})


def check_contracts(run: UnderModes, *, backward: bool, is_sampled: bool) -> Checked:
    """Only an op from an op file must have a fake kernel. A case file may use one that has none."""
    calls, has_faked, diffs = 0, False, []
    for name, check in CHECKS.items():
        if check is AutogradCheck and not backward:
            continue
        mode = check()
        seen = run(lambda mode=mode: (mode, uncompiled()))  # type: ignore[misc]
        calls, error = calls or getattr(mode, "calls", 0), seen[-1].error
        if not calls:
            break
        has_faked |= check is FakeKernelCheck and error is None
        if isinstance(error, ContractError):
            if is_sampled or not any(phrase in str(error) for phrase in NO_FAKE_KERNEL):
                told = describe_error(error)
                note = told.partition(": ")[2]
                diffs.append(
                    Diff(Kind.CONTRACT, "the op", "no error", told, len(seen), note, site=name)
                )
    return Checked(has_faked, tuple(diffs))
