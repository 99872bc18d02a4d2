"""Splitting networks, the losses, and the loop of training."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from evtools import (
    EvtoolsError,
    Graft,
    Losses,
    NetworkInput,
    Recipe,
    Schedule,
    SettingsError,
    fit_graft,
)
from evtools.learn.detectors.loading import as_detector
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.fitting import Shuffled, graft_trainer
from evtools.learn.grafting.loading import graft_of, load_teacher
from evtools.learn.grafting.losses import graft_losses
from evtools.learn.muon import orthogonalised
from evtools.learn.runs.detector import Harnessed
from tests.builders.grafting import write_teacher
from tests.builders.models import assert_same, blotches, write_detr, write_yolo
from tests.test_detectors_yolo import KINDS


class Small(nn.Module):
    """Its modules are listed out of order, and it has steps that are no module."""

    def __init__(self, bypass=False):
        super().__init__()
        self.last, self.act, self.bypass = nn.Linear(6, 2), nn.ReLU(inplace=True), bypass
        self.middle = nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.Dropout())
        self.second = nn.Conv2d(4, 4, 3, padding=1)
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))

    def forward(self, x):
        early = functional.avg_pool2d(self.act(self.first(x)), 2)
        x = self.act(self.second(early)) + (early if self.bypass else 0)
        return self.last(self.middle(x).mean(dim=(2, 3)))


@pytest.fixture
def teacher():
    torch.manual_seed(0)
    return Small()


@pytest.fixture
def pairs():
    """The input is the frame in two other mixtures of its colours."""
    frames = torch.rand(24, 3, 12, 12, generator=torch.Generator().manual_seed(1))
    return TensorDataset(torch.cat([frames.flip(1) - 0.5, 2 * frames[:, :2]], dim=1), frames)


def small_graft(teacher, **options):
    return Graft(teacher, "second", "middle", torch.zeros(1, 3, 12, 12), **options)


def plain_gram(features):
    count, channels, height, width = features.shape
    gram = np.zeros((channels, channels))
    for one in features:
        centred = one - one.mean()
        for i, j in np.ndindex(gram.shape):
            gram[i, j] += centred[i].ravel() @ centred[j].ravel()
    return gram / (count * channels * height * width)


@pytest.mark.parametrize("seed", range(3))
def test_losses_equal_the_papers_equations(seed):
    random = np.random.default_rng(seed)
    h, true_h = random.normal(1, 2, (2, 3, 4, 5, 6))
    r, true_r = random.normal(-1, 1, (2, 3, 7, 2, 3))
    alpha, beta, gamma_h, gamma_r = random.uniform(0.5, 9, 4)
    sides = ([torch.tensor(each) for each in side] for side in [(h, r), (true_h, true_r)])
    terms = graft_losses(*sides, Losses(alpha, beta, gamma_h, gamma_r))
    wanted = {
        "recon": alpha * np.mean((true_h - h) ** 2),
        "eval": beta * np.mean((true_r - r) ** 2),
        "style": gamma_h * np.mean((plain_gram(true_h) - plain_gram(h)) ** 2)
        + gamma_r * np.mean((plain_gram(true_r) - plain_gram(r)) ** 2),
    }
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("names", ["recon", "eval,style", "Style, recon"])
def test_each_loss_can_be_switched(teacher, pairs, names):
    graft = small_graft(teacher, channels=5)
    every, some = (graft.losses(*pairs[:4], each) for each in (Losses(), Losses.named(names)))
    assert some == {name: every[name] for name in names.lower().replace(" ", "").split(",")}


def test_the_papers_recipe():
    recipe = Recipe.named("paper")
    assert recipe.schedule == Schedule(100, 8, 1e-4, "adam", cosine=False, max_steps=None)
    assert (recipe.losses, recipe.fresh, recipe.adds_context) == (
        Losses(1, 1, 1e6, 1e7),
        True,
        False,
    )
    assert (recipe.crops.side, recipe.crops.flip, recipe.crops.zoom) == (224, False, 0)
    # The paper's 5,000 pairs.
    assert recipe.schedule.n_steps(5_000) == 62_500


def test_features_are_those_of_equation_1(teacher, pairs):
    frames, teacher = pairs[:4][1], teacher.eval()
    front = teacher.second(functional.avg_pool2d(teacher.first(frames).relu(), 2))
    h, r = small_graft(teacher).teacher_features(frames)
    assert torch.equal(h, front) and torch.equal(r, teacher.middle(front.relu()))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_only_the_front_learns(teacher, pairs, optimizer):
    before = deepcopy(teacher.state_dict())
    graft = small_graft(teacher, channels=5).train()
    history = fit_graft(graft, pairs, Schedule(15, 8, 0.02, optimizer, True), accelerator="cpu")
    assert len(history) == 45 and sum(history[-1].values()) < sum(history[0].values()) / 3
    after = graft.network.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith(("first", "second"))}
    for untouched in teacher, graft.teacher:
        assert all(map(torch.equal, before.values(), untouched.state_dict().values(), strict=True))
    assert teacher.training and teacher.last.weight.requires_grad


def test_a_front_starts_as_the_teachers_unless_it_is_fresh(teacher):
    grey = torch.rand(2, 1, 12, 12)
    wanted = teacher.eval()(grey.expand(-1, 3, -1, -1))
    for channels in 1, 3, 10:
        found = small_graft(teacher, channels=channels)(grey.expand(-1, channels, -1, -1))
        torch.testing.assert_close(found, wanted)
    fresh = small_graft(teacher, fresh=True).network
    assert not torch.equal(fresh.second.weight, teacher.second.weight)
    assert torch.equal(fresh.last.weight, teacher.last.weight)


@pytest.mark.parametrize(
    ("side", "padding", "trimmed"), [(6, 2, 4), (7, 3, 5), (3, 1, 3), (5, 0, 5)]
)
def test_a_trimmed_kernel_acts_as_one_whose_rim_is_zero(side, padding, trimmed):
    teacher = nn.Sequential(nn.Conv2d(3, 4, side, 2, padding), nn.Conv2d(4, 2, 1), nn.Flatten())
    arguments = teacher, "0", "1", torch.zeros(1, 3, 16, 16)
    whole, cut = (Graft(*arguments, channels=10, trim=trim) for trim in (False, True))
    assert cut.network[0].weight.shape == (4, 10, trimmed, trimmed)
    rim = [(side - trimmed) // 2] * 4
    whole.network[0].weight.data *= functional.pad(torch.ones(trimmed, trimmed), rim)
    inputs = torch.randn(2, 10, 16, 16)
    torch.testing.assert_close(cut(inputs), whole(inputs))


def test_a_front_of_your_own():
    teacher = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 3), nn.Flatten())
    example, own = torch.zeros(1, 1, 8, 8), nn.Conv2d(5, 4, 3)
    graft = Graft(teacher, "1", "2", example, channels=5, new_front=own)
    inputs = torch.randn(2, 5, 8, 8)
    assert torch.equal(graft(inputs), teacher[2:](own(inputs)))
    with pytest.raises(SettingsError, match=r"features, of shape \(1, 4, 6, 6\)"):
        Graft(teacher, "1", "2", example, channels=5, new_front=nn.Conv2d(5, 4, 1))


@pytest.mark.parametrize(
    ("front", "middle", "bypass", "message"),
    [
        ("secnd", "middle", False, "no such module runs. Try second"),
        ("act", "middle", False, "must run once"),
        ("middle", "second", False, "must end after the front"),
        ("second", "middle", True, "also read features from before it"),
    ],
)
def test_a_wrong_split_is_refused(front, middle, bypass, message):
    with pytest.raises(SettingsError, match=message):
        Graft(Small(bypass), front, middle, torch.zeros(1, 3, 12, 12))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_training_goes_on_from_any_step_to_the_same_weights(teacher, pairs, optimizer):
    def trainer():
        graft = small_graft(teacher, channels=5).to(memory_format=torch.channels_last)
        return graft_trainer(graft, pairs, Schedule(3, 7, 0.01, optimizer, True), Losses(), 5)

    whole, states = trainer(), []
    for _ in whole.steps(1):
        states.append({key: each.contiguous().clone() for key, each in whole.state().items()})
    for state in states:
        (resumed := trainer()).restore(state)
        assert len(list(resumed.steps(1))) == 9 - state["step"]
        torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_training(teacher, pairs):
    pairs.tensors[0][3] = torch.nan
    with pytest.raises(EvtoolsError, match="not finite"):
        fit_graft(small_graft(teacher, channels=5), pairs, Schedule(1, 8, 0.01))


def test_the_rate_warms_up_and_follows_a_cosine():
    rates = [Schedule(1, 1, 0.5, cosine=True).rate_at(step, 1_000) for step in (0, 250, 500, 999)]
    assert rates == pytest.approx([0.5 / 30, 0.25 * (1 + 0.5**0.5), 0.25, 0], abs=1e-5)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muons_update_is_near_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-4
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - left @ right, 2) < 0.35


def test_no_shuffled_pair_is_a_true_one():
    shuffled = Shuffled(TensorDataset(torch.arange(9), torch.arange(9)))
    inputs, frames = torch.tensor([shuffled[index] for index in range(9)]).T
    assert (inputs != frames).all() and sorted(frames.tolist()) == inputs.tolist()


@pytest.mark.parametrize("kind", [*KINDS, "detr"])
def test_a_copied_front_fed_frames_is_the_teacher(tmp_path, kind):
    if kind == "detr":
        model = f"hf:{write_detr(tmp_path)}"
    else:
        model = write_yolo(tmp_path / "model.pt", **KINDS[kind] | {"size": 128})
    teacher, seen = load_teacher(model, None), NetworkInput("frames")
    graft = graft_of(teacher, teacher.ends(None, None), seen, 3)
    # Of a size that needs padding and no resizing, which two libraries round differently.
    frames = blotches(2, (96, 64) if kind == "detr" else (128, 128 if kind == "rtdetr" else 84))
    pixels = teacher.prepared(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2))
    # DETR's frozen BatchNorm rounds differently from torch's, which the front gets.
    bound = 1e-5 if kind == "detr" else 0
    torch.testing.assert_close(graft(pixels)[0], teacher.network(pixels)[0], rtol=0, atol=bound)
    if kind == "one channel":
        return
    with torch.inference_mode():
        found = Harnessed(teacher, graft.network, seen, 3, Settings("cpu"))(frames, 0.05)
    wanted = as_detector(model, accelerator="cpu").detect(frames, -1 if kind == "detr" else 0.05)
    for ours, theirs in zip(found, wanted, strict=True):
        assert_same(ours, *theirs)


@pytest.mark.parametrize(
    ("architecture", "ends"),
    [("yolov5n", (4, 6)), ("yolo11n", (4, 6)), ("yolov8n-p2", (2, 4)), ("yolov3-tiny", (8, 12))],
)
def test_the_front_ends_where_the_neck_first_reads(tmp_path, architecture, ends):
    teacher = load_teacher(write_yolo(tmp_path / "model.pt", f"{architecture}.yaml"), None)
    assert teacher.ends(None, None) == tuple(f"model.{layer}" for layer in ends)
    with pytest.raises(SettingsError, match="no later than the first layer that the neck reads"):
        graft_of(teacher, teacher.ends(str(ends[0] + 1), None), NetworkInput(), 10)


def test_the_stages_of_yolov3_are_the_papers(tmp_path):
    from evtools.learn.ultralytics import tasks

    narrow = tasks.yaml_model_load("yolov3.yaml") | {"width_multiple": 1 / 16}
    (tmp_path / "narrow.yaml").write_text(repr({k: v for k, v in narrow.items() if v}))
    teacher = load_teacher(write_yolo(tmp_path / "model.pt", tmp_path / "narrow.yaml"), None)
    assert teacher.ends(None, None) == ("model.6", "model.8")
    assert [teacher.ends(f"s{n}", "S5") for n in (1, 2, 3)] == [
        (f"model.{layer}", "model.10") for layer in (2, 4, 6)
    ]
    assert teacher.ends("4", "S4") == ("model.4", "model.8")
    with pytest.raises(SettingsError, match=r"one of S0 \(0\), S1 \(2\)"):
        teacher.ends("S9", None)


@pytest.mark.parametrize("kind", ["yolo", "detr"])
def test_a_detectors_frozen_part_is_bit_identical_after_training(tmp_path, kind):
    model = write_teacher(tmp_path / "a.pt") if kind == "yolo" else f"hf:{write_detr(tmp_path)}"
    teacher = load_teacher(model, None)
    graft = graft_of(teacher, teacher.ends(None, None), NetworkInput(), 10)
    started = deepcopy(graft.front_weights())
    pairs = TensorDataset(torch.randn(8, 10, 64, 64), torch.rand(8, 3, 64, 64))
    fit_graft(graft, pairs, Schedule(2, 4, 0.01), accelerator="cpu")
    original = teacher.network.state_dict()
    for name, value in graft.network.state_dict().items():
        is_front = name in started
        assert torch.equal(value, (started if is_front else original)[name]) != is_front, name
    assert 0 < len(started) < len(original) / 2
