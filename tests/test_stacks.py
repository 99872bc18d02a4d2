import gzip
import itertools
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

import evtools
from evtools import InputError, LimitError, Note, SettingsError
from evtools.core.reader import Band
from tests.builders.frames import noise, read_frames, same

# tifffile warns of defaults that users' files are saved with.
pytestmark = pytest.mark.filterwarnings("ignore:<tifffile.TiffWriter:DeprecationWarning")
STACK = noise(6, 40, 56, 5, dtype=np.uint16)
PLANES = STACK.transpose(0, 3, 1, 2)


def save(path, array, **options):
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        tifffile.imwrite(path, array, **options)
    return path


@pytest.fixture(params=["a.npy", "a.tif"])
def path(tmp_path, request):
    return tmp_path / request.param


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("n_bands", [1, 2, 3, 4, 10])
def test_plain_arrays(path, dtype, n_bands):
    stack = noise(6, 40, 56, n_bands, dtype=dtype)
    for array in stack, stack.transpose(0, 3, 1, 2), stack.squeeze():
        times, frames = read_frames(save(path, array), fps=50)
        assert times == list(range(0, 120_000, 20_000)) and same(frames, stack)
    for still in stack[0], stack[0].squeeze():
        times, frames = read_frames(save(path, still))
        assert times == [0] and same(frames, stack[:1])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_axes_in_any_order(tmp_path, monkeypatch, order):
    monkeypatch.setattr("evtools.formats.frames.stack._SWEEP_BYTES", 1000)
    stack = noise(7, 6, 8, 5, dtype=np.uint16)
    array, axes = stack.transpose(order), "".join("TYXC"[n] for n in order)
    for path in (
        save(tmp_path / "c.npy", np.ascontiguousarray(array)),
        save(tmp_path / "f.npy", np.asfortranarray(array).astype(">u2")),
        save(tmp_path / "a.tif", array, byteorder=">"),
        save(tmp_path / "b.tif", array, compression="lzw"),
    ):
        assert same(read_frames(path, fps=1, axes=axes)[1], stack)
        assert same(read_frames(path, fps=1, axes=axes, start="2s", end="6s")[1], stack[2:6])


def test_doubtful_axes_are_refused(path):
    for shape in (2, 30, 30, 30), (2, 2, 20, 2), (40, 56, 8), (2, 2, 2, 20, 20):
        with pytest.raises(InputError, match="such as --axes T"):
            evtools.open(save(path, noise(*shape)), fps=10)
    with pytest.raises(InputError, match=r"--fps.*--axes CYX"):
        read_frames(save(path, PLANES[0]))
    assert same(read_frames(path, axes="c,h,w")[1], STACK[:1])
    with pytest.raises(InputError, match="needs 3 letters"):
        evtools.open(path, axes="TYXC")
    with pytest.raises(SettingsError, match="Y and X once each"):
        evtools.open(path, axes="TTX")


def test_three_frames_that_tifffile_calls_colour(tmp_path):
    path = save(tmp_path / "a.tif", PLANES[0, :3], photometric="rgb", planarconfig="separate")
    assert same(read_frames(path)[1], STACK[:1, ..., :3])
    with pytest.raises(InputError, match="--axes TYX or --axes CYX"):
        evtools.open(path, fps=10)
    assert same(read_frames(path, fps=10, axes="TYX")[1], PLANES[0, :3, ..., None])


def test_tables_of_events_stay_events(tmp_path):
    table = np.array([[t, t % 7, t % 5, t % 2] for t in range(100, 140)])
    with evtools.open(save(tmp_path / "a.npy", table), fps=10, axes="YX") as recording:
        assert recording.read().t.tolist() == list(range(100, 140))
    with pytest.raises(InputError, match="holds no events"):
        evtools.open(save(tmp_path / "a.npy", table[:, :3]))


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
def test_imagej(tmp_path, options):
    names = ["blue", "green", "red", "edge", "ir"]
    facts = {"axes": "TCYX", "finterval": 12.5, "tunit": "ms", "Labels": names * 6}
    path = save(tmp_path / "a.tif", PLANES, imagej=True, metadata=facts, **options)
    times, frames = read_frames(path)
    assert times == list(range(0, 75_000, 12_500)) and same(frames, STACK)
    assert evtools.open(path).bands == tuple(Band(n, name) for n, name in enumerate(names))


def test_imagej_slices_are_frames_unless_there_is_time_too(tmp_path):
    path = save(tmp_path / "a.tif", PLANES, imagej=True, metadata={"axes": "ZCYX", "fps": 7})
    with pytest.raises(InputError, match="tells no times"):
        read_frames(path)
    assert same(read_frames(path, fps=1)[1], STACK)
    save(path, PLANES, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match="--axes TCYX"):
        evtools.open(path)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("axes", ["TCYX", "CTYX"])
