import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest

import evtools
from evtools import Events, FilterChain, Filters, filter_events
from tests.builders.common import SIZE, random_events
from tests.builders.packed import write_ms_evs, write_multispectral
from tests.builders.prophesee import write_evt3

NOISE = "--hot-pixels --background 80ms --refractory 50ms".split()


def background(events, duration_us):
    fired, keep = {}, []
    for t, x, y in zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), strict=True):
        around = [(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        keep.append(any(t - fired[pixel] <= duration_us for pixel in around if pixel in fired))
        fired[x, y] = t
    return events[np.array(keep, bool)]


def refractory(events, period_us, from_any=False):
    fired, keep = {}, []
    for t, x, y in zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), strict=True):
        keep.append((x, y) not in fired or t - fired[x, y] >= period_us)
        if keep[-1] or from_any:
            fired[x, y] = t
    return events[np.array(keep, bool)]


def without(events, x, y):
    return events[(events.x != x) | (events.y != y)]


def with_hot(events, x, y, start=1_000, stop=400_000):
    t = np.linspace(start, stop, 300).astype(int)
    both = Events.concatenate([events, Events(t, [x] * 300, [y] * 300, [1] * 300)])
    return both[both.t.argsort(kind="stable")]


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


@pytest.mark.parametrize("seed", range(40))
def test_noise_filters_match_their_definitions_in_any_chunks(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(1, 9, 2).tolist())
    # Spans from many ties to many times what 32 bits hold.
    span = [50, 2_000, 2**31, 2**34, 2**42][seed % 5]
    start = [0, -span // 2, 1_700_000_000_000_000][seed % 3]
    events = random_events(seed, 500, size, start, span)
    duration = max(int(span * random.choice([0.005, 0.03, 0.2, 0.49])), 1)
    for settings, expected in [
        ({"background_us": duration}, background(events, duration)),
        ({"refractory_us": duration}, refractory(events, duration)),
        ({"refractory_us": duration, "refractory_from": "any"}, refractory(events, duration, True)),
    ]:
        assert filter_events(events, size, Filters(**settings)) == expected
        chain = FilterChain(Filters(**settings), size)
        chunks = np.split(np.arange(500), np.sort(random.integers(500, size=9)))
        assert Events.concatenate([chain(events[rows]) for rows in chunks]) == expected
        assert chain.report.n_kept == len(expected)


@pytest.mark.parametrize("duration", [1_000, 2**30 - 1, 2**30, 2**40])
@pytest.mark.parametrize("lead", [1, 2**30 - 2, 2**30 - 1, 2**30])
def test_bounds_are_exact(duration, lead):
    def n_kept(gap, x, **settings):
        events = Events([-lead, 0, gap], [9, 3, x], [9, 3, 3], [1, 1, -1])
        return len(filter_events(events, SIZE, Filters(**settings)))

    gaps = 0, duration - 1, duration, duration + 1
    assert [n_kept(gap, 4, background_us=duration) for gap in gaps] == [1, 1, 1, 0]
    assert [n_kept(gap, 3, background_us=duration) for gap in gaps] == [0, 0, 0, 0]
    assert [n_kept(gap, 3, refractory_us=duration) for gap in gaps] == [2, 2, 3, 3]


@pytest.mark.parametrize("row", [1, 63, 64, 65, 1_999])
def test_events_out_of_order_or_outside_are_refused(events, row):
    late = Events(np.where(np.arange(2_000) == row, 0, events.t), events.x, events.y, events.p)
    with pytest.raises(evtools.InputError, match="time order"):
        filter_events(late, SIZE, Filters(refractory_us=5))
    stray = Events(events.t, np.where(np.arange(2_000) == row, 64, events.x), events.y, events.p)
    for filters in Filters(background_us=5), Filters(hot_pixels=True), Filters(flip="x"):
        with pytest.raises(evtools.InputError, match="outside the 64x48"):
            filter_events(stray, SIZE, filters)


def test_a_chain_starts_afresh_after_reset(events):
    chain = FilterChain(Filters(background_us=50_000), SIZE)
    first = chain(events)
    with pytest.raises(evtools.InputError, match="reset"):
        chain(events)
    chain.reset()
    assert chain(events) == first
    assert chain.report.n_given == len(events)


def test_a_chunk_that_loses_nothing_is_not_copied(events):
    assert filter_events(events, SIZE, Filters(hot_pixels=True)) is events


@pytest.mark.parametrize(
    ("name", "meaning", "spellings"),
    [
        ("crop", (1, 2, 30, 40), ["1,2,30,40", "30x40+1+2", " 1, 2, 30X40", np.r_[1, 2, 30, 40]]),
        ("flip", "x", ["x", "Horizontal"]),
        ("flip", "y", ["Y", "vertical"]),
        ("flip", "xy", ["xy", "both"]),
        ("scale", Fraction(1, 2), ["0.5", ".5", "1/2", "50%", 0.5, Fraction(1, 2)]),
        ("scale", Fraction(1, 3), ["1/3", 1 / 3]),
        ("scale", (320, 240), ["320x240", (320, 240)]),
        ("polarity", "on", ["ON", "+1", "1", 1, True]),
        ("polarity", "off", ["off", "-1", "0", -1, 0, False]),
        ("rotate", 270, ["270", 270, "-90"]),
    ],
)
def test_spellings(name, meaning, spellings):
    for spelling in spellings:
        assert getattr(Filters(**{name: spelling}), name) == meaning


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "give a filter"),
        ("--crop 320x240", "X,Y,W,H"),
        ("--crop 0,0,0,5", "above 0"),
        ("--crop -1,0,5,5", "X,Y,W,H"),
        ("--scale 2", "--scale 1/2"),
        ("--scale 0", "above 0"),
        ("--scale 1/0", "above 0"),
        ("--scale 1,5", "unclear"),
        ("--scale nan", "above 0"),
        ("--flip z", "x, y or xy"),
        ("--rotate 45", "90, 180 or 270"),
        ("--polarity 2", "on or off"),
        ("--background 5", "unit"),
        ("--refractory 0ms", "above 0"),
        ("--hot-pixels --hot-ratio 1", "above 1"),
        ("--hot-ratio 3", "--hot-pixels"),
        ("--flip x --refractory-from any", "goes with"),
    ],
)
def test_wrong_usage(run, raw, options, words):
    assert words in run("filter", raw, "-o", "out.h5", *options.split(), status=2).stderr


