"""Sharing out independent pieces of work among forks of this process, where that is safe."""

import gc
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each fork comes to own a copy of the memory that it reads.
MAX_PROCESSES = 4
# The first items are timed, to tell whether the others are worth a fork and its answers.
SAMPLE = 8
MIN_SECONDS_PER_ITEM, MIN_SECONDS_PER_PROCESS = 0.0004, 0.05
# A batch is claimed by reading its number, one byte, from a pipe.
_BATCHES = 256


def on_all_cores(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in no fixed order. The work may have no other effect."""
    started = time.thread_time()
    yield from ((item, work(item)) for item in items[:SAMPLE])
    others, seconds_each = items[SAMPLE:], (time.thread_time() - started) / SAMPLE
    if (processes := _processes_for(len(others), seconds_each)) > 1:
        yield from _shared(work, others, processes)
    else:
        yield from ((item, work(item)) for item in others)


def _processes_for(items: int, seconds_each: float) -> int:
    worthwhile = int(items * seconds_each / MIN_SECONDS_PER_PROCESS)
    if worthwhile < 2 or seconds_each < MIN_SECONDS_PER_ITEM or not _has_one_thread():
        return 1
    return min(worthwhile, len(os.sched_getaffinity(0)), MAX_PROCESSES)


def _has_one_thread() -> bool:
    """A fork would inherit the locks that another thread holds. Linux lists a driver's too."""
    try:
        return len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return False


def _shared(
    work: Callable[[Item], Result], items: Sequence[Item], processes: int
) -> Iterator[tuple[Item, Result]]:
    unclaimed, offer = _pipe()
    with offer:
        offer.write(bytes(range(_BATCHES)))

    def claimed() -> Iterator[tuple[int, Result]]:
        while number := os.read(unclaimed.fileno(), 1):
            start, end = (len(items) * edge // _BATCHES for edge in (number[0], number[0] + 1))
            yield from ((at, work(items[at])) for at in range(start, end))

    left = dict(enumerate(items))
    with unclaimed, ExitStack() as stack:
        answers = [stack.enter_context(_forked(claimed())) for _ in range(processes - 1)]
        for results in (claimed(), *map(_received, answers)):
            yield from ((left.pop(at), result) for at, result in results)
    # What a fork claimed before it failed or was killed.
    yield from ((item, work(item)) for item in left.values())


@contextmanager
def _forked(results: Iterator[object]) -> Iterator[BinaryIO]:
    """A fork has the graph without being sent it. It answers once and ends."""
    answer, reply = _pipe()
    pid = None
    with reply:
        with suppress(OSError):
            pid = os.fork()
        if pid == 0:
            try:
                # The parent's garbage can hold a connection, which is not the fork's to close.
                gc.freeze()
                answer.close()
                reply.write(pickle.dumps(list(results)))
                reply.flush()
            finally:
                os._exit(0)
    try:
        yield answer
    finally:
        answer.close()
        # Where the program ignores SIGCHLD, a fork that has ended is already gone.
        with suppress(ChildProcessError, ProcessLookupError):
            if pid and os.waitpid(pid, os.WNOHANG) == (0, 0):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _received(answer: BinaryIO) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        yield from pickle.load(answer)


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
