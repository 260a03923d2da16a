"""Backend names, and what the torch-free side knows about each."""

import difflib
import re
from dataclasses import dataclass

from harness.model.errors import InputError


@dataclass(frozen=True, slots=True)
class Registration:
    """Where a backend is implemented, and the cheaper backends that it is built on."""

    target: str
    summary: str
    stages: tuple[str, ...] = ()
    shares_device: bool = True  # False: its devices are its own, and its stages run on the CPU


_COMPILED = "harness.backends.compiled"
BUILT_IN = {
    "inductor": Registration(
        f"{_COMPILED}:Inductor", "torch.compile's default backend", ("dynamo", "aot_eager")
    ),
    "cudagraph-trees": Registration(
        "harness.backends.cudagraphs:CudagraphTrees",
        "inductor with mode='reduce-overhead'",
        ("dynamo", "aot_eager", "inductor"),
    ),
    "xla": Registration(
        "harness.backends.xla:Xla",
        "torch_xla's lazy tensors",
        ("functionalize",),
        shares_device=False,
    ),
    "dynamo": Registration(f"{_COMPILED}:Dynamo", "graph capture alone"),
    "aot_eager": Registration(f"{_COMPILED}:AotEager", "dynamo and AOTAutograd", ("dynamo",)),
    "decompositions": Registration(
        f"{_COMPILED}:Decompositions",
        "aot_eager with inductor's decompositions",
        ("dynamo", "aot_eager"),
    ),
    "functionalize": Registration(
        "harness.backends.functionalize:Functionalize", "the functionalization pass alone"
    ),
    "contiguous": Registration(
        "harness.backends.contiguous:Contiguous", "eager against eager on dense copies"
    ),
    "fake": Registration("harness.backends.fake:Fake", "the metadata of fake tensors"),
    "eager": Registration(
        "harness.backends.eager:Eager", "fn against its reference, or a device against the CPU"
    ),
}
_CUSTOM = Registration(f"{_COMPILED}:Custom", "a torch.compile backend", ("dynamo", "aot_eager"))

DEFAULT_BACKENDS = (
    "inductor",
    "cudagraph-trees",
    "xla",
    "dynamo",
    "aot_eager",
    "functionalize",
    "contiguous",
    "fake",
)


@dataclass(frozen=True, slots=True)
class BackendName:
    """`path` or `path@device`."""

    path: str
    device: str = ""

    @classmethod
    def parse(cls, text: str) -> "BackendName":
        path, at, device = text.partition("@")
        if at and not re.fullmatch(r"[a-z_]+(:\d+)?", device):
            raise InputError(f"backend {text!r}: expected a device after '@', as in {path}@cuda")
        if path not in BUILT_IN and not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path):
            near = difflib.get_close_matches(path.lower(), BUILT_IN, n=1, cutoff=0.5)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(
                f"unknown backend {path!r}.{hint} "
                f"Choose from {', '.join(BUILT_IN)}, or name a package.module:callable."
            )
        return cls(path, device)

    def __str__(self) -> str:
        return f"{self.path}@{self.device}" if self.device else self.path

    @property
    def registration(self) -> Registration:
        return BUILT_IN.get(self.path, _CUSTOM)

    @property
    def stages(self) -> list[str]:
        """The names of the stages that lead up to this backend, on the same device."""
        device = self.device if self.registration.shares_device else ""
        return [str(BackendName(stage, device)) for stage in self.registration.stages]


def parse_backends(text: str) -> tuple[str, ...]:
    """The distinct, valid names in a comma-separated list."""
    names = [str(BackendName.parse(part.strip())) for part in text.split(",") if part.strip()]
    if not names:
        raise InputError("the list of backends is empty")
    return tuple(dict.fromkeys(names))
