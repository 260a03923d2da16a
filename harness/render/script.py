"""A finding as a script to file: it needs only torch, and exits 1 while the bug is there."""

import re
from dataclasses import dataclass, field

from harness.model.case import Case, FileCase, GeneratedCase
from harness.model.names import BUILT_IN, BackendName
from harness.model.verdict import Diff, Kind, Spot
from harness.render.source import case_source, definitions

_WHOLE_STORAGE = "def storage(x):\n    return x.new_empty(0).set_(x.untyped_storage())\n"
# Uploading a view would make it dense and unalias it, so scripts for devices rebuild the views.
_ON_DEVICE = """\
def on_device(args, device):
    flats = {}
    def move(x):
        key = x.untyped_storage().data_ptr()
        if key not in flats:
            flats[key] = x.detach().new_empty(0).set_(x.untyped_storage()).to(device, copy=True)
        whole = x.is_contiguous() and x.numel() == len(flats[key])
        view = flats[key].view(x.shape) if whole else flats[key].as_strided(x.shape, x.stride(), x.storage_offset())
        return view.requires_grad_(x.requires_grad)
    return torch.utils._pytree.tree_map_only(torch.Tensor, move, args)
"""


@dataclass(slots=True)
class _Path:
    """How a script reaches one backend."""

    candidate: str  # an expression for the callable under test, in terms of {fn}
    imports: list[str] = field(default_factory=list)
    device: str = ""
    reference_on_device: bool = False
    repeats: int = 1
    on_storages: bool = False  # the candidate takes flat storages and makes the views itself


def script_source(case: Case, backend: str, diff: Diff, title: str) -> str:
    path = _path(BackendName.parse(backend), _compile_options(case))
    blocks = _definitions(case, path)
    driver = _Driver(case, path, diff).lines()
    if any("storage(" in line.replace("_storage(", "") for line in driver):
        blocks.append(_WHOLE_STORAGE)
    if any("on_device(" in line for line in driver):
        blocks.append(_ON_DEVICE)
    comment = "".join(f"# {line}\n" for line in title.splitlines() if line.isprintable())
    imports = "".join(f"import {name}\n" for name in ("torch", *path.imports))
    if isinstance(case, FileCase):  # its source may have to come first, as for `from __future__`
        return "\n".join([comment + blocks[0].rstrip() + "\n", imports, *blocks[1:], *driver, ""])
    return "\n".join([comment + imports, *blocks, *driver, ""])


def _path(name: BackendName, options: str) -> _Path:
    device = "" if name.device == "cpu" else name.device
    if name.path == "xla":
        return _Path("{fn}", ["torch_xla"], "xla")
    if name.path == "eager":
        return _Path("{fn}", device=device)
    if name.path == "functionalize":
        candidate = 'torch.func.functionalize({fn}, remove="mutations_and_views")'
        return _Path(candidate, on_storages=True)
    if name.path == "cudagraph-trees":
        options = f'**{options} | {{{{"mode": "reduce-overhead"}}}}' if options else 'mode="reduce-overhead"'
        return _Path(f"torch.compile({{fn}}, {options})", [], device or "cuda", True, 4)
    module, _, attribute = name.path.partition(":")
    compiler = {"dynamo": "eager", "decompositions": "aot_eager_decomp_partition"}.get(module, module)
    chosen = f'"{compiler}"' if name.path in BUILT_IN else f"{module}.{attribute}"
    arguments = ["{fn}"] if name.path == "inductor" else ["{fn}", f"backend={chosen}"]
    if options and name.path != "inductor":
        options = f'{{{{k: v for k, v in {options}.items() if k in ("dynamic", "fullgraph")}}}}'
    call = f"torch.compile({', '.join([*arguments, *([f'**{options}'] if options else [])])})"
    return _Path(call, [] if name.path in BUILT_IN else [module], device, True)


def _compile_options(case: Case) -> str:
    return "COMPILE" if _defines(case, "COMPILE") else ""


def _defines(case: Case, name: str) -> bool:
    pattern = rf"^(def {name}\b|{name}\s*[=:]|from .* import .*\b{name}\b)"
    return re.search(pattern, case_source(case), re.MULTILINE) is not None


def _definitions(case: Case, path: _Path) -> list[str]:
    if isinstance(case, FileCase):
        return [case_source(case)]
    return [block for block in definitions(case) if not block.startswith("BACKWARD")]
