"""Backend names, and what the torch-free side knows about each."""

import ast
import difflib
import functools
import importlib.metadata
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.protocol.helpers import helper_for


@dataclass(frozen=True, slots=True)
class Registration:
    """Where a backend is implemented, and the cheaper backends that it is built on."""

    target: str  # `module:Class`, in worker/backends
    summary: str
    stages: tuple[str, ...] = ()
    shares_device: bool = True  # False: its devices are its own, and its stages run on the CPU
    picks_device: bool = False  # it may use an accelerator although its name gives none
    functionalizes: bool = True  # it may swap a write for an op that returns a new tensor
    share: int = 10  # of the time, in a run with a budget
    # There, the cases that it executes for each of inductor's, whatever they cost.
    least: float = 0.0

    @property
    def path(self) -> str:
        return f"harness.worker.backends.{self.target}"


_TRACED = ("dynamo", "aot_eager")
BUILT_IN = {
    "inductor": Registration(
        "inductor:Inductor",
        "torch.compile's default backend",
        _TRACED,
        share=40,
    ),
    "inductor-triton": Registration(
        "inductor_triton:InductorTriton",
        "inductor's Triton kernels, as for a GPU",
        (*_TRACED, "inductor"),
        share=20,
    ),
    "cudagraph-trees": Registration(
        "cudagraphs:CudagraphTrees",
        "inductor with mode='reduce-overhead'",
        (*_TRACED, "inductor"),
        picks_device=True,
        share=3,
        least=0.23,
    ),
    "xla": Registration(
        "xla:Xla",
        "torch_xla's lazy tensors",
        ("functionalize",),
        shares_device=False,
        picks_device=True,
        least=0.23,
    ),
    "xla-dynamo": Registration(
        "xla_dynamo:XlaDynamo",
        "torch.compile with torch_xla's backend",
        ("functionalize", *_TRACED, "xla"),
        shares_device=False,
        picks_device=True,
    ),
    "export": Registration("exported:Export", "torch.export, saved and loaded", share=4),
    "aoti": Registration(
        "exported:Aoti",
        "AOTInductor, packaged and loaded",
        (*_TRACED, "export", "inductor"),
        share=8,
    ),
    "dynamo": Registration("stages:Dynamo", "graph capture alone", share=1),
    "aot_eager": Registration("stages:AotEager", "dynamo and AOTAutograd", ("dynamo",), share=7),
    "decompositions": Registration(
        "stages:Decompositions", "aot_eager with inductor's decompositions", _TRACED
    ),
    "functionalize": Registration(
        "functionalize:Functionalize",
        "the functionalization pass alone",
        share=1,
    ),
    "contiguous": Registration(
        "contiguous:Contiguous",
        "eager against eager on dense copies",
        share=6,
    ),
    "fake": Registration(
        "fake:Fake",
        "the metadata of fake tensors",
        functionalizes=False,
        share=9,
    ),
    "eager": Registration(
        "eager:Eager",
        "fn against its reference, or a device against the CPU",
    ),
}
_CUSTOM = Registration(
    "custom:Custom",
    "a torch.compile backend",
    _TRACED,
    picks_device=True,
    share=40,
)
HELPER = "helper"
_HELPER = Registration(
    "helper:Rebuilding",
    "a function that rebuilds a tensor",
    picks_device=True,
)


def _unlisted() -> Iterator[tuple[str, Registration]]:
    """Any other file in worker/backends is a backend too: `make_fx.py` has `MakeFx`, for `make-fx`."""
    listed = {entry.target.partition(":")[0] for entry in (*BUILT_IN.values(), _CUSTOM, _HELPER)}
    for file in sorted(Path(__file__).parents[1].glob("worker/backends/[a-z]*.py")):
        if file.stem not in listed:
            target = f"{file.stem}:{file.stem.title().replace('_', '')}"
            summary = ast.get_docstring(ast.parse(file.read_bytes())) or ""
            yield file.stem.replace("_", "-"), Registration(target, summary.partition("\n")[0])


BUILT_IN.update(_unlisted())
DYNAMIC, SM90 = "dynamic", "sm90"
_USUAL_SETTINGS = (DYNAMIC, "cpp_wrapper", "freezing")
# Entry-point groups. The second is PyTorch's own.
_BACKEND_GROUPS = ("stridediff.backends", "torch_dynamo_backends")
_DEVICE_GROUP = "stridediff.devices"

