"""What a script has to show, and the form that this allows it to take."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from harness.ir.case import Case, GeneratedCase
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Placed
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Diff, Kind
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Lazy, OwnReference
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.objects import state_of
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Backward, Turn, sequence
from harness.worker.oracle.calls.snapshots import STRUCTURE
from harness.worker.oracle.tensors import read
from harness.worker.scripts.checks import FAILURES
from harness.worker.scripts.literals import literal
from harness.worker.scripts.quoting import Preamble

_AT_ANY_CALL = (Kind.CRASH, Kind.TIMEOUT, Kind.STALE_OUTPUT)  # whichever call the diff names


@dataclass(frozen=True)
class Form:
    case: Case
    loaded: Loaded
    placed: Sequence[Sequence[Placed]]
    backend: Backend
    diff: Diff
    expected: Sequence[Observation]  # what eager did
    has_barriers: bool = False  # before and after each call, if the backend is lazy
    preamble: Preamble = field(default_factory=Preamble)

    @functools.cached_property
    def turns(self) -> list[Turn]:
        """The worker's, as far as the diff needs them, and without their repeats."""
        turns = sequence(self.loaded, self.backend.contract, len(self.placed))
        return [turn for turn in turns if not turn.repeat][: self.count]

    @property
    def count(self) -> int | None:
        """How many calls it takes, if we know."""
        if self.diff.kind in _AT_ANY_CALL or self.guarded_side:
            return None
        return (self.diff.call - 1) // self.backend.contract.repeats + 1

    @property
    def is_repeated(self) -> bool:
        is_first = self.diff.call == 1 and self.diff.kind not in _AT_ANY_CALL
        return self.backend.contract.repeats > 1 and not is_first

    @property
    def has_backward(self) -> bool:
        matters = self.diff.kind in (*FAILURES, Kind.GRAD) and self.diff.kind != Kind.CONTRACT
        return matters and Backward() in self.turns[0].steps

    @property
    def groups(self) -> set[str]:
        """Where the values that differ are."""
        return {spot.group for spot in self.diff.spots}

    @property
    def inputs(self) -> str:
        return self.backend.placement.inputs

    @property
    def starts_from_storages(self) -> bool:
        return self.inputs in ("uploaded", "storages")

    @property
    def has_device(self) -> bool:
        """Whether `run` takes one."""
        return self.backend.placement.script_device != "cpu"

    @property
    def barrier(self) -> Route | None:
        return self.backend.barrier if isinstance(self.backend, Lazy) else None

    @property
    def reference_route(self) -> Route:
        return self.backend.reference_route() if isinstance(self.backend, OwnReference) else Route()

    @property
    def guarded_side(self) -> str:
        sides = {fault: side for side, fault in GUARD_PAGE_FAULTS.items()}
        return "" if self.has_device else sides.get(self.diff.actual, "")

    @functools.cached_property
    def plain(self) -> GeneratedCase | None:
        """The case, if it is a plain function whose inputs can be written out."""
        return None if self.case.data is None or self.case.data.is_module else self.case.data

    @property
    def takes_plain_tensors(self) -> bool:
        """Whether it is a function of nothing but tensors that have memory."""
        if self.plain is None or self.plain.program.numbers:
            return False
        calls = self.plain.calls
        has_memory = all(size for call in calls for size in call.sizes)
        return has_memory and all(view.lazy != "zero" for call in calls for view in call.views)

    @functools.cached_property
    def spelled_out(self) -> GeneratedCase | None:
        """The case, if its storages are written out here, so that it needs no `make_inputs`."""
        case = self.plain
        if not (case and self.starts_from_storages and all(map(_can_be_spelled, case.calls))):
            return None
        # An imaginary part lies in a complex tensor's storage, and not in the one that the case lists.
        return None if any(view.lazy == "imag" for c in case.calls for view in c.views) else case

    @functools.cached_property
    def inlined(self) -> GeneratedCase | None:
        """The case, if each call is written out here, with its inputs by name."""
        case = self.plain
        if case is None or self.is_repeated or self.starts_from_storages:
            return None
        if self.has_device and not all(map(_can_be_spelled, case.calls)):
            return None
        return None if "f" in case.arguments else case  # `run` has an `f`

    @property
    def names(self) -> Sequence[str]:
        """Of the arguments, where they are not in `args`."""
        case = self.inlined
        return case.arguments if case and self.inputs != "replaced" else ()

    @functools.cached_property
    def has_outer_state(self) -> bool:
        """Whether a call may change something that a copy of `fn` would share."""
        held = state_of(self.loaded.fn, (), self.loaded.namespace).items()
        names = [name for name, value in held if isinstance(value, Tensor)]
        names += [s.name for c in self.expected for s in c.state if not s.is_unchanged]
        own = ("fn.", "args[", f"{STRUCTURE}fn.", f"{STRUCTURE}args[")
        is_shared = any(not f"{name}.".startswith(own) for name in names)
        return is_shared or any(map(self.loaded.hook, ("state", "before_call")))

    @functools.cached_property
    def restores_state(self) -> bool:
        """Whether it makes the calls many times, and they change a tensor that `fn` holds."""
        if not (self.diff.runs and self.backend.contract.shares_state):
            return False
        held = state_of(self.loaded.fn, (), self.loaded.namespace)
        after = (
            s for s in self.expected[-1].state if not (s.is_number or s.name.startswith("args["))
        )
        return any(
            not (torch.is_tensor(held.get(s.name)) and torch.equal(read(held[s.name]), s.values))
            for s in after
            if s.values is not None
        )

    @property
    def other_generators(self) -> list[str]:
        """The modules besides torch whose random numbers the case may take."""
        words = set(re.findall(r"\w+", self.case.code))
        return [name for name in ("random", "numpy.random") if words >= set(name.split("."))]

    def defines(self, name: str) -> bool:
        return name in self.loaded.namespace


def _can_be_spelled(call: Call) -> bool:
    return call.is_plain or all(literal(call, at, (s.size,)) for at, s in enumerate(call.storages))
