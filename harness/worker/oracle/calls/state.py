"""Finds what a call can change, besides its tensor arguments. Scripts quote these functions."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree


def captured_by(fn: Any, scope: dict[str, Any], seen: set[int]) -> Iterator[tuple[str, Any]]:
    """By name, the modules, optimizers and tensors that `fn` reaches through the case's code."""
    if id(fn) in seen:
        return
    seen.add(id(fn))
    found: dict[str, Any] = {}
    if isinstance(fn, functools.partial):
        found = {"func": fn.func, **{f"args[{at}]": x for at, x in enumerate(fn.args)}}
    elif inspect.ismethod(fn):
        found = {"self": fn.__self__, "method": fn.__func__}
    elif inspect.isfunction(fn):
        codes = [fn.__code__] if fn.__globals__ is scope else []
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
            found |= {name: scope[name] for name in code.co_names if name in scope}
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has not been assigned yet
                found[name] = cell.cell_contents
    elif callable(fn) and type(fn).__module__ == scope["__name__"]:
        found = {**vars(type(fn)), **{f"fn.{k}": v for k, v in vars(fn).items() if k[0] != "_"}}
    for name, value in found.items():
        for path, leaf in pytree.tree_flatten_with_path(value)[0]:
            if isinstance(leaf, torch.Tensor | torch.nn.Module | torch.optim.Optimizer):
                yield name + pytree.keystr(path), leaf
            yield from captured_by(leaf, scope, seen)


def state_of(fn: Callable[..., Any], args: Any, scope: dict[str, Any]) -> dict[str, Any]:
    """By name, all but the members of `fn` itself. `scope` holds the case file's definitions."""
    found: dict[str, Any] = {}
    owners = dict(captured_by(fn, scope, set())).items()
    for name, owner in sorted(owners, key=lambda o: isinstance(o[1], torch.optim.Optimizer)):
        if isinstance(owner, torch.nn.Module):
            found |= dict(owner.named_parameters(name)) | dict(owner.named_buffers(name))
        elif isinstance(owner, torch.optim.Optimizer):
            given = (p for group in owner.param_groups for p in group["params"])
            known = set(map(id, found.values()))
            found |= {
                f"{name} parameter {at}": p for at, p in enumerate(given) if id(p) not in known
            }
        else:
            found[name] = owner
    members = dict(fn.named_parameters("fn")) if isinstance(fn, torch.nn.Module) else {}
    given_as = {f"args{pytree.keystr(p)}": x for p, x in pytree.tree_flatten_with_path(args)[0]}
    for name, x in (found | members | given_as).items():
        if torch.is_tensor(x) and x.is_leaf and x.grad is not None:
            found[f"{name}.grad"] = x.grad
    trees = {f"args[{at}]": x for at, x in enumerate(args) if isinstance(x, list | dict)}
    trees |= {"state()": scope["state"]()} if inspect.isroutine(scope.get("state")) else {}
    for name, tree in trees.items():
        leaves = pytree.tree_flatten_with_path(tree)[0]
        found[f"the structure of {name}"] = " ".join(pytree.keystr(path) for path, _ in leaves)
        found |= {name + pytree.keystr(path): leaf for path, leaf in leaves}
    return found
