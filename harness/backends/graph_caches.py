"""Gives each case graph caches of its own, so that no case can decide another's verdict."""

import tempfile
from collections.abc import Callable

import torch._functorch.config
import torch._inductor.config
from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
from torch._inductor.codecache import FxGraphCache

_DEFAULTS = torch._inductor.config.fx_graph_cache, torch._functorch.config.enable_autograd_cache


class GraphCaches:
    """Empty at first. The folder goes when this does."""

    def __init__(self, *, used: bool) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=_scratch()) if used else None

    def activate(self) -> None:
        graphs, autograd = (is_on and self._folder is not None for is_on in _DEFAULTS)
        torch._inductor.config.fx_graph_cache = graphs
        torch._functorch.config.enable_autograd_cache = autograd
        for cache in (FxGraphCache, AOTAutogradCache) if self._folder else ():
            cache._get_tmp_dir = staticmethod(self._path(cache.__name__))  # type: ignore[method-assign]

    def _path(self, name: str) -> Callable[[], str]:
        assert self._folder is not None
        path = f"{self._folder.name}/{name}"
        return lambda: path


def _scratch() -> str:
    """In the kernel cache, which is pruned, since a worker that is killed leaves its folder behind."""
    return str(torch._inductor.runtime.runtime_utils.cache_dir())
