import numpy as np
import pytest

import evtools
from evtools import Events, InputError, LimitError
from tests import reference
from tests.builders.prophesee import evt2_words, evt3_words, write_dat, write_dat_records, write_raw

ONE = Events(t=[70], x=[5], y=[6], p=[1])
EVT2, EVT3 = list(evt2_words(ONE)), list(evt3_words(ONE))


def assert_decodes_as(path, expected):
    events, triggers = expected
    assert len(events) > 500 and len(triggers) > 5
    with evtools.open(path) as recording:
        assert reference.rows(recording.read()) == sorted(events, key=lambda row: row[0])
        found = recording.triggers()
    assert list(zip(found.t, found.kind == 1, found.channel, strict=True)) == triggers


def random_evt2(random, n):
    """Every kind of word, in stretches both dense and sparse, across a wrap of the clock."""
    high, words = 2**28 - 40, [0x1000_0801]
    while len(words) < n:
        high += int(random.integers(3))
        words.append(0x8 << 28 | high % 2**28)
        kinds = [0, 1] if random.random() < 0.5 else [0, 1, 0, 1, 0xA, 0xD, 0xE, 0xF]
        for kind in random.choice(kinds, random.choice([0, 1, 5, 150])).tolist():
            words.append(kind << 28 | int(random.integers(2**28)) & ~(1 << 21))
    return words


@pytest.mark.parametrize("n_bytes", [8, 1000, 2**19])
@pytest.mark.parametrize("seed", range(3))
def test_evt2_equals_the_word_by_word_decoder(tmp_path, block_bytes, seed, n_bytes):
    block_bytes(n_bytes)
    words = random_evt2(np.random.default_rng(seed), 4_000)
    expected = reference.decode_evt2(words)
    assert expected[0][0][0] < 2**34 < expected[0][-1][0]
    assert_decodes_as(write_raw(tmp_path / "a", ["evt 2.0", "end"], words, "<u4"), expected)


@pytest.mark.parametrize(
    ("header", "legacy"),
    [
        (["format EVT21;endianness=legacy", "endianness little"], True),
        (["evt 2.1", "endianness legacy"], True),
        (["format EVT21", "endianness little", "system_ID 7"], False),
        (["format EVT21", "system_ID 54"], True),
        (["format EVT21", "system_ID 55"], False),
        (["format EVT21"], False),
    ],
)
def test_evt21_with_full_masks(tmp_path, monkeypatch, header, legacy):
    monkeypatch.setattr("evtools.formats.prophesee.evt2._EXPANDED_WORDS", 33_000)
    random = np.random.default_rng(0)
    words = random_evt2(random, 1_500)
    masks = random.choice([0, 1, 2**31, 2**32 - 1, 0x5A5A_0F01], len(words)).tolist()
    masks[300:900] = (1 << random.integers(32, size=600)).tolist()
    halves = np.column_stack([words, masks] if legacy else [masks, words])
    path = write_raw(tmp_path / "a", [*header, "end"], halves, "<u4")
    assert_decodes_as(path, reference.decode_evt2(words, masks))


def random_evt3(random, n):
    high, words = 4096 - 5, [0x6123, 0x0005, 0x2005, 0x8FFB, 0x2001, 0x0001, 0x4FFF]
    while len(words) < n:
        high += int(random.integers(2))
        words.append(0x8000 | high % 4096)
        plain = [0, 2, 2, 6, 7, 8, 0xE, 0xF]
        kinds = plain if random.random() < 0.5 else [*plain, 1, 3, 3, 4, 5, 0xA]
        for kind in random.choice(kinds, 200).tolist():
            payload = high % 4096 if kind == 8 else int(random.integers(4096))
            words.append(kind << 12 | (payload & ~0x400 if kind == 3 else payload))
    return words


@pytest.mark.parametrize("n_bytes", [2, 1000, 2**19])
@pytest.mark.parametrize("seed", range(3))
def test_evt3_equals_the_word_by_word_decoder(tmp_path, block_bytes, seed, n_bytes):
    block_bytes(n_bytes)
    words = random_evt3(np.random.default_rng(seed), 5_000)
    expected = reference.decode_evt3(words)
    assert expected[0][0][0] < 2**24 < expected[0][-1][0]
    assert_decodes_as(write_raw(tmp_path / "a", ["evt 3.0", "end"], words, "<u2"), expected)


def test_evt3_vectors_that_run_off_the_sensor_never_wrap_back_onto_it(tmp_path):
    words = [0x8000, 0x0001, 0x3000, *[0x4000] * 5462, 0x4001]
    path = write_raw(tmp_path / "a", ["evt 3.0", "geometry 1280x720", "end"], words, "<u2")
    with pytest.raises(InputError, match="outside the 1280x720"):
        evtools.open(path).read()