@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_the_command_runs_the_steps_in_order_and_counts_them(run, events, block_bytes, n_bytes):
    block_bytes(n_bytes)
    stages = [with_hot(events, 5, 7)]
    source = write_evt3(Path("in.raw"), stages[0])
    stages.append(stages[-1][stages[-1].t >= 20_000])
    stages.append(without(stages[-1], 5, 7))
    stages.append(background(stages[-1], 80_000))
    stages.append(refractory(stages[-1], 50_000))
    stages.append(stages[-1][stages[-1].p < 0])
    stages.append(stages[-1][stages[-1].x < 40])
    options = "--crop 0,0,40,48 --polarity -1 --start @20ms".split()
    said = run("filter", source, "-o", "out.h5", *options, *NOISE).stderr

    assert read("out.h5") == stages[-1]
    lines = [" ".join(line.split()) for line in said.splitlines()]
    assert lines[0] == "Read 2,300 events"
    names = "--start", "hot pixels", "background", "refractory", "polarity", "crop"
    for number, name in enumerate(names, 1):
        n_removed = len(stages[number - 1]) - len(stages[number])
        assert n_removed
        assert lines[number].startswith(f"{name} removed {n_removed:,} (")
    assert lines[7].startswith(f"Kept {len(stages[-1]):,} (")
    assert lines[8:] == ["1 hot pixel at x,y: 5,7"]
    with h5py.File("out.h5") as file:
        assert file["device0"].attrs["filters"] == (
            "--start @20ms --hot-pixels --background 80000us --refractory 50000us "
            "--polarity off --crop 0,0,40,48"
        )
    assert not run("filter", source, "-o", "quiet.h5", *NOISE, "-q").stderr


def test_events_that_were_not_read_are_not_counted(run, tmp_path):
    events = random_events(n=100_000, span=10**7)
    evtools.convert(write_ms_evs(tmp_path / "in.h5", events), "indexed.h5")
    said = run("filter", "indexed.h5", "-o", "out.h5", "--start", "@8s", "--end", "@9s").stderr
    kept = events[(events.t >= 8 * 10**6) & (events.t < 9 * 10**6)]
    assert read("out.h5") == kept
    assert f"Read {len(kept):,} events, not counting those before --start or after --end" in said


