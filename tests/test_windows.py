from itertools import islice

import numpy as np
import pytest

import evtools
from evtools import InputError, LimitError, Note, SettingsError, Windows
from evtools.core.columns import rebatch
from evtools.ops.windows import cut
from tests import reference
from tests.builders.common import random_events
from tests.builders.packed import write_multispectral
from tests.builders.prophesee import write_dat


def windows_of(path, **settings):
    return list(evtools.cut_windows(evtools.open(path), Windows(**settings)))


@pytest.mark.parametrize("seed", range(120))
def test_every_kind_equals_its_definition_in_any_chunks(seed):
    random = np.random.default_rng(seed)
    # Few distinct times, so that many events sit on the windows' edges; and a gap.
    events = random_events(seed, n=int(random.integers(1, 200)), start=-20, span=60)
    events.t[len(events) // 2 :] += 40
    length, stride = random.integers(1, 30, 2).tolist()
    settings = {"count": length} if seed % 2 else {"duration": length}
    if seed % 4 < 2:
        settings["at"] = np.sort(random.integers(-60, 140, 12))
        settings["anchor"] = ["end", "center", "start"][seed % 3]
    else:
        settings["drop_last"] = seed % 3 == 0
        settings["stride"] = None if seed % 2 or seed % 5 == 0 else stride
    names = {"duration": "duration_us", "stride": "stride_us"}
    windows = Windows(**{names.get(name, name): value for name, value in settings.items()})
    expected = [events[rows] for rows in reference.windows(events.t, **settings)]
    for chunk_size in 1, 7, 1000:
        found = list(cut(rebatch([events], chunk_size), windows, settings.get("at")))
        assert [window.events for window in found] == expected
        assert all(w.t_start <= t <= w.t_end for w in found for t in w.events.t)
    if "at" not in settings:
        assert windows.number_for(len(events), int(np.ptp(events.t))) == len(expected)


def test_the_default_is_50_ms_from_the_first_event(raw, events):
    bounds = [(w.t_start - events.t[0], w.t_end - events.t[0]) for w in windows_of(raw)]
    assert bounds == [(k * 50_000, (k + 1) * 50_000) for k in range(8)]


def test_windows_are_cut_before_the_stream_is_read(events):
    chunks = rebatch([events], 10)
    next(cut(chunks, Windows(count=25)))
    assert sum(map(len, chunks)) == len(events) - 30


def test_at_frames_triggers_and_labels(tmp_path, davis, events):
    def anchors(path, at):
        return [window.t_anchor for window in windows_of(path, at=at)]

    first, *_ = windows_of(davis, at="frames")
    assert (first.t_start, first.t_end) == (50_000, 100_000)
    assert first.events == events[(events.t >= 50_000) & (events.t <= 100_000)]
    assert anchors(davis, "frames") == [100_000, 200_000, 300_000]
    assert anchors(davis, "triggers:rising") == [70_000, 170_000]
    with pytest.warns(Note, match="every trigger .rising, falling"):
        assert anchors(davis, "triggers") == [70_000, 90_000, 170_000]
    write_multispectral(tmp_path / "a.h5")
    assert anchors(tmp_path / "a.h5", "labels") == [100_000, 300_000]


@pytest.mark.parametrize("count", [None, 100])
@pytest.mark.parametrize("at", [[10**9, 2 * 10**9], [-(10**9)]])
def test_times_that_all_miss_the_recording(raw, at, count):
    with pytest.raises(InputError, match="all miss its events"):
        windows_of(raw, at=at, count=count)


def test_times_in_a_pause_give_empty_windows(tmp_path, events):
    events.t[1000:] += 5_000_000
    (window,) = windows_of(write_dat(tmp_path / "a", events), at=[3_000_000])
    assert len(window.events) == 0


def test_too_many_windows_are_refused_early(raw, block_bytes):
    block_bytes(256)
    assert len(windows_of(raw, duration_us=1_000, max_windows=400)) == 400
    with pytest.raises(LimitError, match="would make 400 windows"):
        list(islice(evtools.cut_windows(evtools.open(raw), Windows(1_000, max_windows=399)), 20))


@pytest.mark.parametrize(
    "settings",
    [
        {"duration_us": 0},
        {"duration_us": 0.05},
        {"count": -1},
        {"count": 5, "duration_us": 5},
        {"count": 5, "stride_us": 5},
        {"at": "frames", "stride_us": 5},
        {"at": "frames", "drop_last": True},
        {"at": "frames", "anchor": "middle"},
        {"anchor": "center"},
    ],
)
def test_settings_that_make_no_sense(settings):
    with pytest.raises(SettingsError):
        Windows(**settings)
