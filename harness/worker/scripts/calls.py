"""The body of a script's `run`: the steps of the worker's call sequence, as source."""

from collections.abc import Iterator, Sequence

from harness.ir.constructs.construct import indented
from harness.protocol.verdict import Kind
from harness.worker.backends.interface.route import Imported
from harness.worker.oracle.answers.two_sample import from_one_state
from harness.worker.oracle.calls.objects import state_of, tensors_of
from harness.worker.oracle.calls.sequence import (
    FADING,
    Backward,
    BeforeCall,
    Forward,
    Step,
    TakeArguments,
    Turn,
    incoming_gradient,
    is_differentiable,
)
from harness.worker.oracle.tensors import tensors_in
from harness.worker.scripts.arguments import Made, arguments_for
from harness.worker.scripts.checks import (
    FAILURES,
    leaf_behind,
    observed,
    spot_source,
    whole_storage,
)
from harness.worker.scripts.devices import waiting_line
from harness.worker.scripts.form import Form
from harness.worker.scripts.quoting import Preamble, inlined


class Calls:
    def __init__(self, form: Form) -> None:
        self._form, self._diff, self._preamble = form, form.diff, form.preamble
        self._arguments = arguments_for(form)
        self._is_stale = form.diff.kind == Kind.STALE_OUTPUT
        self._must_wait = form.has_device and form.diff.kind in FAILURES
        self._barrier = form.barrier if form.has_barriers else None

    def lines(self) -> list[str]:
        if not self._diff.runs:
            return self._once()
        # Twice the worker's, so that what it has only just seen shows for sure.
        once, count = ["def once():", *indented(self._once())], 2 * self._diff.runs
        if not self._form.restores_state:
            return [*once, f"return [once() for _ in range({count})]"]
        restoring, state = map(self._preamble.name, (from_one_state, state_of))
        return [
            *once,
            f"return {restoring}(once, {count}, lambda: {state}(module, (), globals()), start)",
        ]

    def _once(self) -> list[str]:
        form, diff = self._form, self._diff
        may_draw = form.case.has_user_code or any(seen.generator for seen in form.expected)
        lines = ["torch.manual_seed(1)"] if may_draw else []
        for name in form.other_generators:  # the case may use that name for something else
            lines.append(
                f"{self._preamble.name(Imported('importlib:import_module'))}({name!r}).seed(1)"
            )
        lines += self._as_a_loop() if self._calls_are_alike else self._one_by_one()
        lines += self._waiting() if self._must_wait else []
        if self._returns_at_once:
            return lines
        if form.inputs == "replaced" and "arguments" in form.groups:
            lines.append('args = getattr(f, "args", args)')
        if form.starts_from_storages and diff.kind == Kind.GUARD:
            return [*lines, "return s" + "".join(filter(str.isdecimal, diff.field))]
        return [*lines, f"return {observed(diff, self._preamble, form.names)}"]

    def _one_by_one(self) -> list[str]:
        lines, turns = self._arguments.opening(), self._form.turns
        keeps_earlier = self._is_stale and self._diff.spots and self._diff.call <= len(turns)
        for turn in turns:
            lines += [*self._turn(turn, turn.steps, turn.call), *self._arguments.after(turn.call)]
            if keeps_earlier and turn.call + 1 == self._diff.call:
                lines.append("earlier = result")
        return [*lines, "result = earlier"] if keeps_earlier else lines

    def _as_a_loop(self) -> list[str]:
        turns, calls = self._form.turns, self._arguments.made("make_calls")
        if len(turns) < len(self._form.placed):
            calls += f"[:{len(turns)}]"
        steps = [step for step in turns[0].steps if not isinstance(step, TakeArguments)]
        loop = f"index, args in enumerate({calls})" if BeforeCall() in steps else f"args in {calls}"
        return [f"for {loop}:", *indented(self._turn(turns[0], steps, "index"))]

    def _turn(self, turn: Turn, steps: Sequence[Step], index: object) -> list[str]:
        once: list[str] = []
        at_each_repeat: list[str] = []
        for step in steps:
            match step:
                case TakeArguments():
                    once += self._arguments.lines(turn.call, step)
                case BeforeCall():
                    once.append(f"before_call({index})")
                case Forward():
                    at_each_repeat += self._forward(turn)
                case Backward():
                    at_each_repeat += self._backward(turn) if self._form.has_backward else []
        return once + (self._repeated(at_each_repeat) if self._form.is_repeated else at_each_repeat)

    def _forward(self, turn: Turn) -> list[str]:
        form, is_last = self._form, self._is_last(turn)
        is_read = (is_last or self._is_stale) and (not form.groups or "result" in form.groups)
        line = self._arguments.call(turn.call)
        if is_last and self._returns_at_once and not form.has_backward:
            line = f"return {line}"
        elif is_read or form.has_backward or form.loaded.feed_back:
            line = f"result = {line}"
        contexts = list(self._contexts(turn.call))
        lines = [f"with {', '.join(contexts)}:", *indented([line])] if contexts else [line]
        lines = ["torch.manual_seed(torch.seed())", *lines] if self._diff.runs else lines
        if self._barrier:
            return [self._preamble.call(self._barrier), *lines, self._preamble.call(self._barrier)]
        return lines

    def _contexts(self, call: int) -> Iterator[str]:
        form = self._form
        if (own := form.case.context_source(call)) is not None:
            yield from own
        elif form.defines("CONTEXT"):
            yield f"CONTEXT({call})" if form.loaded.has_context_for_each_call else "CONTEXT()"
        if form.has_device and form.case.makes_tensors:
            yield "torch.device(device)"

    def _backward(self, turn: Turn) -> list[str]:
        form, diff, preamble = self._form, self._diff, self._preamble
        returns, seen = self._is_last(turn) and self._returns_at_once, form.expected
        is_asked = diff.kind == Kind.GRAD
        if self._calls_differ:
            seen = seen[turn.call * form.backend.contract.repeats :][:1]
            is_asked &= turn.call + 1 == form.count
        results = {
            (s.name, "requires_grad" in s.flags)
            for call in seen
            for s in call.outputs
            if not s.spot.part
        }
        if not (is_asked or any(tracked for _, tracked in results)):
            return ["return result"] if returns else []
        tracked = (sum("requires_grad" in s.flags for s in call.outputs) for call in seen)
        is_cut_off = any(not 0 < call.roots == n for call, n in zip(seen, tracked, strict=True))
        is_cut_off |= is_asked and diff.actual == "0"  # the backend may have cut it off
        if results == {("output", True)} and not is_cut_off:
            roots, lines = "result", [f"incoming = {self._incoming('result')}"]
        else:
            tensors = preamble.name(
                tensors_of if any(c.returns_objects for c in seen) else tensors_in
            )
            test = f"{preamble.name(is_differentiable)}(x)" if is_cut_off else "x.requires_grad"
            roots, lines = "outputs", [f"outputs = [x for x in {tensors}(result) if {test}]"]
            lines.append(f"incoming = [{self._incoming('x')} for x in outputs]")
        if not is_asked:
            return [*lines, f"torch.autograd.backward({roots}, incoming)"]
        leaf = spot_source(diff.spots[0], preamble, form.names)
        if diff.field.startswith("leaf"):
            leaf = f"{preamble.name(leaf_behind)}({leaf})"
        gradient = f"torch.autograd.grad({roots}, {leaf}, incoming, materialize_grads=True)"
        if is_cut_off:  # there may be no root at all
            gradient = f"torch.autograd.grad([*outputs, {leaf}], {leaf}, [*incoming, {leaf} * 0])"
        return [*lines, f"return {gradient}[0]" if returns else f"(gradient,) = {gradient}"]

    def _incoming(self, output: str) -> str:
        ramp = inlined(incoming_gradient, output)
        if any(" " in s.dtype for call in self._form.expected for s in call.outputs):  # unusual
            ramp = f"torch.ones_like({output})"
        return f"lay_out_gradient({ramp})" if self._form.defines("lay_out_gradient") else ramp

    def _repeated(self, lines: Sequence[str]) -> list[str]:
        form, repeats = self._form, self._form.backend.contract.repeats
        if form.count is not None and not form.defines("make_calls"):
            repeats = (self._diff.call - 1) % repeats + 1
        tensors, storage = map(self._preamble.name, (tensors_in, whole_storage))
        fading = [
            f"for x in filter(torch.is_floating_point, {tensors}(args)):",
            f"    {storage}(x.detach()).mul_({1 - FADING})",
        ]
        loop = f"for _ in range({repeats}):  # with fresh values each time"
        return [loop, *indented([*fading, *lines])]

    def _waiting(self) -> list[str]:
        form = self._form
        if not form.barrier:
            return [waiting_line("device")]
        # Some errors wait until a tensor is read, in the way that the oracle reads it.
        homes = dict.fromkeys(p.storage for p in form.placed[form.turns[-1].call])
        held = ", ".join(["result", "args", *(f"s{home}" for home in homes)])
        leaves = self._preamble.name(Imported("torch.utils._pytree:tree_leaves"))
        return [
            self._preamble.call(form.barrier),
            f"for x in filter(torch.is_tensor, {leaves}([{held}])):",
            "    torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())",
        ]

    def _is_last(self, turn: Turn) -> bool:
        """Where arguments have no names, any call is printed as the last is."""
        return not self._form.inlined or turn == self._form.turns[-1]

    @property
    def _returns_at_once(self) -> bool:
        """Whether the last call's result, or its gradient, is all that is compared."""
        form = self._form
        has_one_call = not form.is_repeated and not form.defines("make_calls")
        is_direct = (form.inlined or has_one_call) and not (self._must_wait or self._barrier)
        if not is_direct or self._is_stale:
            return False
        wanted = "gradient" if form.has_backward else "result"
        return observed(self._diff, Preamble(), form.names) == wanted

    @property
    def _calls_differ(self) -> bool:
        """Whether they need statements of their own, and not only arguments."""
        form = self._form
        tracked = {(*("requires_grad" in s.flags for s in c.inputs),) for c in form.expected}
        has_own = form.loaded.has_context_for_each_call or bool(form.loaded.feed_back)
        return has_own or (form.has_backward and len(tracked) > 1)

    @property
    def _calls_are_alike(self) -> bool:
        are_listed = type(self._arguments) is Made and self._form.defines("make_calls")
        return are_listed and not (self._calls_differ or (self._is_stale and self._diff.spots))
