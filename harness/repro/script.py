"""A finding as a script to file: it needs only torch, and exits 1 while the bug is there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.ir.case import Case, FileCase, GeneratedCase
from harness.ir.source import (
    case_source,
    define,
    definitions,
    function_source,
    settings,
    tuple_source,
)
from harness.ir.tensor_source import lazy_source, storage_source, view_source
from harness.ir.traits import Placed
from harness.protocol.verdict import Diff, Kind
from harness.repro.checks import FAILURES, comparison, observed, spot_source
from harness.repro.routes import Route, route_to

Calls = Sequence[Sequence[Placed]]
_GRAPH_REPEATS = 4
_HELPERS = {
    "whole_storage": ["return x.new_empty(0).set_(x.untyped_storage())"],
    "tensors": ["return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]"],
    "leaf_behind": [
        "node = x.grad_fn",
        'while not hasattr(node, "variable"):',
        "    node = node.next_functions[0][0]",
        "return node.variable",
    ],
    "on_dense_copies": [
        "def call(*args):",
        "    dense = tree_map_only(torch.Tensor, lambda t: t.clone(memory_format=torch.contiguous_format), args)",
        "    result = x(*dense)",
        "    for given, copy in zip(tree_leaves(args), tree_leaves(dense)):",
        "        if torch.is_tensor(copy) and (given != copy)[copy == copy].any():",
        "            given.copy_(copy)",
        "    return result",
        "return call",
    ],
    "on_fakes": [
        "def call(*args):",
        "    mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)",
        "    call.args = tree_map_only(torch.Tensor, mode.from_tensor, args)",
        "    with torch._dispatch.python.enable_python_dispatcher(), mode:",
        "        return x(*call.args)",
        "return call",
    ],
    "raises": ["try:", "    x()", "except Exception:", "    return True", "return False"],
}
_PYTREE = ("tree_leaves", "tree_map_only", "tree_structure")
_FACTORY = r"torch\.(\w*tensor|zeros|ones|full|arange|empty\w*|eye|rand\w*|l\w+space|\w+_window)\("


def needs_inputs(backend: str) -> bool:
    """Whether the script of a case file has to be told how that file lays out its inputs."""
    return route_to(backend).starts_from_storages


def script_source(
    case: Case,
    backend: str,
    diff: Diff,
    title: str,
    placed: Calls = (),
    timeout: float = 120,
    torch: str = "",
) -> str:
    source = case_source(case)
    # A module may keep state, so each side gets its own.
    stateful = not re.search(r"^def fn\(", source, re.MULTILINE)
    route = route_to(backend, has_options=_binds(source, "COMPILE"), torch=torch)
    if isinstance(case, GeneratedCase):
        placed = [call.arguments for call in case.calls]
    script = _Script(case, source, route, diff, placed, stateful)
    driver = script.driver()
    if diff.kind == Kind.TIMEOUT:
        driver[-1] = f"faulthandler.dump_traceback_later({timeout:g}, exit=True)\n{driver[-1]}"
    used = "".join(driver)
    helpers = [
        define(f"{n}(x)", body) for n, body in _HELPERS.items() if re.search(rf"\b{n}\(", used)
    ]
    helpers = [*route.setup, *helpers]
    head = "".join(f"# {line}\n" for line in title.split("\n") if line.isprintable())
    head += _imports(route, used + "".join(helpers))
    if route.device and route.style in ("both", "graphs"):
        head += f'\ntorch.set_default_device("{route.device}")\n'
    if isinstance(case, GeneratedCase):
        return "\n".join([head, *script.definitions(), *helpers, *driver])
    future = r"(?m)^from __future__ import .*\n"  # it has to come first
    first = "".join(re.findall(future, source))
    body = re.sub(future, "", source).strip() + "\n"
    return "\n".join([first + head, "torch.manual_seed(0)\n", body, *helpers, *driver])


def _imports(route: Route, used: str) -> str:
    standard = [name for name in ("copy", "faulthandler") if re.search(rf"\b{name}\.d", used)]
    text = "".join(
        f"import {name}\n" for name in dict.fromkeys((*standard, "torch", *route.imports))
    )
    names = ", ".join(name for name in _PYTREE if name in used)
    return text + (f"from torch.utils._pytree import {names}\n" if names else "")


def _binds(source: str, name: str) -> bool:
    pattern = rf"^(def {name}\b|{name}\s*[=:]|from .* import .*\b{name}\b)"
    return re.search(pattern, source, re.MULTILINE) is not None


@dataclass(frozen=True, slots=True)
class _Script:
    case: Case
    source: str
    route: Route
    diff: Diff
    placed: Calls
    stateful: bool

    @property
    def _builds_storages(self) -> bool:
        """Whether the driver spells out the storages, and needs no `make_inputs`."""
        if not (self.route.starts_from_storages and isinstance(self.case, GeneratedCase)):
            return False
        return all(call.is_plain for call in self.case.calls)

    @property
    def _is_module(self) -> bool:
        return self.stateful and not re.search(r"^fn\s*=\s*lambda\b", self.source, re.MULTILINE)

    @property
    def _has_backward(self) -> bool:
        asked = re.search(r"^BACKWARD\s*=\s*True", self.source, re.MULTILINE) is not None
        matters = self.diff.kind in (*FAILURES, Kind.GRAD)
        return asked and matters and self.route.style != "functional"

    @property
    def _last_call(self) -> int | None:
        """How many calls it takes, if we know."""
        if self.diff.kind in (Kind.CRASH, Kind.TIMEOUT, Kind.STALE_OUTPUT):
            return None
        return (self.diff.call - 1) // (_GRAPH_REPEATS if self.route.style == "graphs" else 1) + 1

    def definitions(self) -> list[str]:
        assert isinstance(self.case, GeneratedCase)
        blocks = definitions(self.case)
        if self._builds_storages:
            blocks = [function_source(self.case.program), *settings(self.case)]
        return [block for block in blocks if not block.startswith("BACKWARD")]

    def driver(self) -> list[str]:
        route, seen = self.route, observed(self.diff)
        first, reference = self._reference()
        calls = self._on_storages() if route.starts_from_storages else self._calls()
        if calls == ["args = make_inputs()", "result = f(*args)"] and seen == "result":
            sides = [f"{f}(*make_inputs())" for f in (reference, route.candidate)]
            return [_block([*first, *comparison(self.diff, *sides, across_devices=False)])]

        moves = route.style in ("moves", "uploads")
        if moves and self._has_backward:  # autograd counts the devices at its first backward pass
            first.insert(0, f'torch.zeros(1).to("{route.device}")')
        if route.style == "functional":
            signature, sides = "run(wrap)", ["run(lambda f: f)", f"run({route.candidate})"]
        elif moves:
            candidate = route.candidate + f'.to("{route.device}")' * self._is_module
            signature = "run(f, device)"
            sides = [f'run({reference}, "cpu")', f'run({candidate}, "{route.device}")']
        else:
            signature, sides = "run(f)", [f"run({reference})", f"run({route.candidate})"]
        if route.starts_from_storages and self.diff.kind == Kind.GUARD:
            seen = "s" + re.sub(r"\D", "", self.diff.field)
        if "on_fakes" in route.candidate and "args" in seen:
            calls.append('args = getattr(f, "args", args)')
        if route.style == "uploads" and self.diff.kind in FAILURES:
            calls.append("torch_xla.sync(wait=True)")
        run = define(signature, [*calls, f"return {seen}"])
        return [run, _block([*first, *comparison(self.diff, *sides, across_devices=moves)])]

    def _reference(self) -> tuple[list[str], str]:
        """The statements that it needs, and the expression."""
        if _binds(self.source, "reference"):
            return [], self.route.reference.format("reference")
        if not self.stateful or self.route.style == "functional":
            return [], self.route.reference.format("fn")
        # A deep copy makes parameters dense, so the side under test must get the original.
        twin = "Model()" if isinstance(self.case, GeneratedCase) else "copy.deepcopy(fn)"
        return [f"twin = {twin}"], self.route.reference.format("twin")

    def _calls(self) -> list[str]:
        before = ["torch.manual_seed(1)"] * (
            isinstance(self.case, FileCase) and "rand" in self.source
        )
        before += ["torch.set_default_device(device)"] * (self.route.style == "moves")
        call = self._replayed() if self.route.style == "graphs" else self._call("f(*args)")
        if not _binds(self.source, "make_calls"):
            return [*before, "args = make_inputs()", *call]
        if self.diff.kind == Kind.STALE_OUTPUT and self.diff.spots:
            return [*before, f"result = [f(*args) for args in make_calls()][{self.diff.call - 1}]"]
        everything = self._last_call is None or self._last_call == len(self.placed)
        calls = "make_calls()" + ("" if everything else f"[:{self._last_call}]")
        return [*before, f"for args in {calls}:", *_indented(call)]

    def _call(self, expression: str) -> list[str]:
        lines = [f"result = {expression}"]
        if _binds(self.source, "CONTEXT") or (
            self.route.style == "uploads" and re.search(_FACTORY, self.source.split("\ndef ma")[0])
        ):
            contexts = ["CONTEXT()"] * _binds(self.source, "CONTEXT")
            contexts += ["torch.device(device)"] * (self.route.style == "uploads")
            lines = [f"with {', '.join(contexts)}:", *_indented(lines)]
        if not self._has_backward:
            return lines
        incoming = "torch.linspace(1, 2, x.numel()).view(x.shape).to(x)"
        if _binds(self.source, "lay_out_gradient"):
            incoming = f"lay_out_gradient({incoming})"
        lines += [
            "outputs = [x for x in tensors(result) if x.requires_grad]",
            f"incoming = [{incoming} for x in outputs]",
        ]
        if self.diff.kind != Kind.GRAD:
            return [*lines, "torch.autograd.backward(outputs, incoming)"]
        leaf = spot_source(self.diff.spots[0])
        leaf = f"leaf_behind({leaf})" if self.diff.field.startswith("leaf") else leaf
        return [
            *lines,
            f"(gradient,) = torch.autograd.grad(outputs, {leaf}, incoming, materialize_grads=True)",
        ]

    def _replayed(self) -> list[str]:
        repeats = (
            _GRAPH_REPEATS if self._last_call is None else (self.diff.call - 1) % _GRAPH_REPEATS + 1
        )
        step = [
            "for x in filter(torch.is_floating_point, tensors(args)):",
            "    whole_storage(x.detach()).mul_(0.875)",
            "torch.compiler.cudagraph_mark_step_begin()",
            *self._call("f(*args)"),
        ]
        static = [
            "for x in tensors(args):",
            "    torch._dynamo.mark_static_address(x, guard=False)",
        ]
        writes = isinstance(self.case, FileCase) or any(s.writes for s in self.case.program.steps)
        several = _binds(self.source, "make_calls")
        return [
            *(static if writes else []),
            f"for _ in range({_GRAPH_REPEATS if several else repeats}):  # warm up, record, replay",
            *_indented(step),
        ]

    def _on_storages(self) -> list[str]:
        lines = []
        for number, placed in enumerate(self.placed[: self._last_call]):
            names = [f"s{home}" for home in dict.fromkeys(p.storage for p in placed)]
            lines += self._storages(number, placed)
            views = [
                view_source(f"s{p.storage}", p.storage_size, p.layout, exact=False) for p in placed
            ]
            # The backend's inputs were views, and these paths treat a view otherwise than its base.
            views = [f"{view}[:]" if view in names else view for view in views]
            arguments = self._arguments(number, views)
            if self.route.style == "functional":
                listed = ", ".join(names)
                lines.append(f"views = lambda {listed}: {arguments}")
                lines += self._call(f"wrap(lambda *s: fn(*views(*s)))({listed})")
                lines += [f"args = views({listed})"] * ("args" in observed(self.diff))
            else:
                lines += [f"args = {arguments}", *self._call("f(*args)")]
            if self.diff.kind == Kind.STALE_OUTPUT and number == self.diff.call - 1:
                lines.append("earlier = result")
        return lines + ["result = earlier"] * ("earlier = result" in lines)

    def _storages(self, number: int, placed: Sequence[Placed]) -> list[str]:
        upload = ".to(device)" * (self.route.style == "uploads")
        if self._builds_storages:
            assert isinstance(self.case, GeneratedCase)
            storages = enumerate(self.case.calls[number].storages)
            return [f"s{home} = {storage_source(storage)}{upload}" for home, storage in storages]
        homes = [p.storage for p in placed]
        given = f"make_calls()[{number}]" if _binds(self.source, "make_calls") else "make_inputs()"
        return [f"given = {given}"] + [
            f"s{home} = whole_storage(tensors(given)[{homes.index(home)}].detach()){upload}"
            for home in dict.fromkeys(homes)
        ]

    def _arguments(self, number: int, views: list[str]) -> str:
        wants_grad = self.route.style == "uploads"
        if isinstance(self.case, GeneratedCase) and not self.stateful:
            pairs = zip(views, self.case.calls[number].views, strict=True)
            return tuple_source(
                [
                    lazy_source(text, view)
                    + ".requires_grad_()" * (view.requires_grad and wants_grad)
                    for text, view in pairs
                ]
            )
        pick = "rest.pop(0)" + ".requires_grad_(x.requires_grad)" * wants_grad
        return f"tree_map_only(torch.Tensor, lambda x, rest=[{', '.join(views)}]: {pick}, given)"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _block(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
