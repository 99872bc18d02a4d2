import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from tests.builders.common import random_events
from tests.builders.damage import check_damage
from tests.builders.nmnist import OVERFLOW, nmnist_bytes, write_nmnist

NOT_NMNIST = {
    "random": np.random.default_rng(0).bytes(5_000),
    "floats": np.random.default_rng(0).normal(size=1_000).astype("<f4").tobytes(),
    "counters": np.arange(5_000, dtype="<u4").tobytes(),
    "reversed": nmnist_bytes(random_events()[::-1]),
    "one byte repeated": b"\xfa" * 500,
    "text": b"no events in here\n" * 50,
    "short": b"\1\2\0",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.bin"


@pytest.mark.parametrize("name", ["in.bin", "IN.BS2"])
def test_records_worked_out_by_hand(tmp_path, name):
    (tmp_path / name).write_bytes(bytes.fromhex("0721 80028e ff00 7fffff"))
    recording = evtools.open(tmp_path / name)
    assert (recording.format, recording.stated_size) == ("nmnist", None)
    assert recording.read() == Events([654, 2**23 - 1], [7, 255], [33, 0], [1, -1])


@pytest.mark.parametrize("n_bytes", [5, 64, 2**19])
def test_overflow_records_delay_what_follows(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    events = random_events(n=200, span=100_000)
    stored = Events(events.t % 8192, events.x, events.y, events.p)
    periods = events.t // 8192
    path.write_bytes(OVERFLOW.join(nmnist_bytes(stored[periods == n]) for n in range(14)))
    assert evtools.open(path).read() == events


def test_a_cut_file_gives_its_whole_events(path, events):
    path.write_bytes(nmnist_bytes(events)[:-2])
    with pytest.warns(Note, match="cut short"):
        assert evtools.open(path).read() == events[:-1]


def test_a_swapped_pair_is_sorted(path):
    events = Events([1, 9, 5], [1, 2, 3], [1, 2, 3], [1, 1, 1])
    assert evtools.open(write_nmnist(path, events)).read() == events[np.array([0, 2, 1])]


@pytest.mark.parametrize("name", NOT_NMNIST)
def test_other_files_of_that_name_are_refused(path, name):
    path.write_bytes(NOT_NMNIST[name])
    # Text has a reader of its own, which refuses it in its own words.
    with pytest.raises(InputError, match=None if name in ("text", "one byte repeated") else "N-MN"):
        evtools.open(path).read()


def test_rows_past_the_sensor_are_refused(path):
    path.write_bytes(bytes([1, 250, 0, 0, 1]) * 9)
    with pytest.raises(InputError, match="rows past 240"):
        evtools.open(path)


def test_damage(path):
    check_damage(write_nmnist(path, random_events(n=400)))
