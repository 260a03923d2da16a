"""The one way to patch torch or Triton. A patch that would do nothing raises, and names its target.

A target is `module:name`, where the name may have dots. `since` is the first release of torch
that has it. On earlier ones there is nothing to patch.
"""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import torch

from harness.errors import UnavailableError

Release = tuple[int, ...]
_FIRST: Release = (0,)
_uncalled: set[str] = set()


class PatchError(UnavailableError):
    """The backend that needs this patch cannot run on this release."""


def release() -> Release:
    return tuple(map(int, torch.__version__.split(".")[:2]))


def original(target: str) -> Any:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError):
        raise PatchError(f"torch {torch.__version__} has no {_dotted(target)}") from None


def patch(target: str, value: object, *, since: Release = _FIRST) -> None:
    """For as long as the process lasts."""
    if since <= release():
        original(target)
        setattr(*_place(target), value)


@contextlib.contextmanager
def patched(target: str, value: object, *, since: Release = _FIRST) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if since <= release():
            old, (owner, name) = original(target), _place(target)
            # A class's own entry keeps a static method static.
            stack.callback(setattr, owner, name, vars(owner)[name] if _has(owner, name) else old)
            setattr(owner, name, value)
        yield


def wrap(target: str, wrapper: Callable[..., Any], *, must_run: bool = False) -> None:
    """Each call goes to `wrapper`, with the original function before its own arguments."""
    function = original(target)
    ran = expect(f"calls {_dotted(target)}") if must_run else None

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if ran:
            ran()
        return wrapper(function, *args, **kwargs)

    patch(target, wrapped)


def add(target: str, value: object) -> None:
    """A name that some releases lack, and that our other patches need."""
    module, _, path = target.partition(":")
    original(f"{module}:{path.rpartition('.')[0]}")
    setattr(*_place(target), value)


def require_use(function: str, name: str) -> None:
    """For a patch of `name` that only a later case brings into play, through `function`."""
    codes = [inspect.unwrap(original(function)).__code__]
    for code in codes:
        if name in code.co_names:
            return
        codes += filter(inspect.iscode, code.co_consts)
    raise PatchError(f"in torch {torch.__version__}, {_dotted(function)} does not use {name}")


def expect(event: str) -> Callable[[], None]:
    """Gives what a patch has to call during the warm-up. `event` follows "torch never"."""
    _uncalled.add(event)
    return functools.partial(_uncalled.discard, event)


def require_expected() -> None:
    if _uncalled:
        raise PatchError(
            f"torch {torch.__version__} never {', and never '.join(sorted(_uncalled))}"
        )


def _place(target: str) -> tuple[Any, str]:
    module, _, path = target.partition(":")
    owner, _, name = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{owner}"), name


def _has(owner: Any, name: str) -> bool:
    return isinstance(owner, type) and name in vars(owner)


def _dotted(target: str) -> str:
    return target.replace(":", ".")
