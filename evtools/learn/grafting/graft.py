"""A pretrained network, and its copy with a new front."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from evtools.core.errors import SettingsError
from evtools.learn.grafting.losses import Features, graft_losses
from evtools.learn.grafting.recipes import Losses
from evtools.learn.grafting.tracing import front_modules, tapped
from evtools.learn.stems import trim_rim, widen


class Graft(nn.Module):
    """Called with the new sensor's input, it gives what `teacher` gives for a frame.

    front, middle: the names of the modules at which those parts end.
    example: a batch of the teacher's input.
    channels: of the new input, if they differ from the example's.
    fresh: start from random weights, and not from the teacher's.
    trim: cut the rim off a large first kernel, whose cost would grow with the channels.
    new_front: a module of your own, which gives features of the teacher's shape.

    Only `self.front` trains. All else stays frozen and in evaluation mode, and the module that
    was given is not changed.
    """

    def __init__(
        self,
        teacher: nn.Module,
        front: str,
        middle: str,
        example: Tensor,
        *,
        channels: int | None = None,
        fresh: bool = False,
        trim: bool = False,
        new_front: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.ends = front, middle
        self.teacher = deepcopy(teacher).eval().requires_grad_(False)
        self.network = deepcopy(self.teacher)
        self._names = front_modules(self.teacher, example, front, middle)
        channels = channels or example.shape[1]
        if new_front is None:
            self._adapt(example.shape[1], channels, fresh, trim)
        else:
            for name in self._names:
                self.network.set_submodule(name, nn.Identity())
            self.network.set_submodule(self._names[0], new_front)
        self.front.requires_grad_(True)
        self.to(example.device).eval()
        self._check(example, channels)

    @property
    def front(self) -> nn.ModuleList:
        return nn.ModuleList(map(self.network.get_submodule, self._names))

    def forward(self, inputs: Tensor) -> Any:
        return self.network(inputs)

    def train(self, mode: bool = True) -> Graft:
        self.training = mode
        self.front.train(mode)
        return self

    def features(self, inputs: Tensor) -> Features:
        return tapped(self.network, inputs, *self.ends)

    def teacher_features(self, frames: Tensor) -> Features:
        return tapped(self.teacher, frames, *self.ends)

    def losses(
        self, inputs: Tensor, frames: Tensor, weights: Losses = Losses()
    ) -> dict[str, Tensor]:
        """The terms of equation 7, by name."""
        with torch.no_grad():
            wanted = self.teacher_features(frames)
        return graft_losses(self.features(inputs), wanted, weights)

    def front_weights(self) -> dict[str, Tensor]:
        """Under their names in `network`, whose own tensors they are."""
        starts = tuple(f"{name}." for name in self._names)
        weights = self.network.state_dict()
        return {name: tensor for name, tensor in weights.items() if name.startswith(starts)}

    def _layers(self) -> Iterator[tuple[str, Any]]:
        for name in self._names:
            yield from list(self.network.get_submodule(name).named_modules(prefix=name))

    def _adapt(self, old_channels: int, channels: int, fresh: bool, trim: bool) -> None:
        for name, layer in self._layers():
            if type(layer).__name__.endswith("FrozenBatchNorm2d"):
                thawed = nn.BatchNorm2d(len(layer.weight))
                thawed.load_state_dict(layer.state_dict(), strict=False)
                self.network.set_submodule(name, thawed)
        if channels != old_channels:
            first = next((m for _, m in self._layers() if list(m.parameters(recurse=False))), None)
            if getattr(first, "in_channels", None) != old_channels or first.groups != 1:  # type: ignore[union-attr]
                raise SettingsError(
                    f"the front does not open with a plain convolution of {old_channels} channels, "
                    f"so it cannot be made to take {channels}. From Python, give new_front"
                )
            widen(first, channels)
            if trim and channels > 2 * old_channels:
                trim_rim(first)
            for _, layer in self._layers():
                # The stems of transformers check this.
                if type(layer).__name__.endswith("Embeddings") and hasattr(layer, "num_channels"):
                    layer.num_channels = channels
        for _, layer in self._layers() if fresh else ():
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()

    def _check(self, example: Tensor, channels: int) -> None:
        if not list(self.front.parameters()):
            raise SettingsError(f"the front has no weights up to {self.ends[0]}. End it later")
        inputs = example.new_zeros((len(example), channels, *example.shape[2:]))
        with torch.no_grad():
            wanted = [each.shape for each in self.teacher_features(example)]
            try:
                found: object = [each.shape for each in self.features(inputs)]
            except (RuntimeError, ValueError) as error:
                found = error
        if found != wanted:
            raise SettingsError(
                f"the new front must turn {tuple(inputs.shape)} into the teacher's features, of "
                f"shape {tuple(wanted[0])}, and does not: {found}"
            )
