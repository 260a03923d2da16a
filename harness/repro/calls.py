"""The body of a script's `run`: it builds the arguments, and makes the calls that the bug needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.backends.base import Backend
from harness.backends.route import Imported, Route
from harness.ir.case import Case, GeneratedCase
from harness.ir.constructs.construct import indented, tuple_source
from harness.ir.inputs import Call, View
from harness.ir.layout import Placed
from harness.ir.source import MODES, call_lines
from harness.ir.tensor_source import lazy_source, storage_source, view_source
from harness.oracle.loading import Loaded
from harness.oracle.observe import Observation, is_differentiable
from harness.oracle.tensors import tensors_in
from harness.protocol.verdict import GUARD_PAGE_FAULTS, Diff, Kind
from harness.repro.checks import FAILURES, leaf_behind, observed, spot_source, whole_storage
from harness.repro.devices import literals_on, moved, waiting_line
from harness.repro.literals import literal
from harness.repro.quoting import Preamble

_AT_ANY_CALL = (Kind.CRASH, Kind.TIMEOUT, Kind.STALE_OUTPUT)  # whichever call the diff names


def _can_be_spelled(call: Call) -> bool:
    return call.is_plain or all(literal(call, at, (s.size,)) for at, s in enumerate(call.storages))


def _as_rebuilt(view: View) -> View:
    """Rebuilt from its storage, an imaginary part is a view with the negative bit."""
    return replace(view, lazy="neg") if view.lazy == "imag" else view


@dataclass(frozen=True, slots=True)
class Calls:
    case: Case
    loaded: Loaded
    placed: Sequence[Sequence[Placed]]
    backend: Backend
    diff: Diff
    preamble: Preamble
    expected: Sequence[Observation]  # what eager did
    barrier: Route | None = None  # to put before and after each call

    @property
    def starts_from_storages(self) -> bool:
        return self.backend.inputs in ("uploaded", "storages")

    @property
    def has_device(self) -> bool:
        """Whether `run` takes one."""
        return self.backend.script_device != "cpu" or self.backend.inputs == "uploaded"

    @property
    def takes_plain_tensors(self) -> bool:
        """Whether it is a function of nothing but tensors that have memory."""
        case = self.case
        if not isinstance(case, GeneratedCase) or case.is_module or case.program.numbers:
            return False
        has_memory = all(size for call in case.calls for size in call.sizes)
        return has_memory and all(view.lazy != "zero" for call in case.calls for view in call.views)

    @property
    def guarded_side(self) -> str:
        sides = {fault: side for side, fault in GUARD_PAGE_FAULTS.items()}
        return "" if self.has_device else sides.get(self.diff.actual, "")

    @property
    def _is_repeated(self) -> bool:
        is_first = self.diff.call == 1 and self.diff.kind not in _AT_ANY_CALL
        return self.backend.contract.repeats > 1 and not is_first

    @property
    def spelled_out(self) -> GeneratedCase | None:
        """The case, if its storages are written out here, so that it needs no `make_inputs`."""
        if not (self.starts_from_storages and isinstance(self.case, GeneratedCase)):
            return None
        is_plain = not self.case.is_module and all(map(_can_be_spelled, self.case.calls))
        # An imaginary part lies in a complex tensor's storage, and not in the one that the case lists.
        is_plain &= all(view.lazy != "imag" for call in self.case.calls for view in call.views)
        return self.case if is_plain else None

    @property
    def inlined(self) -> GeneratedCase | None:
        """The case, if each call is written out here, with its inputs by name."""
        case = self.case
        if self._is_repeated or self.starts_from_storages or not isinstance(case, GeneratedCase):
            return None
        if self.has_device and not all(map(_can_be_spelled, case.calls)):
            return None
        return None if case.is_module or "f" in case.arguments else case  # `run` has an `f`

    @property
    def names(self) -> Sequence[str]:
        """Of the arguments, where they are not in `args`."""
        case = self.inlined
        return case.arguments if case and self.backend.inputs != "replaced" else ()

    @property
    def has_backward(self) -> bool:
        matters = self.diff.kind in (*FAILURES, Kind.GRAD) and self.diff.kind != Kind.CONTRACT
        return self.loaded.backward and self.backend.contract.gradients and matters

    def lines(self) -> list[str]:
        draws = not self.case.is_data or any(seen.generator for seen in self.expected)
        lines = ["torch.manual_seed(1)"] * draws
        lines += self._on_storages() if self.starts_from_storages else self._on_arguments()
        if self._must_wait and not self.backend.barrier:
            lines.append(waiting_line("device"))
        elif self._must_wait and self.backend.barrier:
            lines.append(self.preamble.call(self.backend.barrier))
            # Some errors wait until a tensor is read, in the way that the oracle reads it.
            homes = dict.fromkeys(p.storage for p in self.placed[: self._count][-1])
            held = ", ".join(["result", "args", *(f"s{home}" for home in homes)])
            leaves = self.preamble.name(Imported("torch.utils._pytree:tree_leaves"))
            lines.append(f"for x in filter(torch.is_tensor, {leaves}([{held}])):")
            lines.append("    torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())")
        if self._returns_at_once:
            return lines
        if self.backend.inputs == "replaced" and "arguments" in self._groups:
            lines.append('args = getattr(f, "args", args)')
        if self.starts_from_storages and self.diff.kind == Kind.GUARD:
            return [*lines, "return s" + "".join(filter(str.isdecimal, self.diff.field))]
        return [*lines, f"return {observed(self.diff, self.preamble, self.names)}"]

    @property
    def _groups(self) -> set[str]:
        return {spot.group for spot in self.diff.spots}

    @property
    def _must_wait(self) -> bool:
        return self.has_device and self.diff.kind in FAILURES

    @property
    def _returns_at_once(self) -> bool:
        """Whether the last call's result, or its gradient, is all that is compared."""
        has_one_call = not self._is_repeated and not self._has("make_calls")
        is_direct = (self.inlined or has_one_call) and not (self._must_wait or self.barrier)
        if not is_direct or self.diff.kind == Kind.STALE_OUTPUT:
            return False
        wanted = "gradient" if self.has_backward else "result"
        return observed(self.diff, Preamble(), self.names) == wanted

    def _has(self, name: str) -> bool:
        return name in self.loaded.namespace

    @property
    def _count(self) -> int | None:
        """How many calls it takes, if we know."""
        if self.diff.kind in _AT_ANY_CALL or self.guarded_side:
            return None
        return (self.diff.call - 1) // self.backend.contract.repeats + 1

    def _written_out(self, case: GeneratedCase) -> list[str]:
        names, lines = case.arguments, []
        is_stale = self.diff.kind == Kind.STALE_OUTPUT and bool(self.diff.spots)
        calls = case.calls[: self._count]
        literals = literals_on("device") if self.has_device else literal
        for number, call in enumerate(calls, 1):
            fed = {names[at]: text for at, text in self._fed(number - 1).items()}
            lines += call_lines(call, case.program, [n for n in names if n not in fed], literals)
            lines += [f"{name} = {text}" for name, text in fed.items()]
            lines += [f"args = {tuple_source(names)}"] * (
                "state" in self._groups or (not self.names and bool(self._groups - {"result"}))
            )
            lines += self._call(f"f({', '.join(names)})", number - 1, is_last=number == len(calls))
            lines += ["earlier = result"] * (is_stale and number == self.diff.call)
        return lines + ["result = earlier"] * is_stale

    def _on_arguments(self) -> list[str]:
        if case := self.inlined:
            return self._written_out(case)
        call = self._on_args(0)
        if not self._has("make_calls"):
            return [f"args = {self._made('make_inputs')}", *self._hook(0), *call]
        if self._calls_differ:
            return self._unrolled()
        if self.diff.kind == Kind.STALE_OUTPUT and self.diff.spots and not self._hook(0):
            return [
                f"result = [f(*args) for args in {self._made('make_calls')}][{self.diff.call - 1}]"
            ]
        calls = self._made("make_calls") + f"[:{self._count}]" * (
            self._count not in (None, len(self.placed))
        )
        if self.diff.kind == Kind.STALE_OUTPUT and self.diff.spots:
            body = indented([*self._hook("index"), "results.append(f(*args))"])
            last = f"result = results[{self.diff.call - 1}]"
            return ["results = []", f"for index, args in enumerate({calls}):", *body, last]
        loop = f"index, args in enumerate({calls})" if self._hook(0) else f"args in {calls}"
        return [f"for {loop}:", *indented([*self._hook("index"), *call])]

    def _on_args(self, number: int) -> list[str]:
        return self._repeated(number) if self._is_repeated else self._call("f(*args)", number)

    def _made(self, maker: str) -> str:
        return (
            f"{self.preamble.name(moved)}({maker}(), device)" if self.has_device else f"{maker}()"
        )

    @property
    def _calls_differ(self) -> bool:
        """Whether they need statements of their own, and not only arguments."""
        tracked = {(*("requires_grad" in s.flags for s in c.inputs),) for c in self.expected}
        has_own = self.loaded.has_context_for_each_call or bool(self.loaded.feed_back)
        return has_own or (self.has_backward and len(tracked) > 1)

    def _unrolled(self) -> list[str]:
        lines = [f"calls = {self._made('make_calls')}"]
        is_stale = self.diff.kind == Kind.STALE_OUTPUT and bool(self.diff.spots)
        for number in range(len(self.placed[: self._count])):
            lines += [f"args = calls[{number}]", *self._feeding(number), *self._hook(number)]
            lines += self._on_args(number)
            lines += ["earlier = result"] * (is_stale and number == self.diff.call - 1)
        return lines + ["result = earlier"] * (is_stale and self.diff.call <= len(self.placed))

    def _fed(self, number: int) -> dict[int, str]:
        """The arguments of a call that come from the result of the one before."""
        if not (number and self.loaded.feed_back):
            return {}
        pairs = self.loaded.feed_back.items()
        outputs = [s for s in self.expected[0].outputs if s.values is not None and not s.is_number]
        copy = ".clone()" * (not self.backend.contract.keeps_outputs)
        return {at: spot_source(outputs[of].spot, self.preamble) + copy for at, of in pairs}

    def _feeding(self, number: int) -> list[str]:
        pairs = self._fed(number).items()
        return [f"args = (*args[:{at}], {text}, *args[{at + 1}:])" for at, text in pairs]

    def _context(self, number: int) -> list[str]:
        if isinstance(self.case, GeneratedCase):
            mode = self.case.context or self.case.calls[number].mode
            return [MODES[mode]] if mode else []
        index = str(number) * self.loaded.has_context_for_each_call
        return [f"CONTEXT({index})"] * self._has("CONTEXT")

    def _hook(self, index: object) -> list[str]:
        return [f"before_call({index})"] * bool(self.loaded.hook("before_call"))

    def _call(self, expression: str, number: int, *, is_last: bool = True) -> list[str]:
        is_read = self.has_backward or not self._groups or "result" in self._groups
        is_read &= is_last or self.has_backward or self.diff.kind == Kind.STALE_OUTPUT
        is_read |= bool(self.loaded.feed_back)
        returns = is_last and self._returns_at_once
        prefix = "return " if returns and not self.has_backward else "result = " * is_read
        lines = [prefix + expression]
        contexts = self._context(number)
        contexts += ["torch.device(device)"] * (self.has_device and self.case.makes_tensors)
        if contexts:
            lines = [f"with {', '.join(contexts)}:", *indented(lines)]
        if self.barrier:
            lines = [self.preamble.call(self.barrier), *lines, self.preamble.call(self.barrier)]
        repeats = self.backend.contract.repeats
        seen = self.expected[number * repeats :][:1] if self._calls_differ else self.expected
        results = {(s.name, "requires_grad" in s.flags) for call in seen for s in call.outputs}
        is_asked = self.diff.kind == Kind.GRAD and (
            not self._calls_differ or number + 1 == self._count
        )
        if not self.has_backward or not (is_asked or any(tracked for _, tracked in results)):
            return lines + ["return result"] * (returns and self.has_backward)
        tracked = (sum("requires_grad" in s.flags for s in call.outputs) for call in seen)
        is_cut_off = any(not 0 < call.roots == n for call, n in zip(seen, tracked, strict=True))
        is_cut_off |= is_asked and self.diff.actual == "0"  # the backend may have cut it off
        is_single = results == {("output", True)} and not is_cut_off
        x, roots = ("result", "result") if is_single else ("x", "outputs")
        incoming = f"torch.linspace(1, 2, {x}.numel()).view({x}.shape).to({x})"
        if self._has("lay_out_gradient"):
            incoming = f"lay_out_gradient({incoming})"
        if x != roots:
            tensors = self.preamble.name(tensors_in)
            test = (
                f"{self.preamble.name(is_differentiable)}(x)" if is_cut_off else "x.requires_grad"
            )
            lines.append(f"outputs = [x for x in {tensors}(result) if {test}]")
            incoming = f"[{incoming} for x in outputs]"
        lines.append(f"incoming = {incoming}")
        if not is_asked:
            return [*lines, f"torch.autograd.backward({roots}, incoming)"]
        leaf = spot_source(self.diff.spots[0], self.preamble, self.names)
        if self.diff.field.startswith("leaf"):
            leaf = f"{self.preamble.name(leaf_behind)}({leaf})"
        gradient = f"torch.autograd.grad({roots}, {leaf}, incoming, materialize_grads=True)"
        if is_cut_off:  # there may be no root at all
            gradient = f"torch.autograd.grad([*outputs, {leaf}], {leaf}, [*incoming, {leaf} * 0])"
        return [*lines, f"return {gradient}[0]" if returns else f"(gradient,) = {gradient}"]

    def _repeated(self, number: int) -> list[str]:
        repeats = self.backend.contract.repeats
        if self._count is not None and not self._has("make_calls"):
            repeats = (self.diff.call - 1) % repeats + 1
        step = [
            f"for x in filter(torch.is_floating_point, {self.preamble.name(tensors_in)}(args)):",
            f"    {self.preamble.name(whole_storage)}(x.detach()).mul_(0.875)",
            *self._call("f(*args)", number),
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
                lines += self._call(f"wrap(lambda *s: f(*views(*s)))({listed})", number)
                if any(spot.group == "arguments" for spot in self.diff.spots):
                    lines.append(f"args = views({listed})")
            else:
                lines += [f"args = {arguments}", *self._feeding(number)]
                lines += self._call("f(*args)", number)
            lines += ["earlier = result"] * (is_stale and number == self.diff.call - 1)
        return lines + ["result = earlier"] * is_stale

    def _storages(self, number: int, placed: Sequence[Placed]) -> list[str]:
        upload = ".to(device)" * self.has_device
        if case := self.spelled_out:
            call = case.calls[number]
            storages = {view.storage: call.storages[view.storage] for view in call.views}.items()
            texts = (literal(call, at, (s.size,)) or storage_source(s) for at, s in storages)
            return [f"s{home} = {text}{upload}" for home, text in enumerate(texts)]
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
            call = self.case.calls[number]
            given = {at: view for at, view in enumerate(call.views) if view.role == "argument"}
            texts = {
                at: lazy_source(text, _as_rebuilt(view))
                + ".requires_grad_()" * (view.requires_grad and wants_grad)
                for text, (at, view) in zip(views, given.items(), strict=True)
            }
            for at, of in call.repeats.items() if self.backend.inputs == "uploaded" else ():
                texts[at] = f"x{of}"
                texts[of] = texts[of] if ":=" in texts[of] else f"(x{of} := {texts[of]})"
            numbers = (str(n.literal) for n in call.numbers if n.role == "argument")
            return tuple_source([*texts.values(), *numbers])
        pick = "rest.pop(0)" + ".requires_grad_(x.requires_grad)" * wants_grad
        mapped = self.preamble.name(Imported("torch.utils._pytree:tree_map_only"))
        return f"{mapped}(torch.Tensor, lambda x, rest=[{', '.join(views)}]: {pick}, given)"
