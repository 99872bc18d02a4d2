"""`PairDataset` in random order on one core, and the cost of a grafted network.

As a script, this reads every pair of a file once: pairs.py FILE
"""

import sys
import time
from copy import deepcopy
from functools import partial

import h5py
import numpy as np
import torch

import evtools

COUNT, SIDE = 25_000, 224


def packed(data, n_frames):
    """The robot arm's events repeated, with its frames in turn after every 25,000 of them."""
    path, stream = data.work / f"pairs-{n_frames}.h5", data.davis
    if not path.exists():
        with evtools.open(stream.source) as recording:
            frames = [frame.pixels for frame in recording.frames()]
        events = stream.events(0, n_frames * COUNT)
        with h5py.File(plain := data.work / "pairs-plain.h5", "w") as file:
            group = file.create_group("device0/events")
            group.update(xs=events["x"], ys=events["y"], ts=events["t"] / 1e6, ps=events["p"])
            group.attrs["resolution"] = stream.size[::-1]
            file["device0/images/ts"] = events["t"][COUNT // 2 :: COUNT] / 1e6
            file["device0/images/frames"] = [frames[n % len(frames)] for n in range(n_frames)]
        evtools.pack(plain, path)
        plain.unlink()
    return path


def plain_pairs(path, order, bins):
    """h5py and tonic, told beforehand where each window lies."""
    from tonic.functional import to_voxel_grid_numpy

    with h5py.File(path) as file:
        leaves, frames = dict(file["device0/events"]), file["device0/images/frames"]
        for index in order:
            events = np.empty(COUNT, [(name, int) for name in "xytp"])
            for name in "xytp":
                column = leaves[f"{name}s"][index * COUNT : (index + 1) * COUNT]
                events[name] = column * 1e6 if name == "t" else column
            grid = to_voxel_grid_numpy(events, (346, 260, 2), bins)[:, 0].astype(np.float32)
            filled = grid != 0
            grid[filled] = (grid[filled] - grid[filled].mean()) / grid[filled].std()
            grid[:, :SIDE, :SIDE].copy(), frames[index][:SIDE, :SIDE].copy()


def take(dataset, order):
    """Crops are copied out, as the peer's are."""
    for index in order:
        for part in dataset[index]:
            part.contiguous()


def pairs(data):
    from timing import Process, print_row, race

    path, order = packed(data, 2_000), np.random.default_rng(0).permutation(2_000).tolist()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for bins in 3, 10:
        seen = evtools.NetworkInput(bins=bins)
        opening = race({"": partial(evtools.PairDataset, path, seen, threads=1)}, 2)[""]
        dataset = evtools.PairDataset(path, seen, threads=1)
        peer = partial(plain_pairs, path, order[:200], bins)
        best = race({"ours": partial(take, dataset, order), "peer": peer}, 3)
        ours, theirs = len(order) / best["ours"], 200 / best["peer"]
        work = f"`PairDataset`, {bins} bins"
        cells = f"{ours:,.0f} pairs/s", f"h5py and tonic {theirs:,.0f}", f"{ours / theirs:.1f}x"
        print_row(work, *cells, "1,000", ours >= 1_000)
        first = len(order) / (opening + best["ours"])
        print_row("with the reading before its first epoch", f"{first:,.0f} pairs/s")
    torch.set_num_threads(threads)
    for workers in 0, 2:
        loader = torch.utils.data.DataLoader(
            dataset, 8, True, num_workers=workers, persistent_workers=workers > 0
        )
        seconds = race({"": lambda: sum(1 for _ in loader)}, 3)[""]  # noqa: B023
        print_row(
            f"`DataLoader`, 10 bins, {workers} workers", f"{len(order) / seconds:,.0f} pairs/s"
        )
    peaks = (Process(sys.executable, __file__, packed(data, n)).megabytes for n in (200, 2_000))
    print_row("peak memory, 200 and 2,000 pairs", " and ".join(f"{p:.0f} MB" for p in peaks))
    inference(data)


def inference(data):
    """Medians of turns, as the two differ by less than a run does from the next."""
    from timing import print_row

    from evtools.learn.detectors.pooled import Settings
    from evtools.learn.grafting.loading import graft_of, load_teacher
    from evtools.learn.ultralytics import build_network

    torch.save({"model": build_network("yolo11n.yaml")}, untrained := data.work / "yolo11n.pt")
    teachers = [
        ("yolo-test.pt", data.models / "yolo-test.pt", None, 200),
        ("untrained YOLO11n", untrained, None, 300),
        ("DETR at 384", "hf:facebook/detr-resnet-50", 384, 100),
    ]
    for name, model, image_size, rounds in teachers:
        teacher = load_teacher(model, image_size)
        graft = graft_of(teacher, teacher.ends(None, None), evtools.NetworkInput(), 10, trim=True)
        frame = torch.randint(256, (1, 3, 260, 346), dtype=torch.uint8)
        sides = (graft.network, torch.randn(1, 10, 260, 346)), (teacher.network, frame)
        calls = []
        for network, inputs in sides:
            pixels = teacher.prepared(inputs).contiguous(memory_format=torch.channels_last)
            adapter = teacher.adapter(deepcopy(network), Settings("cpu"))
            calls.append(partial(adapter.find, pixels, (260, 346), 0.9))
        with torch.inference_mode():
            ours, theirs = 1e3 * np.median([list(map(seconds_of, calls)) for _ in range(rounds)], 0)
        cells = f"{ours:.1f} ms", f"teacher {theirs:.1f} ms", f"{ours / theirs - 1:+.1%}"
        print_row(f"a graft of {name}, 10 slices", *cells, "+5%", ours <= 1.05 * theirs)


def seconds_of(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


if __name__ == "__main__":
    whole = evtools.PairDataset(sys.argv[1])
    take(whole, range(len(whole)))
