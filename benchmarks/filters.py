"""Each filter beside its peers, on events that are already in each library's own container."""

from datetime import timedelta
from functools import partial
from importlib.util import find_spec

import dv_processing as dv
import eventcv
import faery
import numpy as np
import tonic.transforms
from evutils.filtering import mask_events
from evutils.transforms import functional as evutils_functions
from evutils.types import EventArray
from timing import print_ratio, race

import evtools

_SAMPLE_EVENTS = 50_000


def filters(data):
    for stream in data.dense, data.sparse, data.davis:
        _compare(stream, data.n_events // 50, rounds=5)
    _compare(data.davis, _SAMPLE_EVENTS, rounds=25)


def _compare(stream, n_events, rounds):
    events = stream.events(0, n_events)
    # dv-processing takes the time 0 for an event at every pixel.
    t, x, y, p = events["t"] + 10**6, *(events[name].copy() for name in "xyp")
    ours = evtools.Events(t, x, y, p)
    for name, settings, target, peers in _contests(t, x, y, p, stream.size):
        call = partial(evtools.filter_events, ours, stream.size, evtools.Filters(**settings))
        result = call()
        for peer, peer_call in peers.items():
            # Each library has a rule of its own for finding hot pixels.
            if settings.get("hot_pixels") is not True:
                is_same = map(
                    np.array_equal,
                    (result.t, result.x, result.y),
                    _columns(peer_call()),
                    strict=False,
                )
                assert all(is_same), f"{name}: evtools and {peer} differ"
        work = f"{name}, {stream.name}, {n_events:,} events"
        print_ratio(work, race({"evtools": call, **peers}, rounds), target, n_events)


def _contests(t, x, y, p, size):
    """Rows of a name, our settings, the target, and the peers' calls at the same settings."""
    width, height = size
    cv = eventcv.from_numpy(np.stack([x, y, t, p], 1), sensor_size=size, time_unit="us")
    store = dv.EventStore()
    for event in zip(t.tolist(), x.tolist(), y.tolist(), (p > 0).tolist(), strict=True):
        store.push_back(*event)
    columns = EventArray(t, x, y, p)
    records = np.rec.fromarrays([t, x, y, p > 0], faery.EVENTS_DTYPE).view(np.ndarray)

    def by_dv(kind, *settings):
        stage = kind(*settings)
        stage.accept(store)
        return stage.generateEvents()

    def by_faery(method, *settings):
        return next(iter(getattr(faery.events_stream_from_array(records, size), method)(*settings)))

    # Some peers' bounds exclude the duration itself, and get one microsecond more or less.
    duration = timedelta(microseconds=5_001)
    peers = {
        "eventcv": partial(cv.background_activity_filter, 5_000),
        "dv-processing": partial(by_dv, dv.noise.BackgroundActivityNoiseFilter, size, duration),
    }
    yield "`--background 5ms`", {"background_us": 5_000}, 2, peers

    peers = {"eventcv": partial(cv.refractory_filter, 1_000)}
    yield "`--refractory 1ms`", {"refractory_us": 1_000}, 2, peers

    peers = {
        "eventcv": partial(cv.refractory_filter, 1_000, refresh="all"),
        "dv-processing": partial(by_dv, dv.noise.LowPassFilter, size, 1_000),
        "evutils": partial(evutils_functions.refractory_period, columns, 999),
    }
    settings = {"refractory_us": 1_000, "refractory_from": "any"}
    yield "`--refractory 1ms --refractory-from any`", settings, 2, peers

    yield "`--hot-pixels`", {"hot_pixels": True}, 2, {"eventcv": cv.hot_pixel_filter}

    hot = np.zeros((height, width), bool)
    hot[y[::10_000], x[::10_000]] = True
    good = (~hot).view(np.uint8)
    peers = {
        "eventcv": partial(cv.mask, ~hot),
        "dv-processing": partial(dv.maskFilter, store, good),
        "evutils": partial(mask_events, columns, good),
    }
    yield "a mask of known hot pixels", {"hot_pixels": hot}, None, peers

    peers = {
        "eventcv": partial(cv.filter_polarity, True),
        "dv-processing": partial(dv.polarityFilter, store, True),
        "faery": partial(by_faery, "remove_off_events"),
    }
    if find_spec("evlib"):
        import evlib.filtering
        import polars

        table = polars.LazyFrame({"t": t, "x": x, "y": y, "polarity": p})
        peers["evlib"] = lambda: evlib.filtering.filter_by_polarity(table, 1).collect()
    yield "`--polarity on`", {"polarity": "on"}, None, peers

    camera = eventcv.Camera(width, width, width / 2, height / 2, k1=-0.2)
    targets = [[camera.undistort_point(u, v) for u in range(width)] for v in range(height)]
    peers = {"eventcv": partial(cv.undistort, camera)}
    yield "`--rectify`", {"rectify": np.array(targets)}, None, peers

    left, top, right, bottom = width // 4, height // 8, width * 3 // 4, height * 5 // 8
    crop = left, top, right - left, bottom - top
    peers = {
        "eventcv": partial(cv.crop, *crop),
        "faery": partial(by_faery, "crop", left, right, top, bottom),
    }
    yield "`--crop`", {"crop": crop}, None, peers

    peers = {
        "eventcv": cv.flip_x,
        "faery": partial(by_faery, "transpose", "flip_left_right"),
        "evutils": partial(evutils_functions.flip_lr, columns, (*size, 2)),
    }
    yield "`--flip x`", {"flip": "x"}, None, peers

    yield "`--rotate 90`", {"rotate": 90}, None, {"eventcv": partial(cv.rotate90, 1)}

    peers = {
        "eventcv": partial(cv.scale, 0.5, 0.5),
        "dv-processing": partial(dv.scale, store, 2, 2),
        "tonic": partial(tonic.transforms.Downsample(spatial_factor=0.5), records),
    }
    yield "`--scale 1/2`", {"scale": 0.5}, None, peers


def _columns(result):
    if isinstance(result, eventcv.EventStream):
        return result.numpy().T[[2, 0, 1]]
    if isinstance(result, dv.EventStore):
        return result.timestamps(), *result.coordinates().T
    return [result[name] for name in "txy"]