def test_ome(tmp_path, axes, compression):
    facts = {
        "axes": axes,
        "TimeIncrement": 250,
        "TimeIncrementUnit": "\N{MICRO SIGN}s",
        "Channel": {"Name": list("abcde"), "EmissionWavelength": [450, 550, 650, 750, 850]},
    }
    array = PLANES if axes == "TCYX" else PLANES.swapaxes(0, 1)
    path = save(tmp_path / "a.ome.tif", array, metadata=facts, compression=compression)
    times, frames = read_frames(path)
    assert times == list(range(0, 1500, 250)) and same(frames, STACK)
    assert evtools.open(path).bands[4] == Band(4, "e", 850)


def test_ome_times_of_each_plane(tmp_path):
    seconds = [0.5, 0.6, 0.9, 1.0, 1.25, 2.0]
    facts = {"axes": "TYX", "TimeIncrement": 1, "Plane": {"DeltaT": seconds}}
    path = save(tmp_path / "a.ome.tif", STACK[..., 0], metadata=facts)
    assert read_frames(path)[0] == [round(t * 1e6) for t in seconds]


def test_ome_planes_in_another_file_are_not_fetched(tmp_path):
    other = save(tmp_path / "b.ome.tif", STACK[1, ..., 0])
    text = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        'UUID="urn:uuid:a"><Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" '
        'SizeX="56" SizeY="40" SizeC="1" SizeZ="1" SizeT="2"><Channel SamplesPerPixel="1"/>'
        '<TiffData FirstT="0" PlaneCount="1"><UUID FileName="a.tif">urn:uuid:a</UUID></TiffData>'
        f'<TiffData FirstT="1" PlaneCount="1"><UUID FileName="{other}">urn:uuid:b</UUID></TiffData>'
        "</Pixels></Image></OME>"
    )
    path = save(tmp_path / "a.tif", STACK[:2, ..., 0], description=text, metadata=None)
    with pytest.raises(InputError, match="other files"):
        read_frames(path, fps=1)


def test_pages_from_other_writers(tmp_path):
    grey = STACK[..., 0]
    first, *rest = map(Image.fromarray, grey)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    with tifffile.TiffWriter(tmp_path / "b.tif", bigtiff=True) as writer:
        for page in grey:
            writer.write(page, tile=(16, 16))
        writer.write(grey[0, ::4, ::4], subfiletype=1)
    for name in "a.tif", "b.tif":
        assert same(read_frames(tmp_path / name, fps=1)[1], grey[..., None])
    first.save(tmp_path / "a.tif", save_all=True, append_images=[rest[0].crop((0, 0, 20, 20))])
    with pytest.raises(InputError, match="pages change"):
        evtools.open(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.npy", {}),
        ("a.tif", {}),
        ("a.tif", {"compression": "lzw"}),
        ("a.tif", {"imagej": True, "metadata": {"axes": "TCYX"}}),
        ("a.tif", {"imagej": True, "metadata": {"axes": "TCYX"}, "compression": "zlib"}),
        ("a.ome.tif", {"metadata": {"axes": "TCYX"}, "compression": "zlib"}),
    ],
)
def test_a_cut_hyperstack_gives_whole_frames_or_nothing(tmp_path, name, options):
    path = save(tmp_path / name, PLANES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    if name == "a.ome.tif":
        with pytest.raises(InputError, match="cut short before the description"):
            read_frames(path, fps=1)
    else:
        with pytest.warns(Note, match="cut short after 3 of 6 frames"):
            assert same(read_frames(path, fps=1)[1], STACK[:3])


@pytest.mark.parametrize("options", [{}, {"metadata": None}])
def test_a_cut_list_of_pages(tmp_path, options):
    path = save(tmp_path / "a.tif", STACK[..., 0], compression="zlib", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.warns(Note, match="cut short"):
        assert same(read_frames(path, fps=1)[1], STACK[:3, ..., :1])


def test_a_header_that_claims_too_much(tmp_path):
    for shape, error in [((2, 10**6, 10**6), LimitError), ((10**12, 20, 20), LimitError)]:
        with (tmp_path / "a.npy").open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        with pytest.raises(error):
            evtools.open(tmp_path / "a.npy", fps=1)


def test_a_stack_is_never_loaded_whole(path):
    recording = evtools.open(save(path, np.zeros((300, 100, 200), np.uint8)), fps=1)
    tracemalloc.start()
    assert sum(1 for _ in recording.frames()) == 300
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_through_a_pipe_and_gzip(path, run):
    data = save(path, STACK).read_bytes()
    path.write_bytes(gzip.compress(data))
    run("pack", "-", "-o", "a.h5", "--fps", 10, "--axes", "TYXC", input=data)
    assert same(read_frames("a.h5")[1], STACK) and same(read_frames(path, fps=10)[1], STACK)
