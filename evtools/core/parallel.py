"""Running jobs on threads while keeping their order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice

from evtools.core.limits import MAX_THREADS, check_positive

# One thread decodes and writes, and it cannot feed more workers than this.
_MAX_DEFAULT_THREADS = 6


def core_count() -> int:
    # Affinity, where the system has it, is the share that a cluster job was granted.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return check_positive("--threads", threads, MAX_THREADS)
    return min(core_count(), _MAX_DEFAULT_THREADS)


def ordered_map[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int
) -> Generator[Result]:
    """Like `map`, with a few jobs per thread under way, so that memory stays flat.

    An error from `jobs` comes after the results of the jobs before it, as it does from `map`.
    """
    if threads == 1:
        yield from map(work, jobs)
        return
    failures: list[Exception] = []

    def until_failure() -> Iterator[Job]:
        try:
            yield from jobs
        except Exception as error:
            failures.append(error)

    remaining = until_failure()
    waiting = deque(islice(remaining, 2))
    if len(waiting) == 1:
        # A single job is done sooner than a thread starts.
        yield work(waiting.pop())
    pool, owner = ThreadPoolExecutor(threads), threading.get_ident()
    running: deque[Future[Result]] = deque()

    def finished() -> Result:
        result = running[0].result()
        running.popleft()
        return result

    try:
        while waiting:
            running.append(pool.submit(work, waiting.popleft()))
        for job in remaining:
            running.append(pool.submit(work, job))
            while running and (len(running) > 2 * threads or running[0].done()):
                yield finished()
        while running:
            yield finished()
    finally:
        # The garbage collector may end this on any thread and under any lock, such as the one
        # that joining threads needs.
        pool.shutdown(wait=False, cancel_futures=True)
        if threading.get_ident() == owner:
            wait([future for future in running if not future.cancelled()])
    if failures:
        raise failures.pop()


class Crew:
    """The caller's thread and some helpers, which end when this is dropped.

    It is for a loop of short jobs, where new threads in each round would scatter their memory
    over more and more of the allocator's arenas.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._helpers = ThreadPoolExecutor(max(threads - 1, 1))

    def map[Job, Result](self, work: Callable[[Job], Result], jobs: list[Job]) -> list[Result]:
        others = self._helpers.map(work, jobs[1:])
        return [work(jobs[0]), *others]


def batches[Job](
    items: Iterable[Job], cost: Callable[[Job], int], budget: int
) -> Iterator[list[Job]]:
    """Group small items until their cost reaches `budget`, to spread a thread's overhead."""
    batch: list[Job] = []
    total = 0
    for item in items:
        batch.append(item)
        total += cost(item)
        if total >= budget:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
