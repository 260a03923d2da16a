"""Which tests this process runs next."""

import contextlib

import pytest


def after(item: pytest.Item, count: int) -> list[pytest.Item]:
    """At most `count`. A worker of xdist knows only those that it has been sent."""
    items = item.session.items
    if not hasattr(item.config, "workerinput"):
        return items[items.index(item) + 1 :][:count]
    # Its queue is private, and nothing but speed depends on it.
    for plugin in item.config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "WorkerInteractor":
            with contextlib.suppress(AttributeError), plugin.torun.lock() as queue:
                numbers = [plugin.nextitem_index, *queue][:count]
                return [items[number] for number in numbers if isinstance(number, int)]
    return []