def test_evt3_of_nothing_but_full_vectors(tmp_path, block_bytes):
    block_bytes(6)
    words = [0x8000, 0x0001, 0x3000, *[0x4FFF] * 99]
    path = write_raw(tmp_path / "a", ["evt 3.0", "end"], words, "<u2")
    assert evtools.open(path).read().x.tolist() == list(range(12 * 99))


@pytest.mark.parametrize(
    ("header", "name", "size"),
    [
        (["format EVT3;width=320;height=240", "geometry 9x9", "evt 2.0"], "evt3", (320, 240)),
        (["Format EVT3", "Geometry 320x240", "system_ID 21"], "evt3", (320, 240)),
        (["evt 3.0\r", "geometry 320x240\r"], "evt3", (320, 240)),
        (["evt 2.0", "system_ID 49"], "evt2", (1280, 720)),
        (["system_ID 21", "integrator_name Société"], "evt2", (640, 480)),
        (["system_ID 40"], "evt3", (640, 480)),
        (["evt 3.0", "system_ID 999"], "evt3", None),
    ],
)
def test_the_header_gives_encoding_and_size(tmp_path, header, name, size):
    words, dtype = (EVT2, "<u4") if name == "evt2" else (EVT3, "<u2")
    recording = evtools.open(write_raw(tmp_path / "a", header, words, dtype))
    assert (recording.format, recording.stated_size, recording.read()) == (name, size, ONE)


@pytest.mark.parametrize("end", [[], ["end"]])
@pytest.mark.parametrize("opening", [[0x8025], [0x2025, 0x8000], [0x2025, 0x0A41]])
def test_data_that_looks_like_a_header_line(tmp_path, end, opening):
    opening = opening if end or opening[-1] != 0x0A41 else [0x2025]
    words = [*opening, *evt3_words(later := Events(t=[0x25000], x=[10], y=[10], p=[1]))]
    assert evtools.open(write_raw(tmp_path / "a", ["evt 3.0", *end], words, "<u2")).read() == later


@pytest.mark.parametrize(
    ("header", "error", "message"),
    [
        (["format EVT4"], InputError, "'EVT4' is not supported"),
        (["system_ID 999"], InputError, "names no encoding"),
        (["evt 3.0", "geometry wide"], InputError, "not a number"),
        (["evt 3.0", "geometry 0x0"], InputError, "--size"),
        (["evt 3.0", "geometry 99999x99999"], InputError, "limit is 16,384"),
        (["evt 2.1", "endianness big"], InputError, "endianness"),
        (["evt 3.0", *["a b"] * 30_000], LimitError, "header is longer"),
    ],
)
def test_a_bad_header(tmp_path, header, error, message):
    with pytest.raises(error, match=message):
        evtools.open(write_raw(tmp_path / "a", header, EVT3, "<u2"))


@pytest.mark.parametrize("n_bytes", [8, 2**19])
def test_dat_time_unwraps_even_with_a_swapped_pair_at_the_wrap(tmp_path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    t = [5, 2**32 - 20, 2**32 + 3, 2**32 - 2, 2**32 + 9, 2**33 - 50_000, 2**33 + 1]
    events = Events(t, x=range(7), y=range(7), p=[1] * 7)
    assert evtools.open(write_dat(tmp_path / "a", events)).read() == events[np.argsort(t)]


def test_dat_before_version_2(tmp_path):
    path = write_dat_records(tmp_path / "a", ["Version 1"], 0, [(70, 303 | 239 << 9 | 1 << 17)])
    assert reference.rows(evtools.open(path).read()) == [(70, 303, 239, 1)]


def test_dat_that_repeats_its_cameras_fields(tmp_path):
    header = ["Version 2", "system_ID 49", "format EVT3"]
    path = write_dat_records(tmp_path / "a", header, 12, [(70, 5 | 6 << 14 | 1 << 28)])
    assert evtools.open(path).read() == ONE


def test_dat_of_triggers(tmp_path):
    path = write_dat_records(tmp_path / "a", ["Version 2"], 14, [(7, 1 | 6 << 26), (9, 0)])
    recording = evtools.open(path)
    assert recording.triggers() == evtools.Triggers(*np.array([[7, 9], [1, 2], [6, 0]]))
    assert len(recording.read()) == 0


def test_dat_of_another_type(tmp_path):
    with pytest.raises(InputError, match="type 13"):
        evtools.open(write_dat_records(tmp_path / "a", ["Version 2"], 13, [(7, 1)]))
