"""Labelled examples, their crops, and the loss on them."""

import h5py
import numpy as np
import pytest
import torch

import evtools
from evtools import Augmentation, BoxDataset, InputError, NetworkInput, SettingsError
from evtools.learn.pictures import resized
from evtools.learn.supervised.architectures import trainable
from evtools.learn.supervised.augmenting import augmented
from evtools.learn.supervised.loss import BoxLoss
from evtools.learn.supervised.networks import blank_network
from evtools.learn.training import seeded
from evtools.learn.ultralytics import read_architecture
from evtools.ops.resampling import resampled
from tests.builders.grafting import SIZE, write_scene
from tests.builders.squares import FACE, PERIOD_US, TINY, write_squares

pytestmark = pytest.mark.filterwarnings("ignore:.*taken to share a clock")


@pytest.fixture
def rig(tmp_path):
    write_squares(tmp_path / "rig.h5", 10, shows_in=(False, True))
    return tmp_path / "rig.h5"


def test_a_binary_frame_has_the_50_ms_up_to_its_label_in_each_band(rig):
    dataset = BoxDataset(rig, bands="ir,gray")
    with h5py.File(rig) as file:
        for index in range(10):
            t_us, wanted = PERIOD_US * (index + 1), np.zeros((2, *SIZE[::-1]), np.float32)
            for plane, device in zip(wanted, (1, 0), strict=True):
                events = {key: leaf[:] for key, leaf in file[f"device{device}/events_ch0"].items()}
                is_in = abs(np.rint(events["ts"] * 1e6) - (t_us - 25_000)) <= 25_000
                plane[events["ys"][is_in], events["xs"][is_in]] = 1
            inputs, boxes = dataset[index]
            assert dataset.origin(index) == ("rig", t_us)
            np.testing.assert_array_equal(inputs, wanted)
            stored = file["device0/gt/bbox_landmarks/descriptor"][index]
            np.testing.assert_array_equal(boxes, [[0, *stored]])


@pytest.mark.parametrize(
    ("kind", "representation", "windows"),
    [
        ("voxel", evtools.VoxelGrid(standardize=True), {"count": 25_000, "anchor": "center"}),
        ("histogram", evtools.StackedHistogram(cutoff=10), {}),
    ],
)
def test_grids_are_those_of_voxelize(rig, tmp_path, kind, representation, windows):
    at_labels = evtools.Windows(at="labels", **windows)
    evtools.voxelize(rig, tmp_path / "grids.npy", representation, at_labels, bands="all")
    found = [inputs for inputs, _ in BoxDataset(rig, NetworkInput(kind), bands="all")]
    np.testing.assert_array_equal(found, np.load(tmp_path / "grids.npy"))


@pytest.mark.parametrize(
    ("bands", "devices"), [("ir,gray", [1, 0]), ("all", [0, 1]), ("1", [1]), (None, [0, 0, 0])]
)
def test_frames_stack_across_devices(rig, bands, devices):
    inputs, _ = BoxDataset(rig, NetworkInput("frames"), bands=bands)[3]
    with h5py.File(rig) as file:
        wanted = [file[f"device{device}/images/frames"][3, ..., 0] for device in devices]
    np.testing.assert_array_equal(inputs, wanted)


def test_grey_is_made_of_colour_and_ten_bands_stack(tmp_path):
    write_squares(path := tmp_path / "a.h5", 10)
    for depth, bands in (3, "blue,gray"), (10, "all"):
        frames = np.random.default_rng(0).integers(0, 256, (10, *SIZE[::-1], depth), np.uint8)
        with h5py.File(path, "a") as file:
            del file["device0/images/frames"]
            file["device0/images/frames"] = frames
            file["device0/events_ch0"].attrs.pop("name", None)
        inputs, _ = BoxDataset(path, NetworkInput("frames"), bands=bands)[0]
        wanted = [frames[0, ..., 2], frames[0].mean(axis=2)] if depth == 3 else frames[0].T.mT
        np.testing.assert_allclose(inputs, wanted, atol=0.5)
    with pytest.raises(InputError, match="must name each band once"):
        BoxDataset(path, NetworkInput("frames"), bands="ir")


def test_no_other_band_passes_for_grey_or_infrared(rig):
    with pytest.raises(InputError, match="must name each band once"):
        BoxDataset(rig, NetworkInput("frames"), bands="gray", device=1)
    write_squares(rig, 10)
    with h5py.File(rig, "a") as file:
        del file["device0/events_ch0"].attrs["name"]
    assert BoxDataset(rig, NetworkInput("frames"), bands="gray")[0][0].shape == (1, 64, 80)
    with pytest.raises(InputError, match="with no bands"):
        BoxDataset(rig, NetworkInput("frames"), bands="ir")


def test_a_box_with_too_few_events_is_ignored(rig):
    def classes(**options):
        return [int(boxes[0, 0]) for _, boxes in BoxDataset(rig, **options)]

    counts = [
        int(
            inputs[
                0, int(boxes[0, 2]) : int(boxes[0, 4]), int(boxes[0, 1]) : int(boxes[0, 3])
            ].sum()
        )
        for inputs, boxes in BoxDataset(rig)
    ]
    least = sorted(counts)[5]
    assert classes(min_events=least) == [0 if count >= least else -1 for count in counts]
    assert classes(min_events=100) == [-1] * 10
    assert classes(min_events=100, bands="ir") == classes(min_events=0) == [0] * 10


