"""Other projects' HDF5 layouts."""

import h5py
import numpy as np
import pytest

import evtools
from evtools import Events, InputError, LimitError, Note
from tests.builders import dialects
from tests.builders.common import SIZE, random_events
from tests.builders.dialects import FRAME_TIMES, frames_of

UNIX_US = 1_506_117_898_000_000


def frames_in(recording):
    frames = list(recording.frames())
    assert [frame.t for frame in frames] == recording.frame_times().tolist() == FRAME_TIMES
    return np.array([frame.pixels for frame in frames])


def test_dsec_adds_its_offset_and_has_its_sensor(tmp_path):
    events = random_events(start=UNIX_US, span=4_000_000_000)
    recording = evtools.open(dialects.write_dsec(tmp_path / "a", events, size=None))
    assert (recording.format, recording.size, recording.read()) == ("dsec", (640, 480), events)
    assert recording.read(int(events.t[700]), int(events.t[900])) == events[700:900]


def test_a_larger_sensor_in_the_dsec_layout_is_measured(tmp_path):
    path = dialects.write_dsec(tmp_path / "a", Events([1, 2], [1279, 0], [0, 719], [1, 0]), None)
    with pytest.warns(Note, match="extent, 1280x720"):
        assert evtools.open(path).size == (1280, 720)


@pytest.mark.parametrize(("name", "size"), [("m3ed", SIZE), ("mvsec", (346, 260))])
def test_stereo_is_left_then_right(tmp_path, name, size):
    sides = [random_events(seed, start=UNIX_US) for seed in (1, 2)]
    path = getattr(dialects, f"write_{name}")(tmp_path / "a", *sides)
    for device, events in enumerate(sides):
        recording = evtools.open(path, device=device)
        assert (recording.format, recording.n_devices, recording.size) == (name, 2, size)
        assert recording.read() == events


def test_mvsec_packs_with_its_frames_and_names_the_rest(tmp_path, events):
    with pytest.warns(Note, match="not copied.*: davis/left/imu$"):
        evtools.pack(dialects.write_mvsec(tmp_path / "a", events, events), tmp_path / "b.h5")
    assert np.array_equal(frames_in(evtools.open(tmp_path / "b.h5"))[..., 0], frames_of((346, 260)))
    assert not list(evtools.open(tmp_path / "b.h5", device=1).frames())


def test_m3eds_frame_cameras_are_further_devices(tmp_path, events):
    with h5py.File(dialects.write_m3ed(tmp_path / "a", events, events), "a") as file:
        file["ovc/ts"], file["ovc/rgb/data"] = FRAME_TIMES, frames_of((20, 10), [3])[..., ::-1]
    recording = evtools.open(tmp_path / "a", device=2)
    assert (recording.size, recording.metadata) == ((20, 10), {"group": "ovc/rgb"})
    assert np.array_equal(frames_in(recording), frames_of((20, 10), [3]))


def test_event_utils_and_v2e_have_frames(tmp_path, events):
    recording = evtools.open(dialects.write_event_utils(tmp_path / "a", events))
    assert (recording.format, recording.size, recording.read()) == ("event-utils", SIZE, events)
    assert np.array_equal(frames_in(recording), frames_of(SIZE, [3]))
    recording = evtools.open(dialects.write_v2e(tmp_path / "b", events))
    assert np.array_equal(frames_in(recording)[..., 0], frames_of(SIZE))


def test_v2es_clock_unwraps_also_for_a_time_range(tmp_path):
    events = random_events(span=10**10)
    recording = evtools.open(dialects.write_v2e(tmp_path / "a", events))
    assert recording.read() == events
    assert recording.read(int(events.t[1500]), int(events.t[1900])) == events[1500:1900]


@pytest.mark.parametrize("form", ["root", "nested", "compound", "matrix"])
def test_layouts_of_no_project(tmp_path, events, form):
    columns = {"timestamps": events.t / 1e6, "xs": events.x, "ys": events.y, "pol": events.p}
    with h5py.File(tmp_path / "a", "w", userblock_size=512 * (form == "root")) as file:
        if form == "compound":
            file["data"] = np.rec.fromarrays(list(columns.values()), names=list(columns))
        elif form == "matrix":
            file["events"] = np.stack([events.x, events.y, events.p, events.t], 1)
        else:
            file.require_group("/" if form == "root" else "a/raw_events").update(columns)
    assert evtools.open(tmp_path / "a").read() == events


def test_a_range_after_a_reset_is_not_searched_for(tmp_path, events):
    path = dialects.write_rvt(tmp_path / "a", Events.concatenate([events[:500], events]))
    with pytest.raises(InputError, match="clock jumps back"):
        evtools.open(path, max_disorder="1ms").read(300_000)
    path = dialects.write_rvt(tmp_path / "b", Events.concatenate([events[:900], events]))
    with pytest.raises(InputError, match="clock jumps back"):
        evtools.open(path).read(300_000)


def test_unsound_files(tmp_path, events):
    def rvt_with(name, **options):
        with h5py.File(dialects.write_rvt(tmp_path / name, events), "a") as file:
            for column in "txyp":
                del file[f"events/{column}"]
                file.create_dataset(f"events/{column}", dtype="i8", **options)
        return tmp_path / name

    with pytest.raises(LimitError, match="far more than it stores"):
        evtools.open(rvt_with("huge", shape=(10**15,), chunks=(1000,)))
    with pytest.raises(InputError, match="kept in other files"):
        evtools.open(rvt_with("outer", shape=(9,), external=str(tmp_path / "huge")))
    with h5py.File(dialects.write_rvt(tmp_path / "a", events), "a") as file:
        del file["events/x"]
        file["events/x"] = events.x[1:]
    with pytest.raises(InputError, match="events/x has 1,999"):
        evtools.open(tmp_path / "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:9_000])
    with pytest.raises(InputError, match="cut short"):
        evtools.open(tmp_path / "a")


def test_a_text_that_claims_gigabytes_is_refused_before_it_is_read(tmp_path, events):
    with h5py.File(dialects.write_rvt(tmp_path / "a", events), "a") as file:
        file.attrs["remark"] = "seven !"
    data = (tmp_path / "a").read_bytes()
    address = data.index(b"GCOL").to_bytes(8, "little")
    (tmp_path / "a").write_bytes(data.replace(b"\7\0\0\0" + address, b"\7\0\0\xf0" + address))
    with pytest.raises(InputError, match="damaged attributes"):
        evtools.open(tmp_path / "a")
