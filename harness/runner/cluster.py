"""A pool whose requests go to the workers of a Dask cluster."""

import asyncio
import contextlib
import functools
import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import harness
from harness.errors import InputError, UnavailableError
from harness.protocol.messages import Availability
from harness.protocol.preload import Preload
from harness.protocol.requests import Compare, Request
from harness.protocol.verdict import Verdict
from harness.runner import remote
from harness.runner.pool import Isolation, Pool
from harness.runner.supervise import Limits

R = TypeVar("R")
_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60  # for a worker that can run a backend to turn up
_POLL_SECONDS = 2
_MOST_ATTEMPTS = 5
_BATCH = 16


class _LostError(Exception):
    """The workers that could have answered are gone."""


class ClusterPool(Pool):
    def __init__(
        self, address: str, limits: Limits, python: Sequence[str], preload: Preload
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: install the `dask` extra") from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs tracebacks
        try:
            self._client: Any = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: {error}") from None
        self._setup = remote.Setup(
            uuid.uuid4().hex, harness.__version__, limits, tuple(python), preload
        )
        self._gone = (distributed.KilledWorker, CancelledError, remote.LapsedError)
        self._offers: dict[str, dict[str, Availability]] = {}  # by backend, then by worker
        self._chosen: dict[str, Availability] = {}
        self._surveying = threading.Lock()
        self._is_open = True
        try:
            self._client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except (TimeoutError, asyncio.TimeoutError):
            self._client.close()
            raise UnavailableError(f"--scheduler {address}: the cluster has no workers") from None
        super().__init__(sum(self._workers().values()), limits, preload=preload)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _keep_renewing(self) -> None:
        while self._is_open:
            # Whoever has a request there finds out what is wrong.
            with contextlib.suppress(Exception):
                self._client.run(
                    remote.renew, self._setup.token, on_error="ignore", callback_timeout=5
                )
            time.sleep(remote.LEASE_SECONDS / 8)

    def close(self) -> None:
        self._is_open = False
        with contextlib.suppress(Exception):  # a worker that cannot be reached has nothing to close
            self._client.run(
                remote.close, self._setup.token, on_error="ignore", callback_timeout=20
            )
        self._client.close()

    def availability(self, backend: str) -> Availability:
        if backend not in self._chosen:
            self._able(backend)
        if self._chosen[backend].misnamed:
            raise InputError(self._chosen[backend].missing)
        return self._chosen[backend]

    def ask(self, request: Request[R], isolation: Isolation = "clean") -> R:
        reply: R = self._call(request.backend, "ask", request, isolation)
        return reply

    def ask_after(self, earlier: Sequence[Compare], request: Compare) -> Verdict:
        verdict: Verdict = self._call(request.backend, "ask_after", earlier, request)
        return verdict

    def verdicts(
        self, requests: Iterable[Compare], isolation: Isolation = "clean"
    ) -> Iterator[Verdict]:
        """Only the requests of one Dask task are under way together, so a batch travels as one."""

        def verdicts(task: list[Compare]) -> list[Verdict]:
            return list(self._call(task[0].backend, "verdicts", task, isolation))

        return itertools.chain.from_iterable(self.each(verdicts, self._tasks(requests)))

    def _tasks(self, requests: Iterable[Compare]) -> Iterator[list[Compare]]:
        gathered: dict[str, list[Compare]] = {}
        for request in requests:
            gathered.setdefault(request.backend, []).append(request)
            if not self.batches(request) or len(gathered[request.backend]) == _BATCH:
                yield gathered.pop(request.backend)
        yield from gathered.values()

    def run_script(self, source: str, backend: str, cached: bool = False) -> tuple[int, str]:
        status, words = self._call(backend, "run_script", source, backend, cached)
        return status, words

    def _workers(self) -> dict[str, int]:
        """The number of threads of each."""
        try:
            return dict(self._client.nthreads())
        except Exception:
            raise UnavailableError(
                "the Dask scheduler is gone; --resume goes on with another"
            ) from None

    def _able(self, backend: str) -> list[str]:
        """The workers that have `backend`, on the release that the first such worker has."""
        with self._surveying:
            offers, workers = self._offers.setdefault(backend, {}), sorted(self._workers())
            asking = {
                w: self._submit([w], "availability", backend) for w in workers if w not in offers
            }
            for worker, answer in asking.items():
                try:
                    offers[worker] = answer()
                except InputError as error:  # its module or interpreter may be on other workers
                    offers[worker] = Availability(backend, str(error), misnamed=True)
                except _LostError:
                    continue
            if offers and backend not in self._chosen:
                self._chosen[backend] = min(offers.values(), key=lambda found: bool(found.missing))
        if backend not in self._chosen:
            raise UnavailableError("every Dask worker is gone; --resume goes on with others")
        wanted = _build(self._chosen[backend])
        return [w for w in workers if w in offers and _build(offers[w]) == wanted]

    def _call(self, backend: str, method: str, *arguments: Any) -> Any:
        self.availability(backend)
        for _ in range(_MOST_ATTEMPTS):
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (able := self._able(backend)):
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"no Dask worker that has {backend} is left; --resume goes on with others"
                    )
                time.sleep(_POLL_SECONDS)
            with contextlib.suppress(_LostError):
                return self._submit(able, method, *arguments)()
        raise UnavailableError(
            f"the Dask workers keep dying on {backend}; --resume goes on with others"
        )

    def _submit(self, workers: list[str], method: str, *arguments: Any) -> Callable[[], Any]:
        """Gives the function that waits for the answer. Dask itself retries among `workers`."""
        work = functools.partial(remote.call, self._setup, method, *arguments)
        future = self._client.submit(work, workers=workers, key=f"stridediff-{uuid.uuid4().hex}")

        def answer() -> Any:
            while self._is_open:
                try:
                    return future.result(timeout=_POLL_SECONDS)
                except (TimeoutError, asyncio.TimeoutError):
                    if self._workers().keys().isdisjoint(workers):
                        future.cancel()
                        raise _LostError from None
                except self._gone:
                    raise _LostError from None
                except ImportError as error:
                    raise UnavailableError(f"a Dask worker lacks stridediff: {error}") from None
            raise UnavailableError("the workers have been stopped")

        return answer


def _build(found: Availability) -> tuple[bool, bool, str]:
    return bool(found.missing), found.emulated, found.environment.get("torch", "")
