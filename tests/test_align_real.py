"""`align` on real cameras' data, which is other people's: these tests skip without it."""

from contextlib import suppress

import cv2
import numpy as np
import pytest

import evtools
from tests.builders.rigs import Truth, halves, lattice, write_camera
from tests.test_real_recordings import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::evtools.Note")
STREET = "aedat4/davis346_street.aedat4"


def read(name):
    with evtools.open(FOLDER / name) as recording:
        return recording.read(), recording.size, list(recording.frames())


@pytest.mark.parametrize(
    "name",
    [
        STREET,
        "aedat2/davis240c_boxes_imu.aedat",
        "aedat2/dvs128_moving_dark_box.aedat",
        "text/slider_depth",
        "ros2/davis346_libcaer_cmp",
    ],
)
def test_two_halves_of_a_stream(tmp_path, name):
    events, size, _ = read(name)
    random = np.random.default_rng(0)
    (ref, other), truth = halves(events, random), Truth.random(size, random)
    rig = evtools.align(
        write_camera(tmp_path / "ref.h5", size, ref),
        write_camera(tmp_path / "other.h5", truth.size, truth.events(other)),
    )
    assert truth.error_px(rig, np.column_stack([other.x, other.y])) < 0.2
    assert truth.error_us(rig, ref.t[len(ref) // 2]) < 500


def test_a_davis_against_its_own_frames(tmp_path):
    events, size, frames = read(STREET)
    truth = Truth.random(size, np.random.default_rng(1))
    pictures, times = [truth.picture(f.pixels) for f in frames], np.array([f.t for f in frames])
    other = write_camera(tmp_path / "other.h5", truth.size, None, pictures, truth.time(times))
    rig = evtools.align(FOLDER / STREET, other)
    assert rig.method.startswith("events with frames")
    assert truth.error_px(rig, np.column_stack([events.x, events.y])) < 1
    assert truth.error_us(rig, times[30]) < 10_000


def test_thermal_photographs_against_visible_ones(tmp_path):
    visible = sorted((FOLDER.parent / "media/roadscene/visible").glob("*.jpg"))[::6]
    if not visible:
        pytest.skip("the sample media are absent")
    errors = []
    for number, path in enumerate(visible):
        thermal = cv2.imread(str(path.parents[1] / "thermal" / path.name), cv2.IMREAD_GRAYSCALE)
        truth = Truth.random(thermal.shape[::-1], np.random.default_rng(number))
        cv2.imwrite(str(tmp_path / "thermal.png"), truth.picture(thermal))
        with suppress(evtools.AlignmentError):
            rig = evtools.align(path, tmp_path / "thermal.png")
            errors.append(truth.error_px(rig, lattice(thermal.shape[::-1])))
    assert len(errors) > 0.6 * len(visible) and np.median(errors) < 2 and max(errors) < 7
    with pytest.raises(evtools.AlignmentError):
        evtools.align(visible[0], tmp_path / "thermal.png")
