"""How a standalone script reaches each backend."""

from dataclasses import dataclass, replace
from typing import Literal

from harness.model.names import BUILT_IN, BackendName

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

    @property
    def starts_from_storages(self) -> bool:
        return self.style in ("uploads", "functional")


def route_to(backend: str, fn: str = "fn", *, has_options: bool = False) -> Route:
    name = BackendName.parse(backend)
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
        return Route(f"torch.compile({fn}{', **COMPILE' * has_options})", device=device)
    options = ', dynamic=COMPILE.get("dynamic")' * has_options
    if name.path in BUILT_IN:
        chosen = _DYNAMO_NAMES.get(name.path, name.path)
        return Route(f'torch.compile({fn}, backend="{chosen}"{options})', device=device)
    module, _, attribute = name.compiler.partition(":")
    return Route(f"torch.compile({fn}, backend={module}.{attribute}{options})", (module,), device)
