"""How a standalone script reaches each backend."""

from dataclasses import dataclass, replace
from typing import Literal

from harness.model.names import BUILT_IN, DYNAMIC, HELPER, BackendName
from harness.model.probes import helper_for
from harness.render.source import define

_DYNAMO_NAMES = {"dynamo": "eager", "decompositions": "aot_eager_decomp_partition"}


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


def route_to(backend: str, fn: str = "fn", *, has_options: bool = False, torch: str = "") -> Route:
    name = BackendName.parse(backend)
    if name.path in ("export", "aoti"):
        route = _exported(name, fn, is_old=torch.startswith("2.5."))
    else:
        route = _route(name, fn, has_options)
    return replace(route, imports=(*route.imports, *filter(None, [name.device_module])))


def _route(name: BackendName, fn: str, has_options: bool) -> Route:
    if name.path in ("contiguous", "fake"):
        return (
            Route(f"on_fakes({fn})", ("torch._dispatch.python",))
            if name.path == "fake"
            else Route(fn, reference="on_dense_copies({})")
        )
    device = "" if name.device == "cpu" else name.device
    if name.path == "xla":
        return Route(fn, ("torch_xla",), "xla", "uploads")
    if name.path == "xla-dynamo":
        return Route(f'torch.compile({fn}, backend="openxla")', ("torch_xla",), "xla", "uploads")
    if name.path == HELPER:
        helper = helper_for(name.settings)
        candidate = f"(lambda *args: tree_map_only(torch.Tensor, rebuilt, {fn}(*args)))"
        return Route(candidate, helper.imports, device, setup=(define("rebuilt(x)", helper.body),))
    if name.path == "eager":
        return Route(fn, device=device, style="moves" if device else "both")
    if name.path == "functionalize":
        wrap = 'lambda f: torch.func.functionalize(f, remove="mutations_and_views")'
        return Route(wrap, style="functional")
    if name.path == "cudagraph-trees":
        options = ', dynamic=COMPILE.get("dynamic")' * has_options
        compiled = f'torch.compile({fn}, mode="reduce-overhead"{options})'
        return Route(compiled, device=device or "cuda", style="graphs")
    if name.path == "inductor":
        return _inductor(name, fn, has_options, device)
    options = ', dynamic=COMPILE.get("dynamic")' * has_options
    if name.path in BUILT_IN:
        chosen = _DYNAMO_NAMES.get(name.path, name.path)
        return Route(f'torch.compile({fn}, backend="{chosen}"{options})', device=device)
    module, _, attribute = name.compiler.partition(":")
    return Route(f"torch.compile({fn}, backend={module}.{attribute}{options})", (module,), device)


def _inductor(name: BackendName, fn: str, has_options: bool, device: str) -> Route:
    options = ", **COMPILE" * has_options
    if DYNAMIC in name.settings:
        options = ', **COMPILE | {"dynamic": True}' if has_options else ", dynamic=True"
    lines = [f"torch._inductor.config.{key} = {value!r}\n" for key, value in name.config.items()]
    lines += ["torch.set_grad_enabled(False)\n"] * bool(name.config.get("freezing"))
    route = Route(f"torch.compile({fn}{options})", device=device)
    return (
        replace(route, imports=("torch._inductor.config",), setup=("".join(lines),))
        if lines
        else route
    )


def _exported(name: BackendName, fn: str, *, is_old: bool) -> Route:
    """As the backend does, it exports again for new strides, but not for a new offset."""
    export = "torch.export.export(module, args, strict=False)"
    if name.path == "export":
        build = [
            "file = io.BytesIO()",
            f"torch.export.save({export}, file)",
            "return torch.export.load(io.BytesIO(file.getvalue())).module()",
        ]
    elif is_old:
        library = "torch._export.aot_compile(module, args)"
        build = [f'return torch._export.aot_load({library}, "{name.device or "cpu"}")']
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
    setup = ["torch.set_grad_enabled(False)\n"] * (name.path == "aoti")
    setup += [define("built(module, args)", build), define("exported(f)", calling)]
    imports = ("io",) if name.path == "export" else ("torch._inductor",)
    device = "" if name.device == "cpu" else name.device
    return Route(f"exported({fn})", imports, device, setup=tuple(setup))
