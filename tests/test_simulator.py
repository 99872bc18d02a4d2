import math
import threading

import cv2
import numpy as np
import pytest

import evtools
from evtools import Sensor, Simulator

IDEAL = Sensor.ideal()


def texture(seed, size=(160, 120), blur=2):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size[::-1]), (0, 0), blur)
    return (120 + 40 * field / field.std()).clip(25, 230)


def view(picture, x, y=0, size=(96, 72)):
    shift = np.array([[1, 0, -x], [0, 1, -y]], float)
    return np.rint(cv2.warpAffine(picture, shift, size)).astype(np.uint8)


def times(frames, period_us=40_000):
    return np.arange(len(frames)) * period_us


def simulate(frames, sensor=IDEAL, **settings):
    return Simulator(sensor, **settings)(frames, times(frames))


def rows(events):
    """By pixel, and then in the stream's order."""
    order = np.lexsort((events.x, events.y))
    return np.stack([events.y, events.x, events.p, events.t], axis=1)[order]


def plain_model(levels, t_us, on=0.2, off=0.2):
    found = []
    for y, x in np.ndindex(levels.shape[1:]):
        reference = levels[0, y, x]
        for a, b, start, end in zip(
            levels[:, y, x], levels[1:, y, x], t_us, t_us[1:], strict=False
        ):
            while b >= reference + on - 1e-9 or b <= reference - off + 1e-9:
                p = 1 if b > reference else -1
                reference += on if p > 0 else -off
                found.append((y, x, p, start + (end - start) * (reference - a) / (b - a)))
    return np.array(found)


def assert_near(events, expected, tolerance_us=0.501):
    found = rows(events)
    assert np.array_equal(found[:, :3], expected[:, :3])
    assert np.abs(found[:, 3] - expected[:, 3]).max() <= tolerance_us
    assert (np.diff(events.t) >= 0).all()


@pytest.mark.parametrize("rate", [2.3, -2.3])
@pytest.mark.parametrize("scale", [1e-3, 1, 5e3])
@pytest.mark.parametrize("is_textured", [False, True])
def test_a_ramp_gives_its_closed_form(rate, scale, is_textured):
    t_us = np.array([0, 10_000, 300_000, 310_007, 700_000, 1_000_000]) + 1_700_000_000 * 10**6
    picture = texture(0, (64, 48)) / 100 if is_textured else np.ones((48, 64))
    frames = [scale * picture * math.exp(rate * (t - t_us[0]) / 1e6) for t in t_us]
    found = rows(Simulator(IDEAL)(frames, t_us)).reshape(48 * 64, 11, 4)
    assert (found[..., 2] == np.sign(rate)).all()
    assert (found[..., 3] - t_us[0] == np.rint(np.arange(1, 12) * 0.2 / 2.3 * 1e6)).all()


@pytest.mark.parametrize(
    "values",
    [
        np.array([1, 2, 4, 8, 16, 255], np.uint8),
        np.array([60_000, 6_000, 600, 60, 1], np.uint16),
        np.array([65_535, 2_000, 100], np.uint16),
        np.array([1, 0.1, 1e-3, 1e-5]),
    ],
    ids=["8 bits", "16 bits", "from white", "floats"],
)
def test_an_ideal_pixel_is_logarithmic_in_the_dark_too(values):
    frames = values[:, None, None] * np.ones((4, 6), values.dtype)
    assert_near(simulate(frames), plain_model(np.log(frames.astype(float)), times(frames)))


@pytest.mark.parametrize("seed", range(4))
def test_random_frames_match_a_plain_transcription(seed):
    random = np.random.default_rng(seed)
    frames = random.integers(0, 256, (8, 17, 23), np.uint8)
    t_us = random.integers(1, 10 ** (seed + 2), 8).cumsum() - 5_000
    on, off = random.uniform(0.05, 0.5, 2)
    sensor = Sensor.ideal(threshold_on=on, threshold_off=off, gamma=1.5, dark=5)
    levels = np.where(frames < 5, frames / 5 - 1, np.log(frames.clip(5) / 5))
    assert_near(Simulator(sensor)(frames, t_us), plain_model(1.5 * levels, t_us, on, off))


