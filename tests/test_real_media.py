"""Other people's videos and photographs, against OpenCV's reading of them."""

import numpy as np
import pytest

import evtools
from evtools.formats.frames.folder import pictures_in
from evtools.ops.opencv import cv2
from tests.builders.frames import read_frames
from tests.test_real_recordings import FOLDER

MEDIA = FOLDER.parent / "media"
pytestmark = pytest.mark.skipif(not MEDIA.is_dir(), reason="the sample media are absent")


@pytest.mark.parametrize(
    ("name", "n_frames"), [("vtest.avi", 795), ("bikes.mp4", 250), ("carphone_pristine.mp4", 120)]
)
def test_videos(name, n_frames):
    peer = cv2.VideoCapture(str(MEDIA / name))
    with evtools.open(MEDIA / name) as recording:
        assert len(recording.frame_times()) == n_frames
        for frame in recording.between(end_us=3_000_000).frames():
            expected = peer.read()[1][..., ::-1]
            assert abs(frame.t - 1000 * peer.get(cv2.CAP_PROP_POS_MSEC)) <= 1
            assert np.abs(frame.pixels.astype(np.int16) - expected).mean() < 1.5


def test_photographs():
    files = pictures_in(MEDIA / "roadscene", recursive=True)
    assert len(files) == 360
    for file in files[::30]:
        expected = np.atleast_3d(cv2.imread(str(file), cv2.IMREAD_UNCHANGED))[..., ::-1]
        assert np.array_equal(read_frames(file)[1][0], expected)
