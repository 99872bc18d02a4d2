import threading
import time

from evtools.core.parallel import ordered_map


def test_results_keep_their_order_and_closing_waits_for_the_jobs_under_way():
    busy = set()

    def work(number):
        busy.add(number)
        time.sleep(0.01 * (number % 3))
        busy.remove(number)
        return number

    results = ordered_map(work, range(99), 3)
    assert [next(results) for _ in range(7)] == list(range(7))
    results.close()
    assert not busy


def test_a_worker_may_end_the_map_as_the_garbage_collector_would():
    is_suspended, is_closed = threading.Event(), threading.Event()

    def work(number):
        if number == 1:
            is_suspended.wait()
            results.close()
            is_closed.set()

    results = ordered_map(work, range(9), 2)
    next(results)
    is_suspended.set()
    assert is_closed.wait(10)