@pytest.mark.parametrize(
    "light",
    [
        lambda picture, k: picture * 0.75**k,
        lambda picture, k: picture + 25 * k,
        lambda picture, k: picture * (6 if k in (2, 3) else 1),
        lambda picture, k: picture * k / 5,
        lambda picture, k: picture * np.exp(np.linspace(-0.2, 0.1, 96) * k),
        lambda picture, k: np.linspace(10, 60, 96) * np.ones((72, 1)) * 1.3**k,
        lambda picture, k: 255 - picture if k > 2 else picture,
    ],
    ids="fade offset flash from-black uneven gradient reversal".split(),
)
def test_light_on_a_still_scene_is_neither_motion_nor_a_cut(light):
    for blur in 1, 5:
        picture = texture(1, (96, 72), blur)
        frames = [light(picture, k).clip(0, 255).astype(np.uint8) for k in range(6)]
        assert simulate(frames) == simulate(frames, upsample="off", detect_cuts=False)


@pytest.mark.parametrize("bandwidth_hz", [3, 40, 1_000])
def test_bandwidth_matches_small_steps(bandwidth_hz):
    frames = np.random.default_rng(0).uniform(20, 250, (6, 5, 8))
    t_us, fine_us = times(frames, 20_000), np.arange(0, 100_001, 4)
    true = np.array([np.interp(fine_us, t_us, z) for z in np.log(frames).reshape(6, -1).T]).T
    seen, kept = true.copy(), math.exp(-2 * math.pi * bandwidth_hz * 4e-6)
    for k in range(1, len(seen)):
        seen[k] = kept * seen[k - 1] + (1 - kept) * (true[k] + true[k - 1]) / 2
    events = Simulator(Sensor.ideal(bandwidth_hz=bandwidth_hz))(frames, t_us)
    assert_near(events, plain_model(seen.reshape(-1, 5, 8), fine_us), 1)


def test_mismatch_is_fixed_for_each_pixel():
    frames = [np.full((100, 100), 10.0), np.full((100, 100), 10 * math.e)]
    found = rows(Simulator(Sensor.ideal(mismatch=0.1))(frames, [0, 10**6]))
    first = np.unique(found[:, 0] * 100 + found[:, 1], return_index=True)[1]
    thresholds = found[first, 3] / 1e6
    assert (thresholds.mean(), thresholds.std()) == pytest.approx((0.2, 0.02), abs=0.001)
    assert np.abs(found[first + 1, 3] - 2 * found[first, 3]).max() <= 1


def test_the_refractory_period_holds_for_noise_too():
    frames = np.random.default_rng(0).integers(0, 256, (5, 12, 12), np.uint8)
    kept, last = [], {}
    for y, x, p, t in rows(simulate(frames, Sensor(refractory_us=0, shot_noise_hz=50))).tolist():
        if t - last.get((x, y), -math.inf) >= 3_000:
            last[x, y] = t
            kept.append([y, x, p, t])
    assert rows(simulate(frames, Sensor(refractory_us=3_000, shot_noise_hz=50))).tolist() == kept


def test_leak_is_steady_and_shot_noise_is_poisson():
    frames = np.full((51, 40, 50), 99, np.uint8)
    leak = rows(simulate(frames, Sensor.ideal(leak_hz=2))).reshape(2_000, 4, 4)
    assert (leak[..., 2] == 1).all() and (np.diff(leak[..., 3]) == 500_000).all()
    assert np.histogram(leak[:, 0, 3], 5)[0] == pytest.approx([400] * 5, abs=1)
    camera = Simulator(Sensor.ideal(shot_noise_hz=5))
    shot = camera(frames, times(frames))
    counts = np.bincount(shot.y * 50 + shot.x)
    assert (counts.mean(), counts.var()) == pytest.approx((10, 10), rel=0.1)
    assert abs(shot.p.mean()) < 0.03
    assert camera.is_still and not camera.n_scene_events


