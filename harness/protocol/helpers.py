"""Functions that promise to rebuild a tensor, and what each promises to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

PROMISES = ("shape", "strides", "offset", "values")
_OURS = "harness.worker.backends.helper"


@dataclass(frozen=True, slots=True)
class Helper:
    function: str  # module:name
    keeps: tuple[str, ...] = ("shape", "strides", "values")
    needs: tuple[str, ...] = ()  # modules that it uses, and that torch does not import by itself


SHIPPED = {
    "inductor-clone": Helper("torch._inductor.utils:clone_preserve_strides"),
    "prims-clone": Helper("torch._prims_common:clone_preserve_strides", PROMISES),
    "clone-input": Helper("torch._dynamo.utils:clone_input"),
    "rand-strided": Helper(f"{_OURS}:rand_strided", PROMISES[:2], ("torch._dynamo.testing",)),
    "deepcopy": Helper("copy:deepcopy", PROMISES),
    "save-load": Helper(f"{_OURS}:saved_and_loaded", PROMISES),
    "deepspeed": Helper(f"{_OURS}:deepspeed_dummy", PROMISES[:2], ("deepspeed.compile.backend",)),
}


def helper_for(settings: Sequence[str]) -> Helper:
    """From a shipped name or a `module:function`, and then any promises. Raises ValueError."""
    name, *keeps = settings or ("",)
    module, colon, function = name.partition(":")
    if not (name in SHIPPED or (colon and all(map(_is_dotted, (module, function))))):
        raise ValueError(f"{name!r} is neither a module:function nor one of {', '.join(SHIPPED)}")
    if unknown := [word for word in keeps if word not in PROMISES]:
        raise ValueError(f"a helper can keep {', '.join(PROMISES)}, but not {unknown[0]!r}")
    helper = SHIPPED.get(name) or Helper(name)
    return Helper(helper.function, tuple(keeps) or helper.keeps, helper.needs)


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