DEFAULT_BACKENDS = (
    "inductor",
    "inductor-triton",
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
    """`path`, then any `/setting`, then an optional `@device`."""

    path: str
    device: str = ""
    settings: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "BackendName":
        path, at, device = text.partition("@")
        if at and not re.fullmatch(r"[a-z_][a-z_0-9]*(:\d+)?", device):
            raise InputError(f"backend {text!r}: expected a device after '@', as in {path}@cuda")
        path, *settings = path.split("/")
        if not re.fullmatch(r"[\w.-]+|\w+(\.\w+)*:\w+(\.\w+)*", path):
            raise _unknown(path)
        try:
            if path == HELPER:
                helper_for(settings)
            elif settings:
                settings = [_setting(path, setting) for setting in settings]
        except ValueError as error:
            raise InputError(f"backend {text!r}: {error}") from None
        return cls(path, device, tuple(settings))

    def __str__(self) -> str:
        return "/".join((self.path, *self.settings)) + (f"@{self.device}" if self.device else "")

    @property
    def config(self) -> dict[str, bool | int | str]:
        """What a variant of inductor sets in `torch._inductor.config`."""
        pairs = (
            setting.partition("=")[::2]
            for setting in self.settings
            if setting not in (DYNAMIC, SM90)
        )
        words = {"": True, "true": True, "false": False}
        return {
            name: words.get(text.lower(), int(text) if text.isdecimal() else text)
            for name, text in pairs
        }

    @property
    def is_custom(self) -> bool:
        """Whether it is someone's own code, and not part of a torch release."""
        return self.names_code if self.path == HELPER else self.path not in BUILT_IN

    @property
    def names_code(self) -> bool:
        """Whether the name itself decides what gets imported or started."""
        if self.path == HELPER:
            return ":" in self.settings[0]
        return ":" in self.path or not set(self.settings) <= {*_USUAL_SETTINGS, SM90}

    @property
    def compiler(self) -> str:
        """For a backend that is not built in, the `module:callable` that it stands for."""
        found = self.path if ":" in self.path else registered_backends().get(self.path)
        if found is None:
            raise _unknown(self.path)
        return found

    @property
    def device_module(self) -> str:
        """What has to be imported before torch knows the device, if anything."""
        kind = self.device.partition(":")[0]
        return _entry_points(_DEVICE_GROUP).get(kind, "").partition(":")[0] if kind else ""

    @property
    def registration(self) -> Registration:
        return _HELPER if self.path == HELPER else BUILT_IN.get(self.path, _CUSTOM)

    @property
    def stages(self) -> list[str]:
        """The names of the stages that lead up to this backend, on the same device."""
        device = self.device if self.registration.shares_device else ""
        plain = [self.path] if bool(self.settings) and self.path != HELPER else []
        return [str(BackendName(stage, device)) for stage in (*self.registration.stages, *plain)]


def _setting(path: str, text: str) -> str:
    if path not in ("inductor", "inductor-triton"):
        raise ValueError("only inductor has variants")
    if text == SM90 and path == "inductor":
        raise ValueError(f"{SM90} is a variant of inductor-triton")
    if not re.fullmatch(r"[A-Za-z_][\w-]*(\.[\w-]+)*(=\w{1,40})?", text, re.ASCII):
        raise ValueError(f"expected {', '.join(_USUAL_SETTINGS)} or option=value after each '/'")
    return text.replace("-", "_")


def stages_through(backend: str) -> tuple[str, ...]:
    """The stages that lead up to `backend`, and then `backend` itself."""
    return (*BackendName.parse(backend).stages, backend)


def without_device(backend: str) -> str:
    return backend.partition("@")[0]


def parse_backends(text: str) -> tuple[str, ...]:
    """The distinct, valid names in a comma-separated list."""
    names = [BackendName.parse(part.strip()) for part in text.split(",") if part.strip()]
    for name in names:
        if (
            name.path not in (*BUILT_IN, HELPER)
            and ":" not in name.path
            and name.path not in registered_backends()
        ):
            raise _unknown(name.path)
    if not names:
        raise InputError("the list of backends is empty")
    return tuple(dict.fromkeys(map(str, names)))


def reject_misspelling(text: str) -> None:
    """For a stored name, whose package need not be installed here."""
    path = BackendName.parse(text).path
    if path not in BUILT_IN and difflib.get_close_matches(path.lower(), BUILT_IN, cutoff=0.85):
        parse_backends(text)


def registered_backends() -> dict[str, str]:
    """The names that installed packages have given to their backends."""
    found = {
        name: target
        for group in _BACKEND_GROUPS[::-1]
        for name, target in _entry_points(group).items()
    }
    return {name: target for name, target in found.items() if name not in BUILT_IN}


@functools.cache
def _entry_points(group: str) -> dict[str, str]:
    return {point.name: point.value for point in importlib.metadata.entry_points(group=group)}


def _unknown(path: str) -> InputError:
    names = [*BUILT_IN, *registered_backends()]
    near = difflib.get_close_matches(path.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(
        f"unknown backend {path!r}.{hint} Choose from {', '.join(names)}, or name a package.module:callable."
    )
