"""Examines several cases by turns, so that their kernels can be built together.

Each case has a thread, but only one runs at a time. A case runs until it needs a kernel that is not
built yet. When all have stopped, one call of the compiler builds those kernels, and they go on.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.backends.base import Backend
from harness.protocol.messages import Job, Progress
from harness.worker.executor import Executor


class _Coroutine:
    """A function that can stop halfway, and go on later."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._go, self._stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.is_done = False

        def run() -> None:
            self._go.acquire()
            try:
                work()
            finally:
                self.is_done = True
                self._stopped.release()

        # Newer releases keep their settings in context variables, which a thread does not inherit.
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()

    def advance(self) -> None:
        self._go.release()
        self._stopped.acquire()

    def pause(self) -> None:
        self._stopped.release()
        self._go.acquire()


def execute_together(
    jobs: Sequence[Job], backend: Backend, announce: Callable[[Progress], None]
) -> None:
    """Announces whose turn it is, and each verdict. A case that fails to give one stays silent."""

    executors: dict[int, Executor] = {}

    def coroutine_for(at: int, job: Job) -> _Coroutine:
        def work() -> None:
            with contextlib.suppress(BaseException):  # it runs again alone, where the cause shows
                executors[at] = Executor(job, backend, lambda _: None)
                verdict = executors[at].run_with_guard_pages()
                announce(Progress(verdict=replace(verdict, batched=True)))
            executors.pop(at, None)  # with the tensors that it holds

        return _Coroutine(work)

    def pause() -> None:
        with executors[turn].reached.watching(False):
            waiting[turn].pause()

    waiting = {at: coroutine_for(at, job) for at, job in enumerate(jobs)}
    turn = 0
    with backend.batch(pause) as build:
        while waiting:
            for turn in waiting:
                announce(Progress(turn=turn))
                waiting[turn].advance()
            waiting = {at: coroutine for at, coroutine in waiting.items() if not coroutine.is_done}
            announce(Progress(phase="build"))
            build()
