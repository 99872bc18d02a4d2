"""The `Dataset` of pairs, and what is held out of it."""

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import evtools
from evtools import Crops, InputError, NetworkInput, Note, PairDataset, SettingsError
from evtools.tasks.pairing.holdout import drawn_holdout, spans_of
from evtools.tasks.pairing.reading import PairReader
from evtools.tasks.pairing.views import Shown
from tests.builders.grafting import PERIOD_US, SIZE, write_scene, write_two_cameras
from tests.builders.models import blotches, shared

SMALL = NetworkInput(bins=3, count=600)


def plain_grid(events, size, bins):
    """Equation 8, and then mean 0 and deviation 1 over the cells that are not zero."""
    grid = np.zeros((bins, *size[::-1]))
    position = (bins - 1) * (events.t - events.t[0]) / (events.t[-1] - events.t[0])
    for d in range(bins):
        np.add.at(grid[d], (events.y, events.x), events.p * np.maximum(0, 1 - abs(d - position)))
    filled = grid != 0
    grid[filled] = (grid[filled] - grid[filled].mean()) / grid[filled].std()
    return grid


def read_pairs(paths, network_input=SMALL):
    reader = PairReader(network_input, Shown(), {})
    return reader.read(reader.named(paths))


@pytest.mark.parametrize("count", [200, 600, 2_500])
def test_each_frame_gets_the_events_around_it(tmp_path, count):
    paths = [write_scene(tmp_path / f"{n}.h5", 6, n, (80 - 8 * n, 64)) for n in range(2)]
    dataset = PairDataset(tmp_path, NetworkInput(bins=3, count=count), None)
    assert len(dataset) == 12
    for index in np.random.default_rng(0).permutation(12):
        with evtools.open(paths[index // 6]) as recording:
            events, frame = recording.read(), list(recording.frames())[index % 6]
        centre = np.sum(events.t < frame.t)
        window = events[max(centre - count // 2, 0) : centre + count // 2]
        grid, pixels = dataset[index]
        np.testing.assert_allclose(grid, plain_grid(window, recording.size, 3), atol=1e-4)
        np.testing.assert_array_equal(pixels.permute(1, 2, 0), frame.pixels)
        assert dataset.origin(index) == (str(index // 6), frame.t)


@pytest.mark.parametrize("window", [{"count": 900}, {"duration_us": 7_000, "anchor": "end"}])
@pytest.mark.parametrize("bands", [None, "ir,gray", "ir"])
def test_grids_are_those_of_voxelize(tmp_path, window, bands):
    path = write_scene(tmp_path / "a.h5", 5, bands=("gray", "red", "ir"))
    windows = evtools.Windows(at="frames", **{"anchor": "center"} | window)
    grid = evtools.VoxelGrid(standardize=True)
    evtools.voxelize(path, tmp_path / "grids.npy", grid, windows, bands=bands)
    dataset = PairDataset(path, NetworkInput(**window), None, bands=bands)
    np.testing.assert_array_equal([grid for grid, _ in dataset], np.load(tmp_path / "grids.npy"))


def test_the_default_is_the_papers_on_a_real_recording(tmp_path):
    path = shared("recordings/aedat4/davis346_street.aedat4")
    windows = evtools.Windows(count=25_000, at="frames", anchor="center")
    evtools.voxelize(path, tmp_path / "grids.npy", evtools.VoxelGrid(standardize=True), windows)
    whole = PairDataset(path, crops=None)
    np.testing.assert_array_equal([grid for grid, _ in whole], np.load(tmp_path / "grids.npy"))
    assert [part.shape for part in PairDataset(path)[0]] == [(10, 224, 224), (3, 224, 224)]


@pytest.mark.parametrize("flip", [False, True])
def test_a_pair_is_cropped_alike_and_each_time_elsewhere(tmp_path, flip):
    path = write_scene(tmp_path / "a.h5", 3)
    whole, cropped = (PairDataset(path, SMALL, crops) for crops in (None, Crops(32, flip)))
    torch.manual_seed(0)
    places = set()
    for index in [0, 1, 2] * 10:
        (grid, frame), (grid_crop, frame_crop) = whole[index], cropped[index]
        patches = frame.unfold(1, 32, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4)
        [(y, x, axes)] = [
            (*place, axes)
            for axes in ([], [2])
            for place in (patches == frame_crop.flip(axes)).flatten(2).all(2).nonzero().tolist()
        ]
        assert torch.equal(grid_crop.flip(axes), grid[:, y : y + 32, x : x + 32])
        places.add((y, x, len(axes)))
    assert len(places) > 25 and {each[2] for each in places} == {0, int(flip)}


def test_a_resized_crop_stays_aligned_and_a_small_picture_is_padded(tmp_path):
    pairs = read_pairs([write_scene(tmp_path / "a.h5", 3, n_events=40_000)], NetworkInput(bins=1))
    dataset = PairDataset.of(pairs, np.arange(3), Crops(64, True, 0.3), lambda size: (120, 96))
    for index in [0, 1, 2] * 3:
        grid, frame = dataset[index]
        assert ((grid[0] > 0) == (frame.float().mean(dim=0) > 127)).float().mean() > 0.85
    grid, frame = PairDataset.of(pairs, np.arange(3), Crops(96), lambda size: size)[0]
    np.testing.assert_array_equal(frame[:, 16:80, 8:88], pairs.frame(0))
    assert not grid[:, :16].any() and (frame[:, :16] == 114).all()


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_the_same_pairs(tmp_path, context):
    dataset = PairDataset(write_scene(tmp_path / "a.h5", 4), SMALL, None)
    loader = DataLoader(dataset, 4, num_workers=1, multiprocessing_context=context)
    [(grids, frames)] = loader
    assert torch.equal(grids[3], dataset[3][0]) and torch.equal(frames[2], dataset[2][1])


@pytest.mark.filterwarnings("ignore:.*taken to share a clock")
def test_another_cameras_frames_pair_by_time(tmp_path):
    frames, other = write_two_cameras(tmp_path / "a.h5", 5, delay_us=PERIOD_US + 3_000)
    dataset = PairDataset(tmp_path / "a.h5", NetworkInput("frames"), None)
    assert len(dataset) == 4
    for index, (seen, shown) in enumerate(dataset):
        np.testing.assert_array_equal(shown.permute(1, 2, 0), frames[index + 1])
        np.testing.assert_array_equal(seen.permute(1, 2, 0), other[index].repeat(3, axis=2))
    swapped = PairDataset(tmp_path / "a.h5", NetworkInput("frames"), None, teacher_device=1)
    np.testing.assert_array_equal(swapped[0][0].permute(1, 2, 0), frames[1])


def test_pictures_pair_by_name(tmp_path):
    pictures = blotches(3, SIZE)
    for number, picture in enumerate(pictures):
        for name, pixels in (f"rgb/{number}.png", picture), (f"ir/{number}.tif", picture[..., 0]):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / name)
    arguments = tmp_path / "rgb", NetworkInput("frames"), None
    for picture, (seen, shown) in zip(
        pictures, PairDataset(*arguments, paired=tmp_path / "ir"), strict=True
    ):
        np.testing.assert_array_equal(shown.permute(1, 2, 0), picture)
        np.testing.assert_array_equal(seen[2], picture[..., 0])
    Image.new("L", (9, 9)).save(tmp_path / "ir/1.tif")
    with pytest.raises(InputError, match="differ in size"):
        PairDataset(*arguments, paired=tmp_path / "ir")
    (tmp_path / "ir/1.tif").unlink()
    with pytest.raises(InputError, match=r"1\.png: needs one file of its name"):
        PairDataset(*arguments, paired=tmp_path / "ir")


def test_namesakes_pair_within_their_own_split(tmp_path):
    for shade, folder in enumerate(["train/rgb", "train/ir", "val/rgb", "val/ir"]):
        (tmp_path / folder).mkdir(parents=True)
        for number in range(2):
            Image.new("L", SIZE, 10 * number + shade).save(tmp_path / folder / f"{number}.png")
    arguments = [tmp_path / "train/rgb", tmp_path / "val/rgb"], NetworkInput("frames"), None
    dataset = PairDataset(*arguments, paired=[tmp_path / "val/ir", tmp_path / "train/ir"])
    shades = {(int(shown.max()), int(seen.max())) for seen, shown in dataset}
    assert shades == {(0, 1), (10, 11), (2, 3), (12, 13)}
    with pytest.raises(InputError, match="would both pair with"):
        PairDataset(*arguments, paired=tmp_path / "train/ir")


def test_bands_are_matched_by_name_across_recordings(tmp_path):
    write_scene(tmp_path / "a.h5", 2, bands=("gray", "ir"))
    path = write_scene(tmp_path / "b.h5", 2, bands=("ir", "gray"))
    alone = PairDataset(path, SMALL, None, bands="gray,ir")
    assert torch.equal(PairDataset(tmp_path, SMALL, None)[2][0], alone[0][0])
    write_scene(path, 2, bands=("red", "blue"))
    with pytest.raises(InputError, match=r"has 2 bands \(red, blue\), and .*a\.h5 has"):
        PairDataset(tmp_path)


def test_frames_far_from_any_event_are_left_out(tmp_path):
    with h5py.File(write_scene(tmp_path / "a.h5", 6), "a") as file:
        file["device0/images/ts"][5] = 30
    with pytest.warns(Note, match="left out 1 of 6 frames"):
        assert len(PairDataset(tmp_path, SMALL)) == 5
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["device0/images/ts"][:] = np.arange(6) + 50
    with pytest.raises(InputError, match="miss its events"):
        PairDataset(tmp_path, SMALL)


def test_a_recording_needs_both_sides(tmp_path, raw):
    with pytest.raises(InputError, match="holds no frames for the teacher"):
        PairDataset(raw)
    with pytest.raises(InputError, match="has frames of one camera"):
        PairDataset(write_scene(tmp_path / "a.h5", 2), NetworkInput("frames"))
    write_two_cameras(tmp_path / "two.h5")
    with pytest.raises(InputError, match="give --input frames"):
        PairDataset(tmp_path / "two.h5")
    with pytest.raises(SettingsError, match="go with events"):
        NetworkInput("frames", count=5)


@pytest.mark.parametrize("count", [300, 1_500, 4_000])
def test_a_held_out_block_shares_no_event_with_training(tmp_path, count):
    pairs = read_pairs([write_scene(tmp_path / "a.h5", 40)], NetworkInput(count=count))
    train, held, _ = drawn_holdout(pairs, 0.2)
    assert held.tolist() == list(range(held[0], held[0] + 8))
    # Each frame has 600 events, and a neighbour is never used.
    assert abs(train[:, None] - held).min() >= max(count / 600, 2)
    assert len(train) >= 32 - 2 * (count // 600 + 2)


def test_whole_recordings_are_held_out_where_there_are_several(tmp_path):
    pairs = read_pairs([write_scene(tmp_path / f"{n}.h5", 3, n) for n in range(10)])
    holdout = drawn_holdout(pairs, 0.2)
    assert not {*holdout.train // 3} & {*holdout.held_out // 3}
    assert (len(holdout.train), holdout.how) == (24, "2 of the 10 recordings")
    assert list(spans_of(pairs, holdout.held_out).values()) == [[PERIOD_US, 3 * PERIOD_US]] * 2


@pytest.mark.parametrize("n_frames", [1, 3, 10])
def test_too_few_pairs_are_refused(tmp_path, n_frames):
    pairs = read_pairs([write_scene(tmp_path / "a.h5", n_frames)])
    with pytest.raises(InputError, match=f"too few pairs to train on. There are {n_frames}"):
        drawn_holdout(pairs, 0.2)


@pytest.mark.parametrize(("n_events", "context_ms"), [(2_000, 0), (5_000, 500), (12_000, 250)])
def test_a_busy_recording_gets_context(tmp_path, n_events, context_ms):
    """Up to half a second, which must hold from 100,000 events up to 2.5 for each pixel."""
    path = write_scene(tmp_path / "a.h5", 30, size=(300, 200), n_events=n_events)
    seen = PairReader(NetworkInput(), Shown(), {}).with_context([path]).input
    assert (seen.count, seen.channels(1)) == (25_000, 10)
    assert seen.context_us == pytest.approx(1_000 * context_ms, rel=0.01)


@pytest.mark.parametrize("anchor", ["center", "end", "start"])
def test_context_follows_the_first_grid(tmp_path, anchor):
    path, parts = write_scene(tmp_path / "a.h5", 6, bands=("gray", "ir")), []
    for bins, scaling, length in (
        (3, "events", {"count": 501}),
        (7, "window", {"duration_us": 70_000}),
    ):
        windows = evtools.Windows(**length, at="frames", anchor=anchor)
        grid = evtools.VoxelGrid(bins, scaling, standardize=True)
        evtools.voxelize(path, tmp_path / f"{bins}.npy", grid, windows)
        parts.append(np.load(tmp_path / f"{bins}.npy"))
    seen = NetworkInput(bins=3, count=501, anchor=anchor, context_us=70_000)
    grids = [grid.numpy() for grid, _ in PairDataset(path, seen, None)]
    np.testing.assert_array_equal(grids, np.concatenate(parts, axis=1))
    np.testing.assert_array_equal(seen.without_context(grids[2]), parts[0][2])
