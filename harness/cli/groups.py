"""Lets a command take a group of options as one parameter."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Each group is a function of options. The command's parameter of its name gets its result."""
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def expanded(**given: Any) -> Any:
            for name, group in groups.items():
                given[name] = group(**{option: given.pop(option) for option in members[name]})
            return command(**given)

        parameters = [
            option.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for option in members.get(name, {name: own}).values()
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {option.name: option.annotation for option in parameters}
        return expanded

    return decorate
