"""Text and CSV, as people and their tools really save it."""

from decimal import Decimal

import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Events, InputError, LimitError, Note
from tests.builders.common import random_events
from tests.builders.tables import lines_of, wrapped, zip_of

EVENTS = random_events(n=300, start=20_000, span=3_000_000)


@pytest.fixture
def read(tmp_path):
    def read(content, **selection):
        text = content if isinstance(content, str | bytes) else "\n".join(content) + "\n"
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return evtools.open(tmp_path / "a.csv", **selection).read()

    return read


@pytest.mark.parametrize("n_bytes", [64, 2**19])
@pytest.mark.parametrize(
    ("above", "template"),
    [
        ([], "{s} {x} {y} {p}"),
        ([], "{x},{y},{p},{t}"),
        ([], "{x} {y} {t} {sign}"),
        ([], "  {s}   {x}\t{y}  {sign:+d} "),
        ([], ",,{t},{x},{y},{p},,"),
        (["64 48"], "{s} {x} {y} {p}"),
        (["%geometry:64,48"], "{x},{y},{p},{t}"),
        (["#!events.txt", "# Format is time (float s), x, y, polarity"], "{s} {x} {y} {p} 1"),
        (["t,x@64,y@48,on"], "{t},{x},{y},{p}"),
        (["Y;X;Polarity;TimeStamp"], "{y};{x};{sign};{t}"),
        (["\ufeffsep=;", "Run 7, 2024-01-02;;;", ";;;", "t;x;y;p"], "{t};{x};{y};{p}"),
        (["Take 2024 01 02 10 30 by day", "t x y p"], "{t} {x} {y} {p}"),
        (['"t","x","y","p"'], '"{t}","{x}","{y}","{p}"'),
        ([",t,x,y,p"], "7,{t},{x},{y},{p}"),
        (["0,1,2,3"], "{t},{x},{y},{p}"),
        (["V1,V2,V3,V4"], "{t},{x},{y},{p}"),
        (["t,remark,x,y,p,more"], '{t},"a, b",{x},{y},{p},'),
        (["time [ns]\trow\tcol\tpol"], "{t}000\t{y}\t{x}\t{p}"),
        (["Time (\N{MICRO SIGN}s), x, y, p"], "{t}.0, {x}.0, {y}.0, {p}.0"),
        (["t_ms|x|y|p"], "{t}e-3|{x}|{y}|{p}"),
        (["t,x,y,p", "us,px,px,"], "{t}.00,{x},{y},{p}"),
        (["# columns: y x p t"], "{y} {x} {p} {t}"),
        ([], "{s} {x} {y} {p} # a remark"),
        (["# columns: t_ms, y, x, p (0=off, 1=on)"], "{t}e-3 {y} {x} {p}"),
        (["# format y x t p as usual"], "{y} {x} {t} {p}"),
        (["# time in ms", "# pulse width 10, height 20"], "{t}e-3 {x} {y} {p}"),
        (["t,x,y,polarity (on/off)"], "{t},{x},{y},{p}"),
        (["t,x,y,p\r"], "{t},{x},{y},{p}\r\n,,,\r\n\r\n# remark\r"),
    ],
)
def test_dialects_and_spreadsheets(read, block_bytes, n_bytes, above, template):
    block_bytes(n_bytes)
    assert read(above + lines_of(EVENTS, template)) == EVENTS


