"""`detect train` and `detect compare`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file

import evtools
from evtools import DetectorRecipe, InputError, NetworkInput, OutputError
from evtools.learn.supervised.guide import Guide
from evtools.learn.supervised.starts import start_of
from evtools.learn.training import Trainer
from tests.builders import grafting
from tests.builders.models import write_yolo
from tests.builders.squares import PERIOD_US, TINY, train, write_squares

pytestmark = pytest.mark.filterwarnings("ignore:.*taken to share a clock")
QUICK = "--steps 2 --batch-size 4 --crop 64 --image-size 80 --threads 1".split()


@pytest.fixture
def scene(tmp_path):
    write_squares(tmp_path / "scene.h5", shows_in=(True, True))
    return tmp_path / "scene.h5"


@pytest.fixture
def teacher(tmp_path):
    return grafting.write_teacher(tmp_path / "teacher.pt")


def weights(folder):
    return load_file(folder / "weights.safetensors")


def network_from(model, seen, bands, classes):
    start = start_of(model)
    return start.network_for(start.architecture_for(len(classes), False), seen, bands, classes)


@pytest.mark.filterwarnings("ignore:.*have no events near")
def test_it_learns_faces_and_its_score_and_onnx_agree_with_detect_run(tmp_path):
    write_squares(tmp_path / "train.h5", 80, faces=True)
    rows = write_squares(val := tmp_path / "val.h5", 12, seed=1, faces=True, silent=[5])
    folder = tmp_path / "run"
    report = train(tmp_path / "train.h5", folder, val=val, steps=150, image_size=96)
    score = report["scores"]["detector"]
    # The silent frame's box cannot be found.
    assert 0.85 < score["ap50"] < 0.92

    [found] = evtools.detect(folder, val, tmp_path / "found.json", accelerator="cpu")
    again = evtools.evaluate(tmp_path / "found.json", val)
    assert (again["ap50"], again["map"]) == pytest.approx((score["ap50"], score["map"]))
    best = np.array([found.at(PERIOD_US * n).descriptor[0] for n in range(1, 5)])
    assert abs(best - rows[:4]).mean() < 2.5

    evtools.export_onnx(folder, tmp_path / "run.onnx", conf=0.01)
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    boxes, scores, classes, points = session.run(
        None, {"input": evtools.BoxDataset(val)[0][0][None].numpy()}
    )
    wanted = found.at(PERIOD_US)
    np.testing.assert_allclose(
        np.hstack([boxes, points.reshape(-1, 10)]), wanted.descriptor, atol=0.01
    )
    np.testing.assert_allclose(scores, wanted.score, atol=1e-4)
    assert not classes.any()


def test_only_a_model_with_the_right_band_finds_the_object(run):
    write_squares("rig.h5", 80, shows_in=(False, True))
    options = "--with gray --with gray,ir --input binary --model", TINY, *QUICK, "--steps", 70
    table = run("detect", "compare", "rig.h5", *options[0].split(), *options[1:], "-o", "out")
    grey, both = json.loads(Path("out/table.json").read_text())
    assert grey["ap50"] < 0.15 and both["ap50"] > 0.9
    assert table.stdout == Path("out/table.txt").read_text()
    assert table.stdout.splitlines()[2].split()[:4] == [
        "gray",
        "+",
        "ir",
        f"{100 * both['ap50']:.1f}",
    ]
    held = [evtools.Run(f"out/{row['run']}").history.held_out for row in (grey, both)]
    assert held[0] == held[1]
    wrong = run("detect", "compare", "rig.h5", "--with", "ir", "--with", "uv", "-o", "b", status=1)
    assert "uv" in wrong.stderr and not Path("b").exists()


def test_the_ms_evs_recipes_are_section_3_2():
    scratch, tuning = map(DetectorRecipe.named, ["ms-evs", "ms-evs-finetune"])
    assert (scratch.augmentation.crop, tuning.augmentation.crop) == ((346, 346), (393, 256))
    for recipe, rate in (scratch, 0.01), (tuning, 0.001):
        schedule = recipe.schedule
        assert schedule.n_steps(123) == 300 * 63
        optimizer = torch.optim.SGD([torch.zeros(1)], rate)
        reference = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 11, 2)
        for epoch in range(300):
            rates = [schedule.rate_at(63 * epoch + step, 300 * 63) for step in (0, 62)]
            assert rates == pytest.approx(reference.get_last_lr() * 2)
            assert (rates[0] == rate) == (epoch in (0, 11, 33, 77, 165))
            optimizer.step()
            reference.step()


def test_an_ms_evs_epoch_is_2000_samples_of_sgd_with_momentum():
    layer, sizes = torch.nn.Linear(1, 1, bias=False), []
    torch.nn.init.zeros_(layer.weight)

    def loss(batch):
        sizes.append(len(batch))
        return {"loss": layer.weight.sum()}

    schedule = DetectorRecipe.named("ms-evs").schedule.with_length(1, None)
    dataset = torch.utils.data.TensorDataset(torch.zeros(70))
    list(Trainer(layer, loss, dataset, schedule, 0).steps(1))
    assert sizes == [32] * 62 + [16]
    wanted = -0.01 * sum((1 - 0.9**step) / 0.1 for step in range(1, 64))
    assert layer.weight.item() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("recipe", ["default", "ms-evs"])
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, scene, teacher, recipe):
    def interrupt(status):
        if status.stage == "Training" and status.fraction > 0.5:
            raise KeyboardInterrupt

    def trained(name, **options):
        return train(scene, tmp_path / name, teacher, None, recipe, steps=6, threads=2, **options)

    with pytest.raises(KeyboardInterrupt):
        trained("stopped", watch=interrupt)
    with pytest.raises(OutputError, match="min_events was 1"):
        trained("stopped", resume=True, min_events=2)
    assert trained("stopped", resume=True)["is_guided"] == (recipe == "default")
    trained("whole")
    torch.testing.assert_close(
        *map(weights, [tmp_path / "stopped", tmp_path / "whole"]), rtol=0, atol=0
    )


@pytest.mark.parametrize("name", ["yolo11n", "yolo26n", "yolov10n", "yolov8n-seg"])
def test_a_checkpoint_starts_as_it_was_on_grey_with_its_classes_by_name(tmp_path, name):
    path = write_yolo(tmp_path / "model.pt", f"{name}.yaml", 64)
    new = network_from(path, NetworkInput("binary"), [None], ["Kind_2", "new", "kind 0"])
    grey, old = torch.rand(1, 1, 64, 64), start_of(path).network
    old.end2end = False
    wanted = old(grey.expand(1, 3, -1, -1))[0]
    wanted = wanted if isinstance(wanted, torch.Tensor) else wanted[0]
    found = new(grey)[0].detach()
    torch.testing.assert_close(
        found[:, [0, 1, 2, 3, 4, 6]], wanted[:, [0, 1, 2, 3, 6, 4]], atol=0.02, rtol=0
    )


def test_a_checkpoint_that_was_fine_tuned_keeps_its_wider_class_branch(tmp_path):
    def narrow(model):
        for branch in model.model[-1].cv3:
            branch[-1] = torch.nn.Conv2d(80, 2, 1)
        model.model[-1].nc = model.yaml["nc"] = 2
        model.names = {0: "a", 1: "b"}

    path = write_yolo(tmp_path / "model.pt", TINY, 64, nc=80, edit=narrow)
    new, pixels = (
        network_from(path, NetworkInput("frames"), [], ["a", "b"]),
        torch.rand(1, 3, 64, 64),
    )
    torch.testing.assert_close(new(pixels)[0], start_of(path).network(pixels)[0])


@pytest.mark.parametrize(
    "seen", [NetworkInput("binary"), NetworkInput(bins=2, context_us=90_000, context_bins=3)]
)
def test_a_grey_run_starts_as_it_was_on_more_bands(tmp_path, scene, seen):
    train(scene, tmp_path / "grey", TINY, seen)
    grey = evtools.Run(tmp_path / "grey")
    wider = network_from(grey, seen, ["ir", "gray"], ["0"])
    inputs = torch.rand(1, grey.channels, 64, 64)
    own = 2 if seen.context_us else 1
    doubled = torch.cat([inputs[:, :own]] * 2 + [inputs[:, own:]] * 2, dim=1)
    torch.testing.assert_close(wider(doubled)[0], grey.network(inputs)[0], atol=1e-3, rtol=0)


def test_bands_keep_their_weights_by_name(tmp_path, scene):
    train(scene, tmp_path / "both", TINY, "frames", bands="gray,ir")
    both = evtools.Run(tmp_path / "both")
    swapped = network_from(both, both.input, ["ir", "gray"], ["0"])
    assert torch.equal(swapped.model[0].conv.weight.flip(1), both.network.model[0].conv.weight)
    found = [evtools.detect(both, scene, conf=0, bands=bands)[0] for bands in (None, "ir,gray")]
    np.testing.assert_array_equal(*(each.boxes.score for each in found))
    with pytest.raises(InputError, match="has 1 band"):
        evtools.detect(both, scene, bands="ir")


def test_fine_tuning_a_graft_keeps_its_input_and_what_it_held_out(tmp_path, scene):
    def with_a_large_kernel(text):
        return text.replace("[8, 3, 2]", "[8, 6, 2, 2]")

    (architecture := tmp_path / "large.yaml").write_text(with_a_large_kernel(TINY.read_text()))
    teacher = write_yolo(tmp_path / "large.pt", architecture, 96)
    seen, options = NetworkInput(bins=8, count=300), {"val_share": 0.4, "ignore_own_labels": True}
    grafted = grafting.train(scene, tmp_path / "graft", teacher, 2, seen, **options)
    graft = evtools.Run(tmp_path / "graft")
    inputs, start = (
        torch.rand(1, 8, 64, 64),
        network_from(graft, seen, ["gray"], graft.description.classes),
    )
    torch.testing.assert_close(start(inputs)[0], graft.network(inputs)[0])
    report = train(scene, tmp_path / "tuned", graft.path)
    assert report["held_out_times"] == grafted["held_out_times"]
    assert report["n_train"] <= grafted["n_train"] and report["is_guided"]
    tuned = evtools.Run(tmp_path / "tuned")
    assert tuned.description.training["schedule"]["learning_rate"] == 0.001
    assert tuned.input == seen and tuned.network.model[0].conv.kernel_size == (4, 4)


def test_what_an_earlier_run_trained_on_is_not_held_out(run):
    for number in range(4):
        write_squares(f"{number}.h5", 10, number)
    old = ["0.h5", "1.h5", "2.h5"]
    train(old, "first", val_share=0)
    with pytest.warns(evtools.Note, match="nothing is held out"):
        assert train("0.h5", "second", "first")["scores"] == {}
    assert list(train([*old, "3.h5"], "third", "second")["held_out_times"]) == ["3"]
    told = run("detect", "train", "0.h5", "--val", "1.h5", "--model", "second", *QUICK, "-o", "b")
    assert "second had trained on 10 of the held-out" in told.stderr


def test_an_earlier_runs_camera_and_grid_hold_as_far_as_no_option_changes_them(run, scene, teacher):
    def tuned(model, *options):
        run("detect", "train", scene, "--model", model, *options, *QUICK, "-o", "tuned", "-f")
        return evtools.Run("tuned").description

    seen = NetworkInput(bins=2, count=300, context_us=40_000)
    train(scene, "ir", TINY, seen, bands="ir")
    assert tuned("ir", "--input", "frames").band_names == ["ir"]
    assert tuned("ir", "--duration", "9ms").input == replace(seen, count=None, duration_us=9_000)
    for device in 0, 1:
        evtools.pack(scene, f"{device}.h5", device=device)
    options = {"paired": "1.h5", "ignore_own_labels": True}
    grafting.train("0.h5", "thermal", teacher, 1, NetworkInput("frames"), **options)
    assert tuned("thermal").device == 1
    [found] = evtools.detect("ir", scene, image_size=72, at=[60_000], conf=0)
    assert len(found.boxes)


def test_the_guide_is_the_scaled_error_of_the_features(teacher):
    start = start_of(teacher)
    network = network_from(teacher, NetworkInput("binary"), [None], ["a"])
    guide, inputs = Guide(start.teacher, network), torch.rand(2, 1, 64, 64)
    frames = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8)
    with guide.watching() as features:
        network(inputs)
    pairs = [(network.model[:n](inputs), start.network.model[:n](frames / 255)) for n in (3, 4)]
    wanted = sum(((ours - theirs)[1] ** 2).mean() / theirs.var() for ours, theirs in pairs) / 2
    found = guide.loss(features, frames, torch.tensor([False, True]))
    assert found.item() == pytest.approx(wanted.item(), rel=1e-4)


def test_ms_evs_trains_a_resnet_with_no_download(run, scene, monkeypatch):
    monkeypatch.setattr("torchvision.models.WeightsEnum.get_state_dict", None)
    told = run("detect", "train", scene, "--recipe", "ms-evs", *QUICK, "--steps", 1, "-o", "run")
    assert "from scratch, as resnet18, for binary frames of 0.05s in gray" in told.stderr
    assert weights(Path("run"))["model.0.m.7.1.conv2.weight"].shape == (512, 512, 3, 3)
    described = Path("run/run.json")
    described.write_text(
        described.read_text().replace('"resnet18",\n          null', '"resnet18", "DEFAULT"')
    )
    assert "DEFAULT" in described.read_text()
    assert evtools.Run("run").network.stride.tolist() == [8, 16, 32]


def test_a_detector_of_frames_becomes_a_checkpoint(run, scene):
    train(scene, "run", TINY, "frames", image_size=96)
    run("detect", "export", "run", "-o", "model.pt")
    frame = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    [ours], [theirs] = (
        evtools.as_detector(name).detect([frame], 0) for name in ("run", "model.pt")
    )
    np.testing.assert_allclose(ours.corners, theirs.corners, atol=1e-3)
    train(scene, "events")
    assert "Name a .onnx" in run("detect", "export", "events", "-o", "b.pt", status=1).stderr
    assert "no graft" in run("graft", "decode", "events", scene, "-o", "a.png", status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--model nothing.pt", 1, "is no model to train"),
        ("--model nothing.yaml", 1, "is no file"),
        ("--model data.yaml", 1, "is no architecture"),
        ("--model broken.yaml", 1, "cannot build"),
        ("--model rtdetr-l.yaml", 1, "ends in RTDETRDecoder"),
        ("--recipe ms-evs-finetune", 2, "Name an earlier run"),
        ("--momentum 0", 2, "goes with the ms-evs"),
        ("--crop 32", 2, "64 or more"),
        ("--min-events -1", 2, "--min-events"),
        ("--classes cat", 1, "no class cat"),
        ("--every 6", 1, "too few pairs"),
    ],
)
def test_a_wrong_setting_is_refused_and_leaves_nothing(run, scene, options, status, message):
    Path("data.yaml").write_text("names: [a]\n")
    Path("broken.yaml").write_text(TINY.read_text().replace("Concat", "Nothing"))
    result = run("detect", "train", scene, *QUICK, *options.split(), "-o", "run", status=status)
    assert message in result.stderr and not Path("run").exists()


def test_a_run_of_version_2_gives_its_boxes(tmp_path):
    data = Path(__file__).parent / "data"
    write_squares(tmp_path / "a.h5", 4, faces=True)
    [found] = evtools.detect(data / "run_v2", tmp_path / "a.h5", conf=0.3, accelerator="cpu")
    stored = np.load(data / "run_v2_boxes.npz")
    np.testing.assert_allclose(found.boxes.descriptor, stored["rows"], atol=0.05)
    np.testing.assert_allclose(found.boxes.score, stored["scores"], atol=1e-3)


def test_a_graft_of_version_1_is_still_told_from_its_settings(tmp_path):
    """It lacks the settings that came later, which is no difference."""
    from evtools.learn.runs.description import read_description
    from evtools.learn.runs.folder import RunFolder

    folder = shutil.copytree(Path(__file__).parent / "data/run_v1", tmp_path / "run")
    described = read_description(folder)
    described.training["schedule"]["momentum"] = 0.9
    RunFolder(folder, force=False, resume=True).begin(described)
    described.training["seed"] = 5
    with pytest.raises(OutputError, match="seed was 0"):
        RunFolder(folder, force=False, resume=True).begin(described)
