import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import evtools
from evtools import InputError, LimitError
from evtools.formats.frames.folder import pictures_in
from tests.builders.frames import noise, read_frames, same, write_folder

RGB = noise(20, 30, 3)
FRAMES = noise(4, 20, 30, 1)
TIMES = [1_000_000, 1_040_000, 1_100_000, 1_250_000]


def picture(path):
    times, frames = read_frames(path)
    assert times == [0]
    return frames[0]


def png(pixels, colour_type, size=None):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", *size or pixels.shape[1::-1], 16, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


@pytest.mark.parametrize(
    ("suffix", "modes"),
    [
        ("png", "1 L LA P RGB RGBA"),
        ("tif", "1 L LA P RGB RGBA CMYK"),
        ("bmp", "1 L P RGB RGBA"),
        ("ppm", "1 L RGB"),
        ("webp", "RGB RGBA"),
        ("jpg", "L RGB CMYK"),
    ],
)
def test_every_mode_becomes_grey_or_rgb(tmp_path, suffix, modes):
    for mode in modes.split():
        Image.fromarray(RGB).convert(mode).save(path := tmp_path / f"a.{suffix}")
        shown = Image.open(path).convert("L" if mode in ("1", "L", "LA") else "RGB")
        assert same(picture(path), np.atleast_3d(shown)), mode


@pytest.mark.parametrize(
    ("colour_type", "stored", "kept"), [(0, 1, 1), (4, 2, 1), (2, 3, 3), (6, 4, 3)]
)
def test_png_of_16_bits(tmp_path, colour_type, stored, kept):
    pixels = noise(9, 7, stored, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(png(pixels, colour_type))
    assert same(picture(tmp_path / "a.png"), pixels[..., :kept])


@pytest.mark.parametrize(("kind", "n_channels"), [(2, 1), (3, 3), (5, 1), (6, 3)])
def test_pnm_keeps_deep_values(tmp_path, kind, n_channels):
    pixels = noise(9, 7, n_channels, dtype=np.uint16) >> 2
    data = pixels.astype(">u2").tobytes() if kind > 4 else " ".join(map(str, pixels.flat)).encode()
    (tmp_path / "a").write_bytes(b"P%d\n# a camera\n7 9\n16383\n" % kind + data)
    assert same(picture(tmp_path / "a"), pixels)


def test_thermal_tiff(tmp_path):
    for dtype in np.uint16, np.float32:
        Image.fromarray(pixels := noise(9, 7, dtype=dtype)).save(tmp_path / "a.tif")
        assert same(picture(tmp_path / "a.tif"), pixels[..., None])


def test_tiff_colour_that_is_stored_otherwise(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB[..., 0], photometric="miniswhite")
    assert same(picture(path), 255 - RGB[..., :1])
    tifffile.imwrite(path, np.dstack([RGB, np.full((20, 30), 255, np.uint8)]))
    assert same(picture(path), RGB)
    tifffile.imwrite(path, np.full((32, 32, 3), [200, 50, 90], np.uint8), compression="jpeg")
    assert abs(picture(path).astype(int) - [200, 50, 90]).max() < 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, suffix):
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}")
    stored = Image.fromarray(picture(path))
    for orientation in range(1, 9):
        stored.getexif()[0x0112] = orientation
        Image.fromarray(RGB).save(path, exif=stored.getexif())
        assert same(picture(path), np.array(ImageOps.exif_transpose(stored))), orientation


def test_a_phones_jpeg_with_a_second_picture(tmp_path):
    image = Image.fromarray(RGB)
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.resize((8, 8))])
    assert same(picture(tmp_path / "a.jpg"), np.array(Image.open(tmp_path / "a.jpg")))


def test_pictures_that_are_refused(tmp_path):
    image = Image.fromarray(RGB)
    image.save(tmp_path / "a.webp", save_all=True, append_images=[image.rotate(180)])
    with pytest.raises(InputError, match="animation"):
        evtools.open(tmp_path / "a.webp")
    for name in "a.png", "a.jpg", "a.bmp", "a.ppm", "a.tif":
        image.save(path := tmp_path / name)
        path.write_bytes(path.read_bytes()[:-200])
        with pytest.raises(InputError, match="cut short"):
            evtools.open(path)
    (tmp_path / "a.png").write_bytes(png(RGB, 2, (10**5, 10**5)))
    with pytest.raises(LimitError):
        evtools.open(tmp_path / "a.png")


