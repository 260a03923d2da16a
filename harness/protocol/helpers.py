"""Functions that promise to rebuild a tensor, and what each promises to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

PROMISES = ("shape", "strides", "offset", "values")
_USUAL = ("shape", "strides", "values")


@dataclass(frozen=True, slots=True)
class Helper:
    """The body of `rebuilt(x)`. Workers execute it, and repro scripts quote it."""

    imports: tuple[str, ...]
    body: tuple[str, ...]
    keeps: tuple[str, ...] = _USUAL


def _calling(module: str, call: str, keeps: tuple[str, ...] = _USUAL) -> Helper:
    return Helper((module,), (f"return {module}.{call}",), keeps)


SHIPPED = {
    "inductor-clone": _calling("torch._inductor.utils", "clone_preserve_strides(x)"),
    "prims-clone": _calling("torch._prims_common", "clone_preserve_strides(x)", PROMISES),
    "clone-input": _calling("torch._dynamo.utils", "clone_input(x)"),
    "rand-strided": _calling(
        "torch._dynamo.testing",
        "rand_strided(x.shape, x.stride(), x.dtype, x.device)",
        ("shape", "strides"),
    ),
    "deepcopy": _calling("copy", "deepcopy(x)", PROMISES),
    "save-load": Helper(
        ("io",),
        (
            "file = io.BytesIO()",
            "torch.save(x, file)",
            "return torch.load(io.BytesIO(file.getvalue()), weights_only=True)",
        ),
        PROMISES,
    ),
    "deepspeed": Helper(
        ("deepspeed.compile.backend",),
        (
            "fake = torch._subclasses.FakeTensorMode().from_tensor(x)",
            "return deepspeed.compile.backend.set_example_values_to_symints([fake])[0]",
        ),
        ("shape", "strides"),
    ),
}


def helper_for(settings: Sequence[str]) -> Helper:
    """From a shipped name or a `module:function`, and then any promises. Raises ValueError."""
    name, *keeps = settings or ("",)
    module, colon, function = name.partition(":")
    if not (name in SHIPPED or (colon and all(map(_is_dotted, (module, function))))):
        raise ValueError(f"{name!r} is neither a module:function nor one of {', '.join(SHIPPED)}")
    if unknown := [word for word in keeps if word not in PROMISES]:
        raise ValueError(f"a helper can keep {', '.join(PROMISES)}, but not {unknown[0]!r}")
    helper = SHIPPED.get(name) or _calling(module, f"{function}(x)")
    return Helper(helper.imports, helper.body, tuple(keeps) or helper.keeps)


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