@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_each_block_is_judged_by_the_counts_up_to_its_end(
    tmp_path, monkeypatch, block_bytes, n_bytes
):
    monkeypatch.setattr("evtools.tasks.filter_chain.HOT_BLOCK_EVENTS", 1_000)
    block_bytes(n_bytes)
    events = random_events(n=3_500)
    # One pixel is hot from the start. The other fires once in the first block, and then runs hot.
    events.x[::20], events.y[::20] = 5, 7
    late = [1, *range(2_001, 3_500, 20)]
    events.x[late], events.y[late] = 30, 30
    is_late = (events.x == 30) & (events.y == 30) & (np.arange(3_500) >= 2_000)
    expected = without(events[~is_late], 5, 7)
    filters = Filters(hot_pixels=True)
    done = evtools.filter(write_evt3(tmp_path / "in", events), tmp_path / "out.h5", filters)
    assert read(tmp_path / "out.h5") == expected == filter_events(events, SIZE, filters)
    assert done.reports[0].hot_pixels == {None: [(5, 7), (30, 30)]}


def test_hot_pixels_can_be_learned_from_the_start_alone(tmp_path, events):
    noisy = with_hot(with_hot(events, 1, 1, stop=90_000), 30, 30, start=200_000)
    source = write_evt3(tmp_path / "in.raw", noisy)
    filters = Filters(hot_pixels=True, hot_learn_us=100_000)
    fractions = []
    done = evtools.filter(
        source, tmp_path / "out.h5", filters, progress=lambda part, n: fractions.append(part)
    )
    assert done.reports[0].hot_pixels == {None: [(1, 1)]}
    assert read(tmp_path / "out.h5") == without(noisy, 1, 1) == filter_events(noisy, SIZE, filters)
    assert fractions == sorted(fractions)


@pytest.mark.filterwarnings("ignore::evtools.Note")
def test_each_band_and_device_has_its_own_state(tmp_path):
    source = tmp_path / "in.h5"
    bands = write_multispectral(source)
    bands[5] = with_hot(random_events(5), *(pixel := (int(bands[0].x[0]), int(bands[0].y[0]))))
    write_ms_evs(source, bands[5], group="device0/events_ch5")
    bands[5] = without(bands[5], *pixel)
    filters = Filters(hot_pixels=True, background_us=80_000)
    expected = {channel: background(events, 80_000) for channel, events in bands.items()}

    reports = evtools.filter(source, tmp_path / "out.h5", filters).reports
    assert [report.hot_pixels for report in reports] == [
        {0: [], 2: [], 5: [pixel], 10: []},
        {None: []},
    ]
    for channel, events in expected.items():
        assert read(tmp_path / "out.h5", bands=[channel]) == events
    assert read(tmp_path / "out.h5", device=1) == background(read(source, device=1), 80_000)

    merged = read(tmp_path / "out.h5")
    assert filter_events(read(source), SIZE, filters) == merged
    evtools.filter(source, tmp_path / "merged.raw", filters)
    assert read(tmp_path / "merged.raw") == Events(merged.t, merged.x, merged.y, merged.p)
    evtools.filter(source, tmp_path / "one.raw", filters, device=0, bands=[5])
    assert read(tmp_path / "one.raw") == expected[5]


def test_a_pipe_gives_what_a_file_does(run, tmp_path, events):
    source = write_evt3(tmp_path / "in.raw", with_hot(events, 5, 7))
    options = [*NOISE, "--start", "20ms", "--rotate", "90"]
    said = run("filter", source, "-o", "file.h5", *options).stderr
    command = [sys.executable, "-m", "evtools", "filter", "-", "-o", "-", *options]
    piped = subprocess.run(command, input=source.read_bytes(), capture_output=True, check=True)
    (tmp_path / "piped.arrows").write_bytes(piped.stdout)
    assert read("piped.arrows") == read("file.h5")
    assert piped.stderr.decode() == said


def test_removing_everything_is_noted(run, raw):
    assert "removed every event" in run("filter", raw, "-o", "o.h5", "--background", "1us").stderr
    assert not len(read("o.h5"))
