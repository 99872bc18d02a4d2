"""Table 3 of the grafting paper: LeNet on MNIST, grafted onto N-MNIST, beside supervised training.

table3.py NMNIST DIGITS

NMNIST holds the recordings and `mnist_images.npz`, which has `path`, `image` and `label` for each.
DIGITS is a CSV file of further MNIST digits for the teacher: 784 pixels, then the label.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

import evtools

SIDE, BINS, BATCH = 34, 3, 32


def lenet(channels):
    """Up to `pool2` it has about 5,000 of its parameters."""
    layers = nn.Sequential()
    for n, (before, after) in enumerate([(channels, 10), (10, 16)], 1):
        layers.add_module(f"conv{n}", nn.Conv2d(before, after, 5))
        layers.add_module(f"relu{n}", nn.ReLU())
        layers.add_module(f"pool{n}", nn.MaxPool2d(2))
    layers.add_module("flatten", nn.Flatten())
    for n, (before, after) in enumerate([(400, 120), (120, 84)], 3):
        layers.add_module(f"linear{n}", nn.Linear(before, after))
        layers.add_module(f"relu{n}", nn.ReLU())
    layers.add_module("scores", nn.Linear(84, 10))
    return layers


def as_frames(images):
    """On the sensor's 34 by 34 pixels."""
    return functional.pad(torch.tensor(images.reshape(-1, 1, 28, 28) / 255).float(), [3] * 4)


def as_grid(path):
    with evtools.open(path, size=(SIDE, SIDE)) as recording:
        grid = evtools.voxel_grid(recording.read(), (SIDE, SIDE), BINS, standardize=True)
    return torch.from_numpy(grid)


def jittered(pictures):
    """Each turned, scaled and moved a little. Channels that are stacked move together."""
    angle, scale, x, y = (2 * torch.rand(4, len(pictures)) - 1) * torch.tensor(
        [[0.2], [0.1], [0.12], [0.12]]
    )
    cos, sin = angle.cos() * scale.exp(), angle.sin() * scale.exp()
    moves = torch.stack([cos, -sin, x, sin, cos, y], dim=1).view(-1, 2, 3)
    places = functional.affine_grid(moves, pictures.shape, align_corners=False)
    return functional.grid_sample(pictures, places, align_corners=False)


class JitteredPairs(TensorDataset):
    def __getitem__(self, index):
        return jittered(torch.cat(super().__getitem__(index))[None])[0].split([BINS, 1])


def supervised(inputs, labels, steps):
    network = lenet(inputs.shape[1])
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (BATCH,))
        optimizer.zero_grad()
        functional.cross_entropy(network(jittered(inputs[batch])), labels[batch]).backward()
        optimizer.step()
        decay.step()
    return network


def grafted(teacher, grids, frames, steps, seed):
    graft = evtools.Graft(teacher, "pool2", "relu4", frames[:1], channels=BINS)
    schedule = evtools.Schedule(10_000, BATCH, 5e-3, "muon", cosine=True, max_steps=steps)
    pairs, losses = JitteredPairs(grids, frames), evtools.Losses.named("recon,eval")
    evtools.fit_graft(graft, pairs, schedule, losses, seed=seed, accelerator="cpu")
    return graft


@torch.no_grad()
def n_wrong(network, inputs, labels):
    return int((network(inputs).argmax(dim=1) != labels).sum())


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("nmnist", type=Path)
    parser.add_argument("digits", type=Path)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1_000, help="of each network on events")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    steps, seed = arguments.steps, arguments.seed
    torch.manual_seed(seed)

    known = np.load(arguments.nmnist / "mnist_images.npz")
    grids = torch.stack([as_grid(arguments.nmnist / path) for path in known["path"]])
    frames, labels = as_frames(known["image"]), torch.tensor(known["label"]).long()
    digits = np.loadtxt(arguments.digits, np.uint8, delimiter=",")
    recorded = {image.tobytes() for image in known["image"]}
    others = digits[[row[:-1].tobytes() not in recorded for row in digits]]
    teacher = supervised(as_frames(others[:, :-1]), torch.tensor(others[:, -1]).long(), 4 * steps)

    errors = {"Teacher, on the MNIST digits": n_wrong(teacher, frames, labels)}
    folds = torch.randperm(len(labels)) % arguments.folds
    for fold in range(arguments.folds):
        train, test = folds != fold, folds == fold
        shuffled = frames[train][torch.randperm(int(train.sum()))]
        networks = {
            "Graft, with no labels": grafted(teacher, grids[train], frames[train], steps, seed),
            "Supervised, on the same events": supervised(grids[train], labels[train], steps),
            "Graft on shuffled pairs": grafted(teacher, grids[train], shuffled, steps // 10, seed),
        }
        for name, network in networks.items():
            errors[name] = errors.get(name, 0) + n_wrong(network, grids[test], labels[test])

    front, whole = (
        sum(p.numel() for p in part.parameters()) for part in (network.front, network.network)
    )
    print(f"{len(labels)} recordings in {arguments.folds} folds; {len(others):,} other digits")
    print(f"The front has {front:,} of {whole:,} parameters")
    for name, count in errors.items():
        print(f"{name:<32}{count / len(labels):7.2%} wrong")


if __name__ == "__main__":
    main()
