"""Running jobs on threads while keeping their order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from evtools.core.limits import MAX_THREADS, check_positive

Job = TypeVar("Job")
Result = TypeVar("Result")

# One thread decodes and writes, and it cannot feed more workers than this.
_MAX_DEFAULT_THREADS = 6


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return check_positive("--threads", threads, MAX_THREADS)
    # Affinity, where the system has it, is the share that a cluster job was granted.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_THREADS)


def ordered_map(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int
) -> Generator[Result, None, None]:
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
    pool = ThreadPoolExecutor(threads)
    try:
        running = deque(pool.submit(work, job) for job in waiting)
        waiting.clear()
        for job in remaining:
            running.append(pool.submit(work, job))
            while running and (len(running) > 2 * threads or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        raise failures.pop()


def batches(items: Iterable[Job], cost: Callable[[Job], int], budget: int) -> Iterator[list[Job]]:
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
