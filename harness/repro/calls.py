"""The body of a script's `run`: it builds the arguments, and makes the calls that the bug needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.backends.base import Backend
from harness.backends.route import Imported
from harness.ir.case import Case, GeneratedCase
from harness.ir.constructs import indented, tuple_source
from harness.ir.layout import Placed
from harness.ir.node import Node
from harness.ir.tensor_source import lazy_source, storage_source, view_source
from harness.oracle.loading import Loaded
from harness.oracle.tensors import tensors_in
from harness.protocol.verdict import Diff, Kind
from harness.repro.checks import FAILURES, leaf_behind, spot_source, whole_storage
from harness.repro.quoting import Preamble


@dataclass(frozen=True, slots=True)
class Calls:
    case: Case
    loaded: Loaded
    placed: Sequence[Sequence[Placed]]
    backend: Backend
    diff: Diff
    preamble: Preamble

    @property
    def starts_from_storages(self) -> bool:
        return self.backend.inputs in ("uploaded", "storages")

    @property
    def spelled_out(self) -> GeneratedCase | None:
        """The case, if its storages are written out here, so that it needs no `make_inputs`."""
        if not (self.starts_from_storages and isinstance(self.case, GeneratedCase)):
            return None
        return self.case if all(call.is_plain for call in self.case.calls) else None

    @property
    def has_backward(self) -> bool:
        matters = self.diff.kind in (*FAILURES, Kind.GRAD)
        return self.loaded.backward and self.backend.contract.gradients and matters

    def lines(self) -> list[str]:
        # Each side has to draw the same inputs.
        lines = ["torch.manual_seed(1)"] * (not self.case.is_data)
        lines += ["torch.set_default_device(device)"] * (self.backend.inputs == "moved")
        lines += self._on_storages() if self.starts_from_storages else self._on_arguments()
        if self.backend.barrier and self.diff.kind in FAILURES:
            lines.append(self.preamble.call(self.backend.barrier))
        return lines

    def _has(self, name: str) -> bool:
        return name in self.loaded.namespace

    @property
    def _count(self) -> int | None:
        """How many calls it takes, if we know."""
        if self.diff.kind in (Kind.CRASH, Kind.TIMEOUT, Kind.STALE_OUTPUT):
            return None
        return (self.diff.call - 1) // self.backend.contract.repeats + 1

    def _on_arguments(self) -> list[str]:
        call = self._repeated() if self.backend.contract.repeats > 1 else self._call("f(*args)")
        if not self._has("make_calls"):
            return ["args = make_inputs()", *self._hook(0), *call]
        if self.diff.kind == Kind.STALE_OUTPUT and self.diff.spots and not self._hook(0):
            return [f"result = [f(*args) for args in make_calls()][{self.diff.call - 1}]"]
        calls = "make_calls()" + f"[:{self._count}]" * (self._count not in (None, len(self.placed)))
        if self.diff.kind == Kind.STALE_OUTPUT and self.diff.spots:
            body = indented([*self._hook("index"), "results.append(f(*args))"])
            last = f"result = results[{self.diff.call - 1}]"
            return ["results = []", f"for index, args in enumerate({calls}):", *body, last]
        loop = f"index, args in enumerate({calls})" if self._hook(0) else f"args in {calls}"
        return [f"for {loop}:", *indented([*self._hook("index"), *call])]

    def _hook(self, index: object) -> list[str]:
        return [f"before_call({index})"] * bool(self.loaded.hook("before_call"))

    def _call(self, expression: str) -> list[str]:
        lines = [f"result = {expression}"]
        contexts = ["CONTEXT()"] * self._has("CONTEXT")
        contexts += ["torch.device(device)"] * (
            self.backend.inputs == "uploaded" and self._makes_tensors
        )
        if contexts:
            lines = [f"with {', '.join(contexts)}:", *indented(lines)]
        if not self.has_backward:
            return lines
        incoming = "torch.linspace(1, 2, x.numel()).view(x.shape).to(x)"
        if self._has("lay_out_gradient"):
            incoming = f"lay_out_gradient({incoming})"
        lines += [
            f"outputs = [x for x in {self.preamble.name(tensors_in)}(result) if x.requires_grad]",
            f"incoming = [{incoming} for x in outputs]",
        ]
        if self.diff.kind != Kind.GRAD:
            return [*lines, "torch.autograd.backward(outputs, incoming)"]
        leaf = spot_source(self.diff.spots[0], self.preamble)
        if self.diff.field.startswith("leaf"):
            leaf = f"{self.preamble.name(leaf_behind)}({leaf})"
        gradient = f"torch.autograd.grad(outputs, {leaf}, incoming, materialize_grads=True)"
        return [*lines, f"(gradient,) = {gradient}"]

    @property
    def _makes_tensors(self) -> bool:
        """Whether it may make one from nothing, which then has to land on the device."""
        if not isinstance(self.case, GeneratedCase):
            return True
        terms = (term for step in self.case.program.steps for term in (step, *step.terms()))
        return any(isinstance(term, Node) and not term.reads for term in terms)

    def _repeated(self) -> list[str]:
        repeats = self.backend.contract.repeats
        if self._count is not None and not self._has("make_calls"):
            repeats = (self.diff.call - 1) % repeats + 1
        step = [
            f"for x in filter(torch.is_floating_point, {self.preamble.name(tensors_in)}(args)):",
            f"    {self.preamble.name(whole_storage)}(x.detach()).mul_(0.875)",
            *self._call("f(*args)"),
        ]
        return [f"for _ in range({repeats}):  # with fresh values each time", *indented(step)]

    def _on_storages(self) -> list[str]:
        lines = []
        is_stale = self.diff.kind == Kind.STALE_OUTPUT and self.diff.call <= len(self.placed)
        for number, placed in enumerate(self.placed[: self._count]):
            names = [f"s{home}" for home in dict.fromkeys(p.storage for p in placed)]
            lines += [*self._storages(number, placed), *self._hook(number)]
            views = [
                view_source(f"s{p.storage}", p.storage_size, p.layout, exact=False) for p in placed
            ]
            # The backend's inputs were views, and these paths treat a view otherwise than its base.
            arguments = self._arguments(number, [view + "[:]" * (view in names) for view in views])
            if self.backend.inputs == "storages":
                listed = ", ".join(names)
                lines.append(f"views = lambda {listed}: {arguments}")
                lines += self._call(f"wrap(lambda *s: f(*views(*s)))({listed})")
                if any(spot.group == "arguments" for spot in self.diff.spots):
                    lines.append(f"args = views({listed})")
            else:
                lines += [f"args = {arguments}", *self._call("f(*args)")]
            lines += ["earlier = result"] * (is_stale and number == self.diff.call - 1)
        return lines + ["result = earlier"] * is_stale

    def _storages(self, number: int, placed: Sequence[Placed]) -> list[str]:
        upload = ".to(device)" * (self.backend.inputs == "uploaded")
        if case := self.spelled_out:
            used = dict.fromkeys(view.storage for view in case.calls[number].views)
            storages = enumerate(case.calls[number].storages[home] for home in used)
            return [f"s{home} = {storage_source(storage)}{upload}" for home, storage in storages]
        homes = [p.storage for p in placed]
        given = f"make_calls()[{number}]" if self._has("make_calls") else "make_inputs()"
        storage, tensors = map(self.preamble.name, (whole_storage, tensors_in))
        return [f"given = {given}"] + [
            f"s{home} = {storage}({tensors}(given)[{homes.index(home)}].detach()){upload}"
            for home in dict.fromkeys(homes)
        ]

    def _arguments(self, number: int, views: list[str]) -> str:
        wants_grad = self.backend.contract.gradients
        if isinstance(self.case, GeneratedCase):
            given = [view for view in self.case.calls[number].views if view.role == "argument"]
            return tuple_source(
                [
                    lazy_source(text, view)
                    + ".requires_grad_()" * (view.requires_grad and wants_grad)
                    for text, view in zip(views, given, strict=True)
                ]
            )
        pick = "rest.pop(0)" + ".requires_grad_(x.requires_grad)" * wants_grad
        replace = self.preamble.name(Imported("torch.utils._pytree:tree_map_only"))
        return f"{replace}(torch.Tensor, lambda x, rest=[{', '.join(views)}]: {pick}, given)"
