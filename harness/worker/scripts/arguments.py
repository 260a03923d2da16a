"""The three ways in which a script comes by a call's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.ir.case import GeneratedCase
from harness.ir.constructs.construct import tuple_source
from harness.ir.source import call_lines
from harness.ir.tensors.inputs import View
from harness.ir.tensors.source import lazy_source, storage_source, view_source
from harness.worker.backends.interface.route import Imported
from harness.worker.oracle.calls.sequence import TakeArguments
from harness.worker.oracle.tensors import tensors_in
from harness.worker.scripts.checks import spot_source, whole_storage
from harness.worker.scripts.devices import literals_on, moved
from harness.worker.scripts.form import Form
from harness.worker.scripts.literals import literal


@dataclass(frozen=True)
class Made:
    """From the case's own `make_inputs` or `make_calls`."""

    form: Form

    def opening(self) -> list[str]:
        return [f"calls = {self.made('make_calls')}"] if self.form.defines("make_calls") else []

    def lines(self, call: int, step: TakeArguments) -> list[str]:
        given = f"calls[{call}]" if self.form.defines("make_calls") else self.made("make_inputs")
        return [f"args = {given}", *self._feeding(step)]

    def call(self, call: int) -> str:
        return "f(*args)"

    def after(self, call: int) -> list[str]:
        return []

    def made(self, maker: str) -> str:
        if self.form.has_device:
            return f"{self.form.preamble.name(moved)}({maker}(), device)"
        return f"{maker}()"

    def _fed(self, step: TakeArguments) -> dict[int, str]:
        """By position, those that come from the result of the call before."""
        if not step.fed:
            return {}
        first = self.form.expected[0].outputs
        tensors = [output for output in first if output.values is not None and not output.is_number]
        copy = ".clone()" if step.copies else ""
        preamble = self.form.preamble
        return {at: spot_source(tensors[of].spot, preamble) + copy for at, of in step.fed.items()}

    def _feeding(self, step: TakeArguments) -> list[str]:
        pairs = self._fed(step).items()
        return [f"args = (*args[:{at}], {text}, *args[{at + 1}:])" for at, text in pairs]


@dataclass(frozen=True)
class Named(Made):
    """Written out, each under its own name."""

    case: GeneratedCase

    def opening(self) -> list[str]:
        return []

    def lines(self, call: int, step: TakeArguments) -> list[str]:
        form, case, names = self.form, self.case, self.case.arguments
        literals = literals_on("device") if form.has_device else literal
        fed = {names[at]: text for at, text in self._fed(step).items()}
        own = [name for name in names if name not in fed]
        lines = call_lines(case.calls[call], case.program, own, literals)
        lines += [f"{name} = {text}" for name, text in fed.items()]
        if "state" in form.groups or (not form.names and form.groups - {"result"}):
            lines.append(f"args = {tuple_source(names)}")
        return lines

    def call(self, call: int) -> str:
        return f"f({', '.join(self.case.arguments)})"


@dataclass(frozen=True)
class Carved(Made):
    """Views that are made from flat storages, on the device or inside the route."""

    def opening(self) -> list[str]:
        return []

    def lines(self, call: int, step: TakeArguments) -> list[str]:
        placed, names = self.form.placed[call], self._names(call)
        views = (
            view_source(f"s{p.storage}", p.storage_size, p.layout, exact=False) for p in placed
        )
        # The backend's inputs were views, and these paths treat a view otherwise than its base.
        arguments = self._arguments(call, [f"{v}[:]" if v in names else v for v in views])
        if self.form.inputs == "storages":
            return [*self._storages(call), f"views = lambda {', '.join(names)}: {arguments}"]
        return [*self._storages(call), f"args = {arguments}", *self._feeding(step)]

    def call(self, call: int) -> str:
        if self.form.inputs == "storages":
            return f"wrap(lambda *s: f(*views(*s)))({', '.join(self._names(call))})"
        return super().call(call)

    def after(self, call: int) -> list[str]:
        if self.form.inputs == "storages" and "arguments" in self.form.groups:
            return [f"args = views({', '.join(self._names(call))})"]
        return []

    def _names(self, call: int) -> list[str]:
        return [f"s{home}" for home in dict.fromkeys(p.storage for p in self.form.placed[call])]

    def _storages(self, number: int) -> list[str]:
        form = self.form
        upload = ".to(device)" if form.has_device else ""
        if case := form.spelled_out:
            call = case.calls[number]
            storages = {view.storage: call.storages[view.storage] for view in call.views}.items()
            texts = (literal(call, at, (s.size,)) or storage_source(s) for at, s in storages)
            return [f"s{home} = {text}{upload}" for home, text in enumerate(texts)]
        homes = [p.storage for p in form.placed[number]]
        given = f"make_calls()[{number}]" if form.defines("make_calls") else "make_inputs()"
        storage, tensors = map(form.preamble.name, (whole_storage, tensors_in))
        return [f"given = {given}"] + [
            f"s{home} = {storage}({tensors}(given)[{homes.index(home)}].detach()){upload}"
            for home in dict.fromkeys(homes)
        ]

    def _arguments(self, number: int, views: Sequence[str]) -> str:
        form, wants_grad = self.form, self.form.backend.contract.gradients
        if form.case.data is None:
            pick = "rest.pop(0).requires_grad_(x.requires_grad)" if wants_grad else "rest.pop(0)"
            mapped = form.preamble.name(Imported("torch.utils._pytree:tree_map_only"))
            return f"{mapped}(torch.Tensor, lambda x, rest=[{', '.join(views)}]: {pick}, given)"
        call, texts = form.case.data.calls[number], {}
        given = {at: view for at, view in enumerate(call.views) if view.role == "argument"}
        for text, (at, view) in zip(views, given.items(), strict=True):
            texts[at] = lazy_source(text, _as_rebuilt(view))
            if view.requires_grad and wants_grad:
                texts[at] += ".requires_grad_()"
        for at, of in call.repeats.items() if form.inputs == "uploaded" else ():
            texts[at] = f"x{of}"
            texts[of] = texts[of] if ":=" in texts[of] else f"(x{of} := {texts[of]})"
        numbers = (str(n.literal) for n in call.numbers if n.role == "argument")
        return tuple_source([*texts.values(), *numbers])


def arguments_for(form: Form) -> Made:
    if form.starts_from_storages:
        return Carved(form)
    return Named(form, form.inlined) if form.inlined else Made(form)


def _as_rebuilt(view: View) -> View:
    """Rebuilt from its storage, an imaginary part is a view with the negative bit."""
    return replace(view, lazy="neg") if view.lazy == "imag" else view
