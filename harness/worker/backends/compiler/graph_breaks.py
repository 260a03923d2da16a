"""Where dynamo left a function to eager, and why."""

import re
from collections.abc import Callable
from typing import Any

import torch._dynamo

from harness.worker.patches import wrap


class GraphBreaks:
    """Dynamo's counters have the reasons, and only its exceptions have the places."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], None] = {}
        wrap("torch._dynamo.exc:Unsupported.__init__", self._note)

    def _note(
        self, init: Callable[..., None], error: Any, message: str, *args: Any, **kwargs: Any
    ) -> None:
        init(error, message, *args, **kwargs)
        for frame in (getattr(error, "real_stack", None) or [])[-1:]:
            self._places[message, f"{frame.filename}:{frame.lineno}"] = None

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
