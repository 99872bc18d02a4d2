import faery
import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from tests.builders.common import SIZE, random_events
from tests.builders.damage import check_damage
from tests.builders.event_stream import atis_bytes, dvs_bytes, header, write_es

each_block = pytest.mark.parametrize("n_bytes", [3, 64, 2**19])
# Coordinates of 252 to 255 are the special bytes, away from the lead position.
LARGE = (300, 280)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.es"


def test_bytes_worked_out_by_hand(path):
    path.write_bytes(header(1, LARGE) + bytes.fromhex("07 ff00 0000  ff fe ff  fc 0101 fe00"))
    assert evtools.open(path).read() == Events([3, 383], [255, 257], [279, 25], [1, -1])
    path.write_bytes(header(2) + bytes.fromhex("fd fe ff fc  0b 0100 0100  06 0200 0300"))
    assert evtools.open(path).read() == Events([381], [2], [44], [1])


@each_block
def test_dvs(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    events = random_events(n=500, size=LARGE, span=50_000)
    recording = evtools.open(write_es(path, events, LARGE))
    assert (recording.format, recording.size, recording.reader.unread()) == ("es", LARGE, [])
    assert recording.read() == events


@each_block
def test_atis_exposure_measurements_are_not_events_but_their_steps_count(
    path, block_bytes, n_bytes
):
    block_bytes(n_bytes)
    events = random_events(n=500, size=LARGE, span=50_000)
    is_exposure = np.random.default_rng(0).random(500) < 0.6
    path.write_bytes(header(2, LARGE) + atis_bytes(events, is_exposure, LARGE[1]))
    recording = evtools.open(path)
    assert recording.read() == events[~is_exposure]
    assert recording.reader.unread() == ["ATIS exposure measurements"]


def test_faery_reads_the_same(path, events):
    theirs = np.concatenate(list(faery.events_stream_from_file(write_es(path, events))))
    assert evtools.open(path).read() == Events(*(theirs[name] for name in ("t", "x", "y", "on")))


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (header(0)[:16], "generic"),
        (header(3)[:16], "display"),
        (header(4), "colour"),
        (header(9), "unknown type 9"),
        (header(1, version=1), "version 1"),
        (header(1)[:14], "cut short inside its header"),
        (header(1, (0, 0)), "--size"),
    ],
)
def test_other_streams_get_a_clear_answer(path, stored, words):
    path.write_bytes(stored)
    with pytest.raises(InputError, match=words):
        evtools.open(path)


def test_a_missing_height_comes_from_the_user(path, events):
    path.write_bytes(header(1, (0, 0)) + dvs_bytes(events))
    with pytest.warns(Note, match="using 64x48"):
        assert evtools.open(path, size=SIZE).read() == events


def test_a_row_past_the_sensor_is_an_error(path):
    with pytest.raises(InputError, match=r"y=48 .* outside"):
        evtools.open(write_es(path, Events([1], [1], [48], [1]))).read()


@pytest.mark.parametrize("n_cut", [1, 4])
def test_a_cut_file_gives_its_whole_events(path, events, n_cut):
    path.write_bytes(write_es(path, events).read_bytes()[:-n_cut])
    with pytest.warns(Note, match="cut short"):
        assert evtools.open(path).read() == events[:-1]


@each_block
def test_a_few_zeros_are_events_and_many_are_damage(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    events = Events([0] * 20 + [5] * 21, [0] * 41, [47] * 41, [-1] * 41)
    assert evtools.open(write_es(path, events)).read() == events
    whole = write_es(path, events[:21]).read_bytes()
    path.write_bytes(whole + bytes(1_000))
    with pytest.warns(Note, match="ends in zero bytes"):
        assert evtools.open(path).read() == events[:21]
    path.write_bytes(whole + bytes(1_000) + b"\1" * 5)
    with pytest.raises(InputError, match=f"first {len(whole)} bytes"):
        evtools.open(path).read()


def test_damage(path):
    events = random_events(n=300, span=30_000)
    check_damage(write_es(path, events))
    path.write_bytes(header(2) + atis_bytes(events, events.x % 2 == 0))
    check_damage(path)
