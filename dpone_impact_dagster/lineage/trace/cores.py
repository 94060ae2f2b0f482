"""Sharing out independent pieces of work among forks of this process, where that is safe."""

import gc
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each fork comes to own a copy of the memory that it reads.
MAX_FORKS = 4
# The latest items are timed, to tell whether the next ones are worth sending to a fork.
SAMPLE = 32
MIN_SECONDS_PER_ITEM, MIN_SECONDS_TO_FORK = 0.0003, 0.1
_LARGEST_BATCH = 100


class _Fork(NamedTuple):
    pid: int
    pipe: Connection


class Cores(Generic[Item, Result]):
    """A fork has the graph without being sent it, so an item must hold all that changes later.

    The work may have no effect but its result. What a fork fails at is done again in this process.
    """

    def __init__(self, work: Callable[[Item], Result]) -> None:
        self._work = work
        self._seconds: deque[float] = deque(maxlen=SAMPLE)
        self._forks: list[_Fork] = []
        self._idle: list[Connection] = []
        self._busy: dict[Connection, list[Item]] = {}
        self._may_fork = True

    def results(self, items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, in no fixed order."""
        left, self._may_fork = deque(items), not self._forks
        self._share(left)
        while left or self._busy:
            batch, answers = self._collect() if self._busy else ([left.popleft()], None)
            answers = answers or [self._timed(item) for item in batch]
            self._seconds.extend(seconds for _, seconds in answers)
            # Before the caller gets its turn, so that no fork waits for that.
            self._share(left)
            yield from zip(batch, (result for result, _ in answers), strict=True)

    def close(self) -> None:
        for pid, pipe in self._forks:
            # Where the program ignores SIGCHLD, a fork that has ended is already gone.
            with suppress(ChildProcessError, ProcessLookupError):
                if os.waitpid(pid, os.WNOHANG) == (0, 0):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
            pipe.close()

    def _timed(self, item: Item) -> tuple[Result, float]:
        started = time.perf_counter()
        return self._work(item), time.perf_counter() - started

    def _share(self, left: deque[Item]) -> None:
        if len(self._seconds) < SAMPLE or not (self._may_fork or self._idle):
            return
        # The slowest is left out, since it may have imported the parser.
        seconds_each = (sum(self._seconds) - max(self._seconds)) / SAMPLE
        if seconds_each < MIN_SECONDS_PER_ITEM:
            return
        if self._may_fork and len(left) * seconds_each >= MIN_SECONDS_TO_FORK:
            self._may_fork = False
            with suppress(OSError):
                for _ in range(_forks_allowed()):
                    self._fork()
        while left and self._idle:
            # Batches shrink towards the end, so that the forks finish together.
            size = min(len(left) // (len(self._forks) + 1) + 1, _LARGEST_BATCH)
            pipe = self._idle.pop()
            self._busy[pipe] = [left.popleft() for _ in range(size)]
            with suppress(OSError):
                pipe.send(self._busy[pipe])

    def _collect(self) -> tuple[list[Item], list[tuple[Result, float]] | None]:
        """A batch that was sent, with its answers unless the fork has ended."""
        ready = wait(self._busy)
        pipe = next(pipe for pipe in self._busy if pipe in ready)
        batch = self._busy.pop(pipe)
        try:
            answers = pipe.recv()
        except (EOFError, OSError):
            return batch, None
        self._idle.append(pipe)
        return batch, answers

    def _fork(self) -> None:
        ours, theirs = Pipe()
        with theirs:
            if pid := os.fork():
                self._forks.append(_Fork(pid, ours))
                self._idle.append(ours)
                return
            try:
                # The parent's garbage can hold a connection, which is not the fork's to close.
                gc.freeze()
                # With these closed, the fork ends when its parent does, however that is killed.
                for pipe in (ours, *self._idle):
                    pipe.close()
                while True:
                    theirs.send([self._timed(item) for item in theirs.recv()])
            finally:
                os._exit(0)


def _forks_allowed() -> int:
    """A fork would inherit the locks that another thread holds. Linux lists a driver's too."""
    threads = Path("/proc/self/task")
    if not threads.is_dir() or len(list(threads.iterdir())) > 1:
        return 0
    cores = min(len(os.sched_getaffinity(0)), MAX_FORKS)
    return cores if cores > 1 else 0
