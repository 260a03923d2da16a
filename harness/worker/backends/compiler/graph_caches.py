"""Gives each case graph caches of its own, so that no case can decide another's verdict."""

import functools
import tempfile

from torch._inductor.runtime.runtime_utils import cache_dir

from harness.worker.patches import original, patch

# Each cache's class, and the setting that turns it on.
_CACHES = {
    "torch._inductor.codecache:FxGraphCache": "torch._inductor.config:fx_graph_cache",
    "torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache": (
        "torch._functorch.config:enable_autograd_cache"
    ),
}
_DEFAULTS = {setting: original(setting) for setting in _CACHES.values()}


class GraphCaches:
    """Empty at first. The folder goes when this does."""

    def __init__(self, *, used: bool) -> None:
        # In the kernel cache, which is pruned, since a worker that is killed leaves it behind.
        self._folder = tempfile.TemporaryDirectory(dir=cache_dir()) if used else None

    def activate(self) -> None:
        for cache, setting in _CACHES.items():
            patch(setting, _DEFAULTS[setting] and self._folder is not None)
            path = f"{self._folder.name}/{cache.partition(':')[2]}" if self._folder else ""
            if path:
                patch(f"{cache}._get_tmp_dir", staticmethod(functools.partial(str, path)))
