import numpy as np
import pytest

from evtools import EvtoolsError
from evtools.formats.timestamps import read_timestamps


def read(tmp_path, text, unit=None):
    (tmp_path / "t.txt").write_bytes(text.encode())
    return read_timestamps(tmp_path / "t.txt", unit).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "40000\n2000000\n",
        "0.03999999910593033\n2",
        "4.000000e-02\n2.000000E+00\n",
        "\ufeff0.04\r\n\r\n2.0\r\n,,\r\n",
        "# exported\n 0.04 \n# half way\n2.0\n",
        "Frame times of run 3\n\nTimestamp\n0.04\n2.0\n",
        "2026-05-01 lab run\nt\n0.04\n2.0\n",
        "0.04 images/frame_0.png\n2.0 images/frame_1.png\n",
        "frame_0.png,0.04\nframe_1.png,2.0\n",
        "left,0.04\nleft,2.0\n",
        'frame;"Time (ms)"\n0;"40"\n1;"2000"\n',
        "frame,t_us,exposure_us\n0,40000,5\n1,2000000,5\n",
        ",t\n0,0.04\n1,2.0\n",
        "#timestamp [ns],filename\n40000000,a.png\n2000000000,b.png\n",
        "time_s\tscore\n0.04\t7\n2\t8\n",
        "frame,time,name\n,[ms],\n0,40,a\n1,2000,b\n",
        "timestampMs\n40\n2000\n",
        "time in µs\n40000.0\n2000000.0\n",
        "time_millis\n40\n2000\n",
        "# exposure time in ms was constant\n0.04\n2.0\n",
        "# time since start of Bob's run\n40000\n2000000\n",
        "frame;time\n0;0,04\n1;2,0\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [40_000, 2_000_000]


def test_unix_seconds_keep_every_microsecond(tmp_path):
    assert read(tmp_path, "1589163147.364965") == [1589163147364965]


def test_a_given_unit_wins(tmp_path):
    assert read(tmp_path, "t_us\n40\n", "ms") == [40_000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no timestamps"),
        ("0,04\n2,0\n", "line 1 .* several numbers"),
        ("t\n0,04\n2,0\n", "line 2 .* several numbers"),
        ("1 0.04\n2 2.0\n", "several numbers"),
        ("t_start,t_end\n1,2\n", "several numbers"),
        ("frame;time\n0;40,000\n", "line 2 .* has no time"),
        ("0.04\nn/a\n", "line 2 .* has no time"),
        ("0.O4\n2.0\n", "line 1 .* has no time"),
        ("nan\n2.0\n", "line 1 .* has no time"),
        ("t\nabout 0.04\n2.0\n", "line 2 .* has no time"),
        ("t\n#DIV/0!\n2.0\n", "line 2 .* has no time"),
        ("40 ms\n2000 ms\n", "line 1 .* has a unit"),
        ("frame,exposure_time\n1,0.01\n", "several numbers"),
        ("O.5\n0.6\n", "line 1 .* has no time"),
        ("1e999\n", "limit"),
    ],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, text, message):
    with pytest.raises(EvtoolsError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("values", [[40_000, 2_000_000], [0.04, 2.0], [[0.04], [2.0]]])
def test_npy(tmp_path, values):
    np.save(tmp_path / "t.npy", values)
    assert read_timestamps(tmp_path / "t.npy").tolist() == [40_000, 2_000_000]


def test_a_pickled_npy_is_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}], object))
    with pytest.raises(EvtoolsError, match="not a NumPy array of numbers"):
        read_timestamps(tmp_path / "t.npy")


@pytest.mark.parametrize("header", ["time (s)", "t_s", "Timestamp [s]"])
def test_whole_seconds_under_a_header_that_says_so(tmp_path, header):
    assert read(tmp_path, f"{header}\n1\n2\n") == [1_000_000, 2_000_000]
