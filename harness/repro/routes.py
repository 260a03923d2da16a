"""How a standalone script reaches each backend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from harness.ir.source import define
from harness.protocol.helpers import helper_for
from harness.protocol.names import DYNAMIC, HELPER, BackendName

_NO_GRAD = "torch.set_grad_enabled(False)\n"
_FUNCTIONALIZE = 'lambda f: torch.func.functionalize(f, remove="mutations_and_views")'


@dataclass(frozen=True, slots=True)
class Route:
    candidate: str  # an expression for the callable under test
    imports: tuple[str, ...] = ()
    device: str = ""
    # "both": eager runs on the device too. "uploads" and "functional" start from flat storages,
    # because a view loses its layout on the way to XLA, and its aliases on the way into the pass.
    style: Literal["both", "moves", "uploads", "functional", "graphs"] = "both"
    reference: str = "{}"
    setup: tuple[str, ...] = ()  # statements and definitions that the candidate needs

    @property
    def starts_from_storages(self) -> bool:
        return self.style in ("uploads", "functional")


@dataclass(frozen=True, slots=True)
class _Request:
    name: BackendName
    has_options: bool  # the case defines COMPILE
    torch: str

    @property
    def device(self) -> str:
        return "" if self.name.device == "cpu" else self.name.device

    def compiled(self, choice: str) -> str:
        options = ', dynamic=COMPILE.get("dynamic")' if self.has_options else ""
        return f"torch.compile(fn, {choice}{options})"


def route_to(backend: str, *, has_options: bool = False, torch: str = "") -> Route:
    name = BackendName.parse(backend)
    route = _ROUTES.get(name.path, _custom)(_Request(name, has_options, torch))
    return replace(route, imports=(*route.imports, *filter(None, [name.device_module])))


def _stage(compiler: str) -> Callable[[_Request], Route]:
    return lambda r: Route(r.compiled(f'backend="{compiler}"'), device=r.device)


def _custom(r: _Request) -> Route:
    module, _, attribute = r.name.compiler.partition(":")
    return Route(r.compiled(f"backend={module}.{attribute}"), (module,), r.device)


def _inductor(r: _Request) -> Route:
    options = ", **COMPILE" if r.has_options else ""
    if DYNAMIC in r.name.settings:
        options = ', **COMPILE | {"dynamic": True}' if r.has_options else ", dynamic=True"
    route = Route(f"torch.compile(fn{options})", device=r.device)
    if not r.name.config:
        return route
    lines = [f"torch._inductor.config.{key} = {value!r}\n" for key, value in r.name.config.items()]
    if r.name.config.get("freezing"):
        lines.append(_NO_GRAD)
    return replace(route, imports=("torch._inductor.config",), setup=("".join(lines),))


def _cudagraph_trees(r: _Request) -> Route:
    return Route(r.compiled('mode="reduce-overhead"'), device=r.device or "cuda", style="graphs")


def _xla(r: _Request) -> Route:
    return Route("fn", ("torch_xla",), "xla", "uploads")


def _helper(r: _Request) -> Route:
    helper = helper_for(r.name.settings)
    candidate = "(lambda *args: tree_map_only(torch.Tensor, rebuilt, fn(*args)))"
    return Route(candidate, helper.imports, r.device, setup=(define("rebuilt(x)", helper.body),))


def _exported(r: _Request) -> Route:
    """As the backend does, it exports again for new strides, but not for a new offset."""
    export = "torch.export.export(module, args, strict=False)"
    if r.name.path == "export":
        build = [
            "file = io.BytesIO()",
            f"torch.export.save({export}, file)",
            "return torch.export.load(io.BytesIO(file.getvalue())).module()",
        ]
    elif r.torch.startswith("2.5."):
        library = "torch._export.aot_compile(module, args)"
        build = [f'return torch._export.aot_load({library}, "{r.device or "cpu"}")']
    else:
        package = f"torch._inductor.aoti_compile_and_package({export})"
        build = [f"return torch._inductor.aoti_load_package({package})"]
    calling = [
        "class Function(torch.nn.Module):",
        "    def forward(self, *args):",
        "        return f(*args)",
        "module, programs = f if isinstance(f, torch.nn.Module) else Function(), {}",
        "def call(*args):",
        "    strides = tuple(x.stride() for x in tree_leaves(args) if torch.is_tensor(x))",
        "    if strides not in programs:",
        "        programs[strides] = built(module, args)",
        "    return programs[strides](*args)",
        "return call",
    ]
    setup = [_NO_GRAD] * (r.name.path == "aoti")
    setup += [define("built(module, args)", build), define("exported(f)", calling)]
    imports = ("io",) if r.name.path == "export" else ("torch._inductor",)
    return Route("exported(fn)", imports, r.device, setup=tuple(setup))


_ROUTES: dict[str, Callable[[_Request], Route]] = {
    "inductor": _inductor,
    "cudagraph-trees": _cudagraph_trees,
    "xla": _xla,
    "xla-dynamo": lambda r: replace(_xla(r), candidate=r.compiled('backend="openxla"')),
    "export": _exported,
    "aoti": _exported,
    "dynamo": _stage("eager"),
    "aot_eager": _stage("aot_eager"),
    "decompositions": _stage("aot_eager_decomp_partition"),
    "functionalize": lambda _: Route(_FUNCTIONALIZE, style="functional"),
    "contiguous": lambda r: Route("fn", reference="on_dense_copies({})"),
    "fake": lambda r: Route("on_fakes(fn)", ("torch._dispatch.python",)),
    "eager": lambda r: Route("fn", device=r.device, style="moves" if r.device else "both"),
    HELPER: _helper,
}
