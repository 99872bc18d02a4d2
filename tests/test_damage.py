"""Disorder, clock resets and holes, and what `info --check` says of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Events, InputError, LimitError, Note
from evtools.ops.activity import GapFinder, RateHistogram
from tests.builders import aedat4
from tests.builders.common import SIZE, random_events
from tests.builders.dialects import write_v2e
from tests.builders.packed import write_multispectral
from tests.builders.prophesee import write_dat, write_evt3
from tests.builders.tables import write_text

FIRST, SECOND, THIRD = (
    random_events(seed, start=start) for seed, start in enumerate([5_000_000, 0, 900])
)
WITH_RESETS = Events.concatenate([FIRST, SECOND, THIRD])


def read(path, **selection):
    return evtools.open(path, **selection).read()


def findings(run, path, *options, status):
    summary = json.loads(run("info", path, "--check", "--json", *options, status=status).stdout)
    assert summary["damaged"] == bool(status)
    return {finding["kind"]: finding for finding in summary["findings"]}


@pytest.mark.parametrize("n_bytes", [8, 80, 2**19])
def test_swapped_neighbours_in_a_sparse_stream_are_no_reset(tmp_path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    events = random_events(n=200, span=1)
    events.t[:] = np.arange(200) * 100_000
    order = np.arange(200)
    for first in np.random.default_rng(0).choice(50, 12, replace=False) * 4:
        order[first : first + 2] = first + 1, first
    assert read(write_dat(tmp_path / "a", events[order])) == events


def test_a_reset_among_a_few_events(tmp_path):
    t = np.array([5, 6, 7, 0, 1, 2, 3]) * 100_000
    path = write_dat(tmp_path / "a", Events(t, *np.ones((3, 7))))
    assert [read(path, segment=n).t.tolist() for n in (0, 1)] == [t[:3].tolist(), t[3:].tolist()]


@pytest.mark.parametrize("n_bytes", [8, 2**19])
@pytest.mark.parametrize(("start", "wrong"), [(3 * 10**9, 7), (1_000, 2**32 - 3)])
def test_one_wrong_time_is_no_rollover(run, block_bytes, n_bytes, start, wrong):
    block_bytes(n_bytes)
    events = random_events(n=200, start=start)
    events.t[100] = wrong
    found = findings(run, write_dat(Path("a"), events), status=1)
    assert found["reset"]["after_us"] == events.t[101]


def test_a_rollover_in_a_table_is_reported(run):
    events = random_events(start=2**32 - 200_000)
    assert findings(run, write_v2e(Path("a"), events), status=0)["rollover"]["count"] == 1


def test_a_longer_disorder_can_be_allowed(tmp_path, events):
    shuffled = events[np.random.default_rng(0).permutation(len(events))]
    path = write_text(tmp_path / "a", shuffled)
    with pytest.raises(InputError, match="--max-disorder"):
        read(path)
    assert read(path, max_disorder="1s") == shuffled[np.argsort(shuffled.t, kind="stable")]


def test_endless_resets_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("evtools.core.segments.MAX_RESETS", 1)
    with pytest.raises(LimitError, match="not in time order"):
        read(write_dat(tmp_path / "a", WITH_RESETS), segment="join")


@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_segments_alone_and_joined(tmp_path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    path = write_dat(tmp_path / "a", WITH_RESETS)
    for number, events in enumerate([FIRST, SECOND, THIRD]):
        assert read(path, segment=number) == events
    assert read(path, segment=1, start="100ms") == SECOND[SECOND.t >= SECOND.t[0] + 100_000]
    with pytest.raises(InputError, match="segments are 0 to 2"):
        read(path, segment=3)
    steps = np.diff(WITH_RESETS.t, prepend=0)
    steps[[2_000, 4_000]] = 1
    joined = Events(steps.cumsum(), WITH_RESETS.x, WITH_RESETS.y, WITH_RESETS.p)
    assert read(path, segment="join") == joined


@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_frames_and_triggers_go_with_their_segment(run, block_bytes, n_bytes):
    block_bytes(n_bytes)
    grey = np.zeros(SIZE[::-1], np.uint8)
    packets = []
    for events in FIRST, SECOND:
        packets += [(0, aedat4.events_packet(events[:1000]))]
        packets += [(1, aedat4.frame_packet(int(events.t[1000]), grey))]
        packets += [(0, aedat4.events_packet(events[1000:]))]
    # The only trigger comes after the reset, so its own times never fall.
    packets.insert(4, (2, aedat4.samples_packet("TRIG", [(70_000, 1)])))
    streams = {0: ("EVTS", ""), 1: ("FRME", ""), 2: ("TRIG", "")}
    path = aedat4.write_aedat4_packets(Path("a"), streams, packets)
    for segment, events, triggers in (0, FIRST, []), (1, SECOND, [70_000]):
        recording = evtools.open(path, segment=segment)
        assert recording.frame_times().tolist() == [events.t[1000]]
        assert recording.triggers().t.tolist() == triggers
    run("pack", path, "--segment", "join", "-o", "b.h5")
    joined = evtools.open("b.h5")
    assert joined.frame_times().tolist() == joined.read().t[[1000, 3000]].tolist()
    assert joined.triggers().t.tolist() == [70_000 - SECOND.t[0] + FIRST.t[-1] + 1]


@pytest.mark.parametrize("n_bytes", [64, 1000, 2**19])
@pytest.mark.parametrize("n_zeros", [8, 504, 512, 8_192])
def test_a_hole_of_zeros_is_left_out(tmp_path, events, block_bytes, n_bytes, n_zeros):
    block_bytes(n_bytes)
    events.t[:500] = 0
    data = write_dat(tmp_path / "a", events).read_bytes()
    middle = len(data) - 8 * 1_600
    (tmp_path / "a").write_bytes(data[:middle] + bytes(n_zeros) + data[middle:])
    if n_zeros < 512:
        assert len(read(tmp_path / "a")) == len(events) + n_zeros // 8
        return
    with pytest.warns(Note, match=f"has {n_zeros:,} zero bytes at byte {middle:,}"):
        assert read(tmp_path / "a") == events


def test_check_passes_sound_files(run, raw, davis):
    write_multispectral(Path("bands.h5"))
    for path in raw, davis, "bands.h5":
        assert findings(run, path, status=0) == {}
        assert evtools.info(path, check=True).items() >= evtools.info(path).items()
    assert "no damage" in run("info", raw, "--check").stdout


def test_check_reports_every_kind_of_damage_in_one_pass(run):
    events = Events.concatenate([FIRST, SECOND])
    events.t[100] -= 4_000
    events.x[200] = 64
    data = write_dat(Path("a"), events).read_bytes()
    Path("a").write_bytes(data[:-3])
    found = findings(run, "a", status=1)
    assert list(found) == ["cut", "disorder", "reset", "outside"]
    assert f"byte {len(data) - 8:,}" in found["cut"]["message"]
    assert (found["disorder"]["n_events"], found["disorder"]["first_us"]) == (1, events.t[100])
    assert (found["reset"]["before_us"], found["reset"]["after_us"]) == (FIRST.t[-1], SECOND.t[0])
    assert run("info", "a", "--check", status=1).stdout.count("Damage") == 4


def test_check_reports_what_stops_a_read(run, events, block_bytes):
    block_bytes(1024)
    events = random_events(n=9_000)
    Path("a").write_text(write_text(Path("a"), events, None).read_text() + "oops\n")
    assert "line 9,002" in findings(run, "a", status=1)["unreadable"]["message"]


def test_check_looks_at_every_device(run):
    packets = [(0, aedat4.events_packet(FIRST)), (1, aedat4.events_packet(WITH_RESETS))]
    aedat4.write_aedat4_packets(Path("a"), {0: ("EVTS", "left"), 1: ("EVTS", "right")}, packets)
    assert findings(run, "a", status=1)["reset"]["device"] == 1
    assert findings(run, "a", "--device", 0, status=0) == {}


def test_rollovers_gaps_and_hot_pixels_are_no_damage(run):
    events = random_events(n=9_000, start=2**24 - 100_000)
    events.t[5_000:] += 250_000
    events.x[::10], events.y[::10] = 7, 9
    found = findings(run, write_evt3(Path("a"), events), status=0)
    assert found["rollover"]["count"] == 1
    start_us, end_us = events.t[4_999:5_001].tolist()
    assert found["gap"]["gaps"] == [{"start_us": start_us, "length_us": end_us - start_us}]
    assert found["hot-pixels"]["pixels"] == [[7, 9, ((events.x == 7) & (events.y == 9)).sum()]]


def test_the_steps_of_a_simulator_or_of_a_sparse_stream_are_no_gaps():
    stepped = random_events()
    stepped.t[:] = stepped.t // 20_000 * 20_000
    for events in stepped, random_events(n=300, span=10**8):
        finder = GapFinder()
        finder.add(events)
        assert finder.gaps() == []


@pytest.mark.parametrize("span", [1, 900, 10**9])
def test_rates_equal_a_plain_histogram(span):
    events, histogram = random_events(span=span), RateHistogram()
    for start in range(0, len(events), 170):
        histogram.add(events[start : start + 170])
    edges, rates = histogram.rates()
    for rate, sign in zip(rates, (1, -1), strict=True):
        counts, _ = np.histogram(events.t[events.p == sign] - events.t[0], np.rint(edges * 1e6))
        np.testing.assert_allclose(rate * np.diff(edges), counts)


def test_the_plot_shows_where_the_events_are(run, events):
    events.x[:] //= 4
    write_dat(Path("$a_{$.dat"), events)
    run("info", "$a_{$.dat", "--plot", "a.png")
    picture = np.array(Image.open("a.png").convert("RGB"))
    row = picture[len(picture) * 2 // 3].sum(axis=1)
    # Three quarters of the sensor are black, and they are on the right.
    assert np.median(np.flatnonzero(row == 0)) > len(row) / 2 and (row == 0).mean() > 0.5
    assert "--force" in run("info", "$a_{$.dat", "--plot", "a.png", status=1).stderr
    assert ".png" in run("info", "$a_{$.dat", "--plot", "a.doc", status=2).stderr
