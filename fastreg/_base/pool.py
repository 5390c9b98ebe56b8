"""The threads that help a caller with its tasks.

Numba's own parallel layers abort the process after a fork or under two calling threads, so kernels
are serial and run here. The caller always works too, and never waits for a task that no helper has
begun. So a busy or abandoned helper can slow a call down, but cannot block it.
"""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Result = TypeVar("Result")


class _Pool:
    """Daemon threads, started when first needed, that run the functions put on a queue."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all threads, as the child of a fork must."""
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def lend(self, helpers: int, work: Callable[[], None]) -> None:
        """Have up to `helpers` threads call `work`."""
        with self._growing:
            while self._size < helpers:
                try:
                    threading.Thread(target=self._serve, name="fastreg", daemon=True).start()
                except RuntimeError:
                    break  # No threads to be had, as at interpreter exit. The caller will do.
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._requests.put(work)

    def _serve(self) -> None:
        while True:
            self._requests.get()()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)


class _Job(Generic[Result]):
    """The tasks of one call. Only queues are shared, so Ctrl-C can leave no lock held."""

    def __init__(self, run: Callable[[int], Result]) -> None:
        self.run: Callable[[int], Result] | None = run
        self.ready: SimpleQueue[int] = SimpleQueue()
        self.finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

    def help(self) -> None:
        """Run tasks until the caller ends the job."""
        while (index := self.ready.get()) >= 0 and (run := self.run) is not None:
            try:
                self.finished.put((index, run(index)))
            except BaseException as error:
                self.finished.put(error)
            del run  # An idle helper must not keep the caller's data alive.

    def next_result(self, run: Callable[[int], Result]) -> tuple[int, Result]:
        """Return a helper's result if there is one, else run a task, else wait."""
        if self.finished.empty():
            try:
                index = self.ready.get_nowait()
            except Empty:
                pass
            else:
                return index, run(index)
        outcome = self.finished.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def run_in_order(
    run: Callable[[int], Result],
    merge: Callable[[Result], object],
    tasks: int,
    threads: int,
    in_flight: int,
) -> None:
    """Call ``merge(run(index))`` for each task: `run` on any thread, `merge` here and in order.

    At most `in_flight` tasks have been started and not yet merged.
    """
    helpers = min(threads, tasks, in_flight) - 1
    if helpers < 1:
        for index in range(tasks):
            merge(run(index))
        return

    job = _Job(run)
    early: dict[int, Result] = {}
    try:
        for index in range(min(in_flight, tasks)):
            job.ready.put(index)
        _POOL.lend(helpers, job.help)
        for due in range(tasks):
            while due not in early:
                index, result = job.next_result(run)
                early[index] = result
            merge(early.pop(due))
            if due + in_flight < tasks:
                job.ready.put(due + in_flight)
    finally:
        job.run = None
        for _ in range(helpers):
            job.ready.put(-1)
