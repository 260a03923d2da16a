"""Collections that move to a temporary file as they grow, so that a long run's memory stays flat."""

import heapq
import itertools
import json
import pickle
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from typing import Any, Generic, TypeVar

K = TypeVar("K", str, tuple[str, str])
V = TypeVar("V")
IN_MEMORY = 4000
_PAGE = 100


class SpillingDict(MutableMapping[K, V]):
    """In the order of insertion. The newest items are in memory. Any thread may use it."""

    def __init__(self) -> None:
        self._recent: dict[K, V] = {}
        self._spilled = 0
        self._database: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall() if self._database else []

    def _spill(self) -> None:
        if self._database is None:  # SQLite deletes a database that has no name
            self._database = sqlite3.connect("", check_same_thread=False)
            weakref.finalize(self, self._database.close)
            self._query("CREATE TABLE items (key TEXT UNIQUE, value BLOB)")
        with self._database:
            for key in list(itertools.islice(self._recent, IN_MEMORY // 2)):
                value = pickle.dumps((key, self._recent.pop(key)))
                self._query("INSERT INTO items VALUES (?, ?)", json.dumps(key), value)
                self._spilled += 1

    def _is_spilled(self, key: object) -> bool:
        statement = "SELECT 1 FROM items WHERE key = ?"
        return bool(self._spilled and self._query(statement, json.dumps(key)))

    def __contains__(self, key: object) -> bool:
        with self._lock:
            return key in self._recent or self._is_spilled(key)

    def __getitem__(self, key: K) -> V:
        with self._lock:
            if key not in self._recent:
                for (item,) in self._query(
                    "SELECT value FROM items WHERE key = ?", json.dumps(key)
                ):
                    return pickle.loads(item)[1]  # type: ignore[no-any-return]
            return self._recent[key]

    def __setitem__(self, key: K, value: V) -> None:
        with self._lock:
            if key not in self._recent and self._is_spilled(key):
                item = pickle.dumps((key, value))
                self._query("UPDATE items SET value = ? WHERE key = ?", item, json.dumps(key))
                return
            self._recent[key] = value
            if len(self._recent) > IN_MEMORY:
                self._spill()

    def __delitem__(self, key: K) -> None:
        raise TypeError("a run never forgets a record")

    def __len__(self) -> int:
        return self._spilled + len(self._recent)

    def _pairs(self) -> Iterator[tuple[K, V]]:
        with self._lock:
            spilled, recent = self._spilled, list(self._recent.items())
        for start in range(0, spilled, _PAGE):
            statement = "SELECT value FROM items WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
            page = self._query(statement, start, min(start + _PAGE, spilled))
            yield from (pickle.loads(item) for (item,) in page)
        yield from recent

    def __iter__(self) -> Iterator[K]:
        return (key for key, _ in self._pairs())

    def items(self) -> ItemsView[K, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)


class _Items(ItemsView[Any, Any]):
    """The usual view would look up each key again."""

    _mapping: SpillingDict[Any, Any]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping._pairs()


class _Values(ValuesView[Any]):
    _mapping: SpillingDict[Any, Any]

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping._pairs())


class SpillingSorted(Generic[V]):
    """As `sorted`, for reading from start to end as often as need be."""

    def __init__(self, items: Iterable[V], key: Callable[[V], Any]) -> None:
        self._key, self._file = key, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[list[int]] = []  # where the pages of each sorted part begin
        for part in chunks(items, IN_MEMORY):
            self._runs.append([])
            for page in chunks(sorted(part, key=key), _PAGE // 5):
                self._runs[-1].append(self._file.tell())
                pickle.dump(page, self._file)

    def _read(self, pages: list[int]) -> Iterator[V]:
        for start in pages:
            self._file.seek(start)
            yield from pickle.load(self._file)

    def __iter__(self) -> Iterator[V]:
        return iter(heapq.merge(*map(self._read, self._runs), key=self._key))


def chunks(items: Iterable[V], size: int) -> Iterator[list[V]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