def test_what_cannot_be_trained_on_is_named(tmp_path, rig):
    bare = write_scene(tmp_path / "bare.h5", 4)
    with pytest.raises(InputError, match=r"bare\.h5: no labels to train on.*pseudolabel"):
        BoxDataset(bare)
    with pytest.warns(evtools.Note, match=r"left out .*bare\.h5"):
        assert len(BoxDataset([bare, rig])) == 10
    write_squares(tmp_path / "gaps.h5", 10, silent=[4, 5])
    with pytest.warns(evtools.Note, match="2 of 10 labelled times have no events"):
        assert len(BoxDataset(tmp_path / "gaps.h5")) == 8
    for options in {"bins": 5}, {"context_us": 90_000}:
        with pytest.raises(SettingsError, match="goes with --input voxel"):
            NetworkInput("binary", **options)


@pytest.mark.parametrize("degrees", [0, 40])
@pytest.mark.parametrize("seed", range(12))
def test_boxes_and_landmarks_move_with_the_picture(seed, degrees):
    """An ellipse fills the box, and each landmark is a spot in a channel of its own."""
    corner, sides = np.array([41, 33]), np.array([30, 22])
    points = np.rint(corner + sides * FACE)
    y, x = np.indices((90, 110))
    ellipse = np.hypot((x + 0.5 - 56) / 15, (y + 0.5 - 44) / 11) <= 1
    spots = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 8) for a, b in points]
    rows = np.array([[2, *corner, *(corner + sides), *points.ravel()]], np.float32)
    how = Augmentation(degrees=degrees, focus=1)
    [crop], [row] = augmented([np.float32([ellipse, *spots])], rows, 0.9, (200, 180), how, seed)
    ys, xs = np.nonzero(crop[0] > 0.5)
    assert row[0] == 2
    np.testing.assert_allclose(
        row[1:5], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=1.5 if degrees else 1
    )
    y, x = np.indices(crop.shape[1:])
    found = np.array([[(x * s).sum() / s.sum(), (y * s).sum() / s.sum()] for s in crop[1:]])
    is_mirrored = found[0, 0] > found[1, 0]
    wanted = found[[1, 0, 2, 4, 3]] if is_mirrored else found
    # Turned events go to the nearest pixel.
    np.testing.assert_allclose(row[5:].reshape(5, 2), wanted, atol=0.45 if degrees else 0.1)


@pytest.mark.parametrize("degrees", [0, 20])
def test_events_are_padded_with_zeros_and_frames_with_grey(rig, degrees):
    how = Augmentation((160, 160), zoom=0, degrees=degrees)
    events, frames = (BoxDataset(rig, NetworkInput(kind), how) for kind in ("binary", "frames"))
    for seed in range(4):
        with seeded(seed):
            grid = events[seed][0]
            assert set(grid.unique().tolist()) == {0, 1} and grid.mean() < 0.01
            assert frames[seed][0].flatten().mode()[0] == 114


@pytest.mark.parametrize("seed", range(8))
def test_crops_are_resized_as_a_detector_resizes_its_input(seed):
    random = np.random.default_rng(seed)
    old, new = random.integers(1, 90, 2), tuple(random.integers(20, 90, 2).tolist())
    grid = random.normal(size=(2, *old)).astype(np.float32)
    grid = grid > 1 if seed % 2 else grid
    wanted = resized(torch.from_numpy(grid).float()[None], new)[0]
    np.testing.assert_allclose(resampled(grid, new), wanted, atol=1e-4)


def test_a_whole_crop_is_the_example(rig):
    whole = Augmentation(SIZE, flip=False, zoom=0)
    cropped, plain = (BoxDataset(rig, augmentation=how, bands="all") for how in (whole, None))
    torch.testing.assert_close(list(cropped), list(plain), equal_nan=True)


def test_a_box_that_is_mostly_cut_off_is_ignored():
    rows = np.array([[0, 0, 0, 100, 64, *[np.nan] * 10]], np.float32)
    how, seen = Augmentation(flip=False, zoom=0, focus=0), set()
    for seed in range(60):
        _, moved = augmented([np.ones((1, 64, 200), np.float32)], rows, 1, (64, 64), how, seed)
        assert all((row[0] == -1) == (row[3] < 30) for row in moved)
        seen.add(moved[0, 0] if len(moved) else None)
    assert seen == {0, -1, None}


def test_the_loss_is_that_of_ultralytics_but_for_cells_under_an_ignored_box():
    with seeded(0):
        network = blank_network(trainable(read_architecture(TINY), ""), 1, ["a", "b"], False)
        inputs = torch.rand(2, 1, 64, 96)
    loss, boxes = BoxLoss(network.train()), torch.full((2, 2, 15), torch.nan)
    boxes[1, 0, :5] = torch.tensor([1, 8, 16, 40, 48])
    batch = {
        "batch_idx": torch.tensor([1.0]),
        "cls": torch.tensor([1.0]),
        "bboxes": torch.tensor([[24 / 96, 0.5, 32 / 96, 0.5]]),
    }
    wanted = network.init_criterion()(network(inputs), batch)[0] / 2
    torch.testing.assert_close(torch.stack(list(loss(inputs, boxes).values())), wanted)

    boxes[0, 0, :5] = torch.tensor([-1, 48, 8, 80, 24])
    logits = []
    network.model[-1].cv3[0].register_forward_hook(lambda *hooked: logits.append(hooked[2]))
    [gradient] = torch.autograd.grad(loss(inputs, boxes)["class"], logits)
    is_ignored = torch.zeros(2, 8, 12, dtype=bool)
    is_ignored[0, 1:3, 6:10] = True
    assert torch.equal((gradient == 0).all(dim=1), is_ignored)