def test_the_seed_decides_and_threads_do_not():
    picture = texture(0, (560, 300))
    frames = [view(picture, 5 * k, size=(512, 300)) for k in range(4)]
    events = simulate(frames, Sensor(), threads=1)
    assert events == simulate(frames, Sensor(), threads=3)
    assert events != simulate(frames, Sensor(), seed=1)


def test_bands_are_independent():
    moving = [view(texture(0), 7 * k) for k in range(4)]
    frames = np.stack([moving, moving, [view(texture(1), 0)] * 4, moving], axis=-1)
    ideal = simulate(frames, bands="each")
    assert set(ideal.band) == {0, 1, 3}
    assert np.array_equal(rows(ideal[ideal.band == 3]), rows(simulate(moving)))
    noisy = simulate(frames, Sensor(), bands="each")
    assert not np.array_equal(rows(noisy[noisy.band == 0]), rows(noisy[noisy.band == 1]))
    assert noisy[noisy.band == 1] == simulate(frames, Sensor(), bands=[1])


def test_threads_last_from_frame_to_frame(monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: started.append(start(self)))
    frames = np.random.default_rng(0).integers(100, 130, (6, 256, 512), np.uint8)
    events = simulate(frames, upsample="off", detect_cuts=False, threads=2)
    assert len(started) == 1
    assert events == simulate(frames, upsample="off", detect_cuts=False, threads=1)


def test_grey_is_luma_or_a_mean():
    frames = np.random.default_rng(0).integers(9, 256, (4, 6, 7, 4), np.uint8)
    luma = frames[..., :3] @ [77, 150, 29]
    assert_near(simulate(frames[..., :3]), plain_model(np.log(luma), times(frames)))
    assert_near(simulate(frames), plain_model(np.log(frames.mean(axis=3)), times(frames)))


@pytest.mark.parametrize("factor", [np.uint16(257), np.uint16(256), np.uint16(1), 1.0, 1 / 255])
def test_a_picture_gives_the_same_events_at_any_depth(factor):
    picture = (texture(0) - 60).clip(0)
    frames = np.array([np.dstack([view(picture, 4 * k, c) for c in range(3)]) for k in range(4)])
    frames[0] = 0
    for sensor in Sensor(), IDEAL:
        assert simulate(frames * factor, sensor) == simulate(frames, sensor)


@pytest.mark.parametrize(("low", "high"), [(12, 1_023), (100, 4_095), (7_000, 8_500)])
def test_deep_counts_are_taken_as_stored(low, high):
    frames = np.random.default_rng(0).integers(low, high, (3, 6, 7), np.uint16)
    events = simulate(frames, Sensor.ideal(threshold=0.05))
    assert_near(events, plain_model(np.log(frames.astype(float)), times(frames), 0.05, 0.05))


def test_impossible_values_count_as_black():
    frames = np.random.default_rng(0).uniform(0.1, 1, (3, 6, 7))
    odd = frames.copy()
    odd[:, 0, :3], frames[:, 0, :3] = (np.nan, np.inf, -4), 0
    with pytest.warns(evtools.Note, match="count as black"):
        assert simulate(odd) == simulate(frames)


def ball(k):
    y, x = np.ogrid[:72, :96]
    return (180 - 140 * (9 - np.hypot(x - 20 - 11 * k, y - 36)).clip(0, 1)).astype(np.uint8)