def test_other_spellings(read):
    seconds = lines_of(EVENTS, "{s};{x};{y};{p}")
    assert read(line.replace(".", ",") for line in seconds) == EVENTS
    assert read("\r".join(seconds)) == EVENTS
    assert read("\ufeff" + "\n".join(seconds)) == EVENTS
    quoted = lines_of(EVENTS, '"{s}",{x},{y},{p}')
    assert read(line.replace(".", ",") for line in quoted) == EVENTS
    assert read(["t;x;y;p", *seconds[:99], "t;x;y;p", *seconds[99:]]) == EVENTS
    for off, on in ("false", "true"), ("FALSE", "TRUE"), ("off", "On"):
        assert read(line[:-1] + (off, on)[int(line[-1])] for line in seconds) == EVENTS
    table = np.stack([EVENTS.t / 1e6, EVENTS.x, EVENTS.y, EVENTS.p], 1)
    assert read(" ".join(f"{cell:.18e}" for cell in row) for row in table) == EVENTS
    assert read(b"t (\xb5s);x;y;p\n5.0;1;2;1\n").t.tolist() == [5]


@pytest.mark.parametrize(
    "above",
    [
        "64 48",
        "64,48,,",
        "%geometry:64,48",
        '"%geometry:64";"48"',
        "t,x@64,y@48,on",
        "# height: 48\n# width: 64",
    ],
)
def test_a_stated_size(tmp_path, above):
    (tmp_path / "a").write_text(f"{above}\n0.5,2,3,1\n")
    assert evtools.open(tmp_path / "a").stated_size == (64, 48)


@pytest.mark.parametrize(("unit", "power"), [("s", 6), ("ms", 3), ("us", 0), ("ns", -3)])
def test_times_round_as_exact_decimals_do(read, unit, power):
    random = np.random.default_rng(power + 3)
    wholes = np.cumsum(random.integers(2, 10**13, 300)).tolist()
    fractions = ["", "5", "50000000000000000001", "49999999999999999999"]
    fractions += [str(random.integers(10**n)).zfill(n) for n in random.integers(1, 18, 296)]
    exact = [Decimal(f"{w}.{f}e{-power}") for w, f in zip(wholes, fractions, strict=True)]
    cells = [format(time, random.choice(["f", "e"])) for time in exact]
    expected = [round(Decimal(f"{w}.{f}")) for w, f in zip(wholes, fractions, strict=True)]
    assert read([f"t_{unit},x,y,p", *(f"{cell},1,2,1" for cell in cells)]).t.tolist() == expected


@pytest.mark.parametrize(
    ("header", "cells", "selection", "expected"),
    [
        ("t", ["1", "2"], {}, [1, 2]),
        ("t", ["0", "9000000000"], {}, [0, 9 * 10**9]),
        ("t", ["0", "1", "1.5"], {}, [0, 10**6, 1_500_000]),
        ("t", ["0"] * 5000 + ["1e-06"], {}, [0] * 5000 + [1]),
        ("t", ["0.0", "1"], {}, [0, 10**6]),
        ("t", ["4294967290", "5"], {}, [2**32 - 6, 2**32 + 5]),
        ("t", ["1.0", "2.0"], {}, [10**6, 2 * 10**6]),
        ("t", ["99999", "1e+05", "1.5e+07"], {}, [99_999, 100_000, 15_000_000]),
        ("t", ["-0.5", "0.5"], {}, [-500_000, 500_000]),
        ("ts", ["1", "2"], {}, [1, 2]),
        ("time (s)", ["1", "2"], {}, [10**6, 2 * 10**6]),
        ("t", ["1", "2"], {"time_unit": "ms"}, [1_000, 2_000]),
        ("t_ns", ["1589163147368868501"], {}, [1589163147368869]),
    ],
)
def test_the_unit(read, header, cells, selection, expected):
    lines = [f"{header},x,y,p", *(f"{cell},1,2,1" for cell in cells)]
    assert read(lines, **selection).t.tolist() == expected


def test_an_order_that_the_data_leaves_open_needs_columns(read):
    lines = ["100 10 20 1", "200 11 21 0"]
    with pytest.raises(InputError, match=r"t,x,y,p or x,y,t,p.*--columns"):
        read(lines)
    assert read(lines, columns="t,x,y,p") == Events([100, 200], [10, 11], [20, 21], [1, 0])
    assert read(lines, columns="y x t p") == Events([20, 21], [10, 11], [100, 200], [1, 0])
    assert read(["a 5 b 1 2 0"], columns=["_", "t", "_", "x", "y", "p"]) == Events(
        [5], [1], [2], [0]
    )
    with pytest.raises(evtools.SettingsError, match="once each"):
        read(lines, columns="t,x,x,p")


