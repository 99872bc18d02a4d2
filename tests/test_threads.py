"""Many inputs are opened on several threads at once."""

import ast
import gc
import io
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from evtools.formats.arrays.npy import read_header


@pytest.fixture
def eager_switching():
    """The collector runs at almost every allocation, and in `ast` lets another thread in."""

    def pause(phase, details):
        if sys._getframe(1).f_code is ast.parse.__code__:
            time.sleep(1e-4)

    thresholds = gc.get_threshold()
    gc.callbacks.append(pause)
    gc.set_threshold(1, 10**6, 10**6)
    yield
    gc.set_threshold(*thresholds)
    gc.callbacks.remove(pause)


def test_npy_headers_are_read_side_by_side(eager_switching):
    file = io.BytesIO()
    np.save(file, np.zeros((3, 4), ",".join(["u1"] * 20)))

    def shape_at(depth):
        return shape_at(depth - 1) if depth else read_header(io.BytesIO(file.getvalue())).shape

    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(shape_at, range(20))) == {(3, 4)}
    assert warnings.filters == filters