@pytest.mark.parametrize("upsample", ["auto", 12])
@pytest.mark.parametrize("scene", [lambda k, whole=texture(0): view(whole, 7 * k, 3 * k), ball])  # noqa: B008
def test_flow_comes_near_a_high_rate(scene, upsample):
    def net_counts(rate, upsample):
        steps = np.arange(4 * rate + 1) / rate
        events = Simulator(IDEAL, upsample=upsample)(map(scene, steps), steps * 32_000)
        grid = np.zeros((33, 72, 96))
        np.add.at(grid, (events.t // 4_000, events.y, events.x), events.p)
        return grid.cumsum(axis=0)

    truth = net_counts(32, "off")
    plain, followed = (np.square(net_counts(1, each) - truth).sum() for each in ("off", upsample))
    assert followed < plain / 4


def test_cuts_are_found_and_make_no_events():
    shots = [[view(texture(seed), 3 * k) for k in range(n)] for seed, n in enumerate([4, 2, 3, 1])]
    frames = sum(shots, [])  # noqa: RUF017
    camera = Simulator(IDEAL)
    events = camera(frames, times(frames))
    assert camera.cuts_us == [160_000, 240_000, 360_000]
    starts = zip(shots, [0, *camera.cuts_us], strict=True)
    assert events == evtools.Events.concatenate([simulate(s).shifted(t) for s, t in starts])
    assert len(simulate(frames, detect_cuts=False)) > 1.3 * len(events)


@pytest.mark.parametrize("places", [[0, 0, 45, 45, 0, 0], [0, 1, 100, 200, 300, 301, 302]])
def test_saccades_and_whip_pans_are_not_cuts(places):
    camera, picture = Simulator(IDEAL), texture(0, (400, 72))
    camera([view(picture, x) for x in places], times(places))
    assert not camera.cuts_us


def test_a_dot_is_motion_and_a_flicker_is_not():
    frames = np.full((6, 400, 600), 100, np.uint8)
    camera = Simulator()
    frames[3, 5, 5] = 130
    camera(frames, times(frames))
    assert camera.n_scene_events and camera.is_still
    frames[3, 5, 5] = 250
    camera(frames, times(frames))
    assert not camera.is_still


def test_a_long_gap_comes_in_parts(monkeypatch):
    frames = np.random.default_rng(0).integers(9, 256, (3, 9, 9), np.uint8)
    t_us = [0, 1, 36_000 * 10**6]
    assert_near(Simulator(IDEAL)(frames, t_us), plain_model(np.log(frames / 1), t_us))
    sensor = Sensor.ideal(bandwidth_hz=20, leak_hz=3)
    moving = [view(texture(0), 7 * k) for k in range(3)]
    whole, followed = simulate(moving, sensor, upsample="off"), simulate(moving, upsample=32)
    monkeypatch.setattr("evtools.ops.simulation.pixel_array._SPAN_EVENTS", 2_000)
    assert_near(simulate(moving, sensor, upsample="off"), rows(whole), 1)
    assert len(simulate(moving)) == pytest.approx(len(followed), rel=0.03)
    parts = Simulator(sensor).stream(map(evtools.Frame, [0, 10**7], moving, strict=False))
    assert max(len(each) for _, each in parts if isinstance(each, evtools.Events)) < 3_000


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (700, 3), (9, 9), (33, 300), (1100, 40)])
def test_any_shape_works(size):
    picture = texture(0, (size[0] + 20, size[1] + 20))
    frames = [view(picture, 4 * k, 4 * k, size) for k in range(4)]
    events = simulate(frames)
    net = np.zeros(size[::-1])
    np.add.at(net, (events.y, events.x), events.p)
    assert np.abs(0.2 * net - np.log(frames[-1] / frames[0])).max() < 0.2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Sensor(threshold=0), "--threshold must be from"),
        (lambda: Sensor(leak_hz=math.nan), "--leak must be from"),
        (lambda: Simulator(upsample="much"), "auto, off or a number"),
        (lambda: Simulator(seed=-1), "--seed"),
        (lambda: simulate(np.ones((2, 4, 4, 2)), bands=[2]), "channels from 0 to 1"),
        (lambda: simulate(np.ones((2, 4))), "a frame must be"),
        (lambda: simulate([np.ones((4, 4)), np.ones((4, 5))]), "frames change from"),
        (lambda: Simulator()(np.ones((2, 4, 4)), [5]), "2 frames and 1 times"),
        (lambda: Simulator()(np.ones((2, 4, 4)), [5, 4]), "times must rise"),
        (lambda: Simulator()(np.ones((2, 99, 99)), [0, 10**15]), "Check the frames' times"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(evtools.EvtoolsError, match=words):
        call()