def test_natural_order_without_hidden_files(tmp_path):
    names = ["f1.PNG", "F2.png", "f10.Png", "f100.bmp"]
    write_folder(tmp_path, FRAMES, names)
    write_folder(tmp_path / ".cache", FRAMES)
    write_folder(tmp_path / "more", FRAMES[:1])
    for junk in "._f1.PNG", ".DS_Store", "Thumbs.db", "notes.txt":
        (tmp_path / junk).write_bytes(b"\0\5\26\7")
    (tmp_path / "more/up").symlink_to(tmp_path)
    assert [path.name for path in pictures_in(tmp_path, recursive=True)] == [*names, "0.png"]
    times, frames = read_frames(tmp_path, fps=3)
    assert times == [0, 333_333, 666_667, 1_000_000] and same(frames, FRAMES)


def test_a_folder_loses_no_frame_to_its_format(tmp_path):
    write_folder(tmp_path, FRAMES, ["0.png", "1.gif", "2.png", "3.png"])
    views = [Image.fromarray(frame[..., 0]) for frame in FRAMES]
    views[0].save(tmp_path / "preview.gif", save_all=True, append_images=views[1:])
    (tmp_path / "2.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert same(read_frames(tmp_path, fps=3)[1], FRAMES)
    (tmp_path / "2.png").unlink()
    with pytest.raises(InputError, match=r"2\.HEIC: is not PNG"):
        read_frames(tmp_path, fps=3)


LISTS = {
    "timestamps.txt": "1.0\n1.04\n1.1\n1.25\n",
    "Times.TXT": "\ufeff1000000\r\n1040000\r\n1100000\r\n1250000\r\n\r\n",
    "timestamps_ms.txt": "1000\n1040\n1100\n1250\n",
    "images.txt": "1.0 images/0.png\n1.04 images/1.png\n1.1 images/2.png\n1.25 images/3.png\n",
    "data.csv": "#timestamp [ns],filename\n"
    + "".join(f"{t}000,{n}.png\n" for n, t in enumerate(TIMES)),
    "frames.csv": 'file;t (ms)\n"2.png";1100\n"0.png";1000\n"3.png";1250\n"1.png";1040\n',
    "rgb.txt": "# from a.png on\n" + "".join(f"C:\\x\\{n}.PNG\t{t}\n" for n, t in enumerate(TIMES)),
}


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize(
    ("frames_in", "opened"), [(".", "."), ("images", "."), ("images", "images")]
)
def test_a_list_with_the_frames(tmp_path, name, frames_in, opened):
    write_folder(tmp_path / frames_in, FRAMES)
    (tmp_path / name).write_text(LISTS[name], newline="")
    times, frames = read_frames(tmp_path / opened)
    assert times == TIMES and same(frames, FRAMES)
    assert read_frames(tmp_path / opened, fps=1)[0] == [0, 10**6, 2 * 10**6, 3 * 10**6]
    listing = (tmp_path / name).rename(tmp_path / f"my_{name}")
    assert read_frames(tmp_path / opened, timestamps=listing)[0] == TIMES


def test_a_list_chooses_the_folder_and_the_order(tmp_path):
    write_folder(tmp_path / "depth", FRAMES[::-1])
    write_folder(tmp_path / "rgb", FRAMES, names := ["z.png", "my b.png", "c.png", "a.png"])
    with pytest.raises(InputError, match="both depth and rgb"):
        evtools.open(tmp_path, fps=1)
    rows = (f"{t} rgb/{name}\n" for t, name in zip(TIMES, names, strict=True))
    (tmp_path / "rgb.txt").write_text("".join(rows))
    times, frames = read_frames(tmp_path)
    assert times == TIMES and same(frames, FRAMES)


@pytest.mark.parametrize(
    ("spell", "origin_us"),
    [
        (lambda t: f"{t / 1e6}", 0),
        (lambda t: f"cam0_{1_700_000_000 + t / 1e6:.6f}", 17 * 10**14),
        (lambda t: f"{17 * 10**17 + t * 1000}", 17 * 10**14),
        (lambda t: f"left-{17 * 10**14 + t}", 17 * 10**14),
        (lambda t: f"{17 * 10**11 + t // 1000}_rgb", 17 * 10**14),
        (lambda t: f"t{t // 1000}ms", 0),
    ],
)
def test_names_that_are_times(tmp_path, spell, origin_us):
    times, frames = read_frames(write_folder(tmp_path, FRAMES, [f"{spell(t)}.png" for t in TIMES]))
    assert times == [origin_us + t for t in TIMES] and same(frames, FRAMES)


@pytest.mark.parametrize(
    "name",
    [
        *("{}", "{:010}", "frame_{}000", "take1.{:04}", "take_1.{:04}", "2024010112000{}"),
        *("170000000{}", "100000000000{}", "IMG_{}s", "1.{}0_{}"),
    ],
)
def test_no_rate_is_invented(tmp_path, name):
    write_folder(tmp_path / "a", FRAMES, [f"{name.format(n, n)}.png" for n in range(4)])
    (tmp_path / "timestamps.txt").write_text("1.\n2\n")
    with pytest.raises(InputError, match=r"no times for its 4 frames.*--fps.*--timestamps"):
        read_frames(tmp_path / "a")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\n33\n67\n100\n", "about 33 apart.*--time-unit"),
        ("1 0.png\n2 1.png\n3 2.png\n4 3.png\n", "count frames"),
        ("1.\n2\n3\n", "has 4 frames, but .* lists 3 times"),
        ("t_us\n1\n2\n2\n3\n", "must rise, but 1.png is at 0.000002s and 2.png"),
        ("1.\n3\n2\n4\n", "must rise"),
        ("1 0.png\n2 1.png\n3 2.png\n", "lacks 1 of them, such as 3.png"),
        ("1 0.png\n2 1.png\n3 2.png\n4 9.png\n", "lacks 1 of the files .* such as 9.png"),
        ("2011-09-26 13:02:25.96\n" * 4, "times.txt"),
    ],
)
def test_lists_that_do_not_fit(tmp_path, text, cause):
    (write_folder(tmp_path, FRAMES) / "times.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_frames(tmp_path)


def test_lists_that_disagree(tmp_path):
    (write_folder(tmp_path, FRAMES) / "times.txt").write_text("1.\n2\n3\n4\n")
    np.save(tmp_path / "timestamps.npy", TIMES)
    with pytest.raises(InputError, match="list different times"):
        read_frames(tmp_path)


def test_frames_that_change_or_are_damaged(tmp_path):
    write_folder(tmp_path, FRAMES)
    for other in FRAMES[0, :10], FRAMES[0].astype(np.uint16), RGB:
        write_folder(tmp_path, [other], ["2.png"])
        with pytest.raises(InputError, match=r"change from 30x20 with 1 uint8 channel .* at 2.png"):
            read_frames(tmp_path, fps=1)
    (tmp_path / "2.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"its image 2\.png"):
        read_frames(tmp_path, fps=1)


@pytest.mark.parametrize("write", [np.save, tifffile.imwrite])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_multi_band_file_for_each_frame(tmp_path, write, order):
    frames = noise(4, 20, 30, 6, dtype=np.float32)
    for number, pixels in enumerate(frames):
        write(
            tmp_path / f"{number}.{'npy' if write is np.save else 'tif'}", pixels.transpose(order)
        )
    np.save(tmp_path / "timestamps.npy", TIMES)
    times, read = read_frames(tmp_path)
    assert times == TIMES and same(read, frames)


def test_a_folder_of_other_things(tmp_path, raw):
    write_folder(tmp_path, FRAMES[:1])
    with pytest.raises(InputError, match="is a folder"):
        evtools.open(tmp_path)