def test_later_rows_may_settle_the_order(read):
    events = Events(
        np.arange(20_000) // 5000 * 9000, np.arange(20_000) % 9, [3] * 20_000, [1] * 20_000
    )
    assert read(lines_of(events)) == events


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["t,x,y,p", "1,2,3,1", "2,2,,1", "3,2,3,1"], r"line 3 \('2,2,,1'\) is not a row"),
        (["t,x,y,p", "1,2,?,1", "2,2,3,1"], "line 2"),
        (["1000,5,5,1", "3000,6,6,0", "2000,7,7,1", "4000,8,8,0"], "t,x,y,p or x,y,t,p"),
        (["0.1 nan nan 1", "0.2 2 3 1"], "line 1"),
        (["0.1,2,3,1,a,b", "0.2,2,3,1"], "6 columns"),
        (["t,x,y,p", "NaN,NaN,NaN,NaN", "1,2,3,1"], "line 2"),
        (["t,x,y,p", "true,2,3,1"], "line 2"),
        (["# t_ms,y,x,val", "1.5,2,3,1"], "do not name"),
        (["# t_ms y x", "1.5 2 3 1"], "3 names for 4 columns"),
        (["time ms x y p", "1.5 2 3 1"], "do not name"),
        (["t,x,y,p", "1,10,7,1,0"], "4 names for 5 columns"),
        (["t,x,y,p", "1000.0,1.0,1.0,1.0"], "--time-unit us"),
        (["t,x,y,p", "1589163147368868.5,1,1,1"], "too large for its unit"),
        (["t;x;y;p", "1;999;2;1", "2;1.000;2;1"], "thousands marks"),
        (["1,2,,1", "0.2,2,3,1"], "line 1"),
        (["t,x,y,p", "1,2,3,1", "#REF!,2,3,1"], "line 3"),
        (["t,x,y,p", "1,2,3,1", "2,2,3,1,7"], "line 3"),
        (["t,x,y,p", "1,2,3,1", "nan,2,3,1"], "line 3"),
        (["t,x,y,p", "1,2,3,1", "1e99,2,3,1"], "line 3"),
        (["t,x,y,p", "1,2.5,3,1"], "line 2.* not a whole number"),
        (["t,x,y,p", "1,-2,3,1"], "x is -2"),
        (["t,x,y,p", "1,2,70000,1"], "y is 70000"),
        (["t,x,y,p", "1,2,3,2"], "p is 2"),
        (["1,2,3,1,0", "2,2,3,1,0"], "5 columns.*--columns"),
        (["0.1,2.5,3,7"], "do not look like"),
        (["Zeit;Zeile;Spalte;Wert", "0,1;2;3;1"], "do not name.*--columns"),
        (["t_ticks,x,y,p", "1,2,3,1"], "do not name"),
        (["t,x,y,p", *(f"{t}.0,2,3,1" for t in range(9))], "--time-unit us"),
        (["t,x,y,p", *(f"{t},2,3,1" for t in range(5000)), "5000.5,2,3,1"], "line 5,002.*unit"),
        (["t;x;y;p", "1,001;2;3;1", "1,250;2;3;1"], "decimals or thousands"),
        (["t_us;x;y;p", "1.001;2;3;1", "1.250;2;3;1"], "decimals or thousands"),
        (["t,x,y,p", '"11,200,224",2,3,1'], "thousands marks"),
        (["t;x;y;p", "11\xa0200\xa0224;2;3;1"], "thousands marks"),
        (["t_us,x,y,p", "1.58916E+15,2,3,1"], "rounded on saving"),
        ("t,x,y,p\n1,2,3,1\n".encode("utf-16"), "UTF-16"),
        (["Dear reader,", "there are no events here."], "no rows"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(read, block_bytes, lines, message):
    block_bytes(1024)
    with pytest.raises(InputError, match=message):
        read(lines)


def test_a_header_alone_holds_no_events(read):
    assert len(read(["t,x,y,p"])) == 0


@pytest.mark.parametrize("template", ["{s} {x} {y} {sign}", "{x},{y},{p},{t}"])
def test_a_cut_anywhere_in_the_last_row(read, template):
    lines = lines_of(EVENTS, template)
    assert read("\n".join(lines)) == EVENTS
    for length in range(1, len(lines[-1])):
        with pytest.warns(Note, match="cut short inside its last row"):
            assert read("\n".join([*lines[:-1], lines[-1][:length]])) == EVENTS[:-1]
    with pytest.warns(Note, match="cut short"):
        assert read("\n".join(lines) + "\n" + "\0" * 3_000_000) == EVENTS


def test_a_swapped_last_pair_is_no_cut(read):
    assert read("x,y,p,t\n5,6,1,0.1\n5,6,1,0.3\n7,8,1,0.2").x.tolist() == [5, 7, 5]


def test_an_endless_line_is_refused(read):
    with pytest.raises(LimitError, match="line is longer"):
        read("t,x,y,p\n1,2,3,1\n" + "7" * 3_000_000)


def rpg_files(tmp_path):
    pixels = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    files = {
        "events.txt": "\n".join(lines_of(EVENTS, "{s} {x} {y} {p}")).encode(),
        "images.txt": b"0.000000000 images/a.png\n0.038766001 images/b c.png\n",
        "calib.txt": b"1 2 3",
    }
    picture = (tmp_path / "picture.png").read_bytes()
    files |= {"images/a.png": picture, "images/b c.png": picture}
    (tmp_path / "images").mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    return files, pixels


def test_rpg_frames_beside_the_events_or_in_their_archive(tmp_path):
    files, pixels = rpg_files(tmp_path)
    archive = zip_of(tmp_path / "a.zip", {f"run/{name}": data for name, data in files.items()})
    for path in tmp_path / "events.txt", wrapped(tmp_path / "events.txt", "gz"), archive:
        with evtools.open(path) as recording:
            assert (recording.size, recording.read()) == ((64, 48), EVENTS)
            assert [frame.t for frame in recording.frames()] == [0, 38_766]
            assert np.array_equal(next(recording.frames()).pixels[..., 0], pixels)
    other = (tmp_path / "events.txt").rename(tmp_path / "other.txt")
    assert not list(evtools.open(other).frames())


def test_rpg_images_that_are_missing_or_elsewhere(tmp_path):
    rpg_files(tmp_path)
    (tmp_path / "images/a.png").unlink()
    with pytest.warns(Note, match="lacks 1 of the images"):
        assert evtools.info(tmp_path / "events.txt")["n_frames"] == 1
    (tmp_path / "images/b c.png").unlink()
    assert evtools.info(tmp_path, check=True, size=(64, 48))["damaged"]
    (tmp_path / "images.txt").write_text("0.1 ../picture.png")
    with pytest.raises(InputError, match="inside its folder"):
        evtools.open(tmp_path / "events.txt")


def test_an_archive_with_no_single_recording(tmp_path):
    with pytest.raises(InputError, match=r"2 files \(a.csv, b.csv\)"):
        evtools.open(zip_of(tmp_path / "a.zip", {"a.csv": "", "b.csv": ""}))
    with pytest.raises(InputError, match="2 files"):
        evtools.open(zip_of(tmp_path / "a.zip", {"a.raw": "", "b.csv": "", "README.txt": ""}))
    with pytest.raises(InputError, match="Save it as CSV"):
        evtools.open(zip_of(tmp_path / "a.xlsx", {"[Content_Types].xml": "", "xl/a.xml": ""}))
