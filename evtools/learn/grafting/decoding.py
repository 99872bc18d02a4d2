"""Equation 9: the picture for which the teacher's front gives a graft's features."""

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from evtools.core.columns import Array
from evtools.core.parallel import core_count
from evtools.core.progress import Progress
from evtools.learn.accelerator import torch_device, torch_threads, within_gpu_memory
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.grafting.tracing import tapped
from evtools.learn.pictures import padded, resized
from evtools.learn.runs.run import Run

_LEARNING_RATE = 1e-2


def total_variation(picture: Tensor) -> Tensor:
    """The mean squared step between neighbours, across plus down. The paper gives no formula."""
    return picture.diff(dim=-1).square().mean() + picture.diff(dim=-2).square().mean()


def decoded(
    run: Run,
    inputs: Array,
    steps: int,
    smoothing: float,
    seed: int,
    settings: Settings,
    progress: Progress,
) -> Array:
    """(H, W, 3) uint8, from one (C, H, W) input."""
    device = torch_device(settings.accelerator)
    graft = deepcopy(run.graft).to(device, memory_format=torch.channels_last)
    with torch_threads(settings.threads or core_count()), within_gpu_memory(), torch.enable_grad():
        tensor = torch.tensor(inputs, device=device)
        return _optimised(run.teacher, graft, tensor, steps, smoothing, seed, progress)


def _optimised(
    teacher: Teacher,
    graft: Graft,
    inputs: Tensor,
    steps: int,
    smoothing: float,
    seed: int,
    progress: Progress,
) -> Array:
    size, front = (inputs.shape[2], inputs.shape[1]), graft.ends[0]
    layout = teacher.layout(size)
    with torch.no_grad():
        [wanted] = tapped(graft.network, teacher.prepared(inputs[None]), front)
    start = torch.rand(1, 3, *layout.size[::-1], generator=torch.Generator().manual_seed(seed))
    picture = start.to(inputs.device, memory_format=torch.channels_last).requires_grad_()
    optimizer = torch.optim.Adam([picture], _LEARNING_RATE)
    for step in range(1, steps + 1):
        pixels = teacher.normalised(padded(255 * picture, layout.padding, is_frame=True))
        [features] = tapped(graft.teacher, pixels, front)
        optimizer.zero_grad()
        (mse_loss(features, wanted) + smoothing * total_variation(picture)).backward()
        optimizer.step()
        picture.data.clamp_(0, 1)
        progress(step / steps, step)
    return (255 * resized(picture.detach(), size))[0].round().byte().permute(1, 2, 0).cpu().numpy()
