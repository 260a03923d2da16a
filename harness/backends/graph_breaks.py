"""Where dynamo left a function to eager, and why."""

import re
from typing import Any

import torch._dynamo
from torch._dynamo.exc import Unsupported


class GraphBreaks:
    """Dynamo's counters have the reasons, and only its exceptions have the places."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], None] = {}
        original = Unsupported.__init__

        def init(error: Any, message: str, *args: Any, **kwargs: Any) -> None:
            original(error, message, *args, **kwargs)
            for frame in (getattr(error, "real_stack", None) or [])[-1:]:
                self._places[message, f"{frame.filename}:{frame.lineno}"] = None

        Unsupported.__init__ = init  # type: ignore[method-assign, assignment]

    def clear(self) -> None:
        self._places.clear()

    def described(self) -> list[str]:
        counters = torch._dynamo.utils.counters
        counted = {*counters["graph_break"], *counters["unimplemented"]}
        found = (f"{place}: {_gist(why)}" for why, place in self._places if why in counted)
        return list(dict.fromkeys(found))


def _gist(message: str) -> str:
    explanation = re.search("Explanation: (.*)", message)
    return explanation[1] if explanation else message.strip().partition("\n")[0]
