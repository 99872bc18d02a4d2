"""Grafting's idea beside the labels: from events, give a teacher's features for the frame."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from evtools.learn.grafting.teachers import Teacher


def read_layers(network: Any) -> list[int]:
    """The backbone's layers that the neck reads, and the neck's that the head reads."""
    last = len(network.yaml["backbone"]) - 1
    return sorted({*(n for n in network.save if n < last), last, *network.model[-1].f})


class Guide:
    """`network` has the teacher's layers, and is on its device already."""

    def __init__(self, teacher: Teacher, network: Any) -> None:
        self._normalised, self._network = teacher.normalised, network
        self._teacher: Any = deepcopy(teacher.network)
        self._layers = read_layers(self._teacher)
        # Its boxes are not wanted.
        self._teacher.model[-1].forward = nn.Identity()
        self._teacher.to(next(network.parameters()).device, memory_format=torch.channels_last)

    def watching(self) -> Any:
        """Gives the list that the network's features go into."""
        return _outputs(self._network, self._layers)

    def loss(self, features: list[Tensor], frames: Tensor, has_frame: Tensor) -> Tensor:
        """Each level's mean squared error, over the variance of the teacher's features there."""
        pixels = self._normalised(frames.float()).contiguous(memory_format=torch.channels_last)
        with torch.no_grad(), _outputs(self._teacher, self._layers) as wanted:
            self._teacher(pixels)
        errors = [
            (ours.float() - theirs).square().mean(dim=(1, 2, 3)) / theirs.var().clamp(min=1e-6)
            for ours, theirs in zip(features, (each.float() for each in wanted), strict=True)
        ]
        return (torch.stack(errors) * has_frame).sum() / len(frames)


@contextmanager
def _outputs(network: Any, layers: list[int]) -> Iterator[list[Tensor]]:
    found: list[Tensor] = []
    with ExitStack() as hooks:
        for number in layers:
            keep = network.model[number].register_forward_hook(lambda _, __, out: found.append(out))
            hooks.enter_context(keep)
        yield found
