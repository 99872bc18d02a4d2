"""From a MODEL to a teacher, and from a teacher to its graft."""

import os
from pathlib import Path

import torch

from evtools.core.errors import SettingsError
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.hub import model_folder
from evtools.learn.training import seeded
from evtools.learn.weights import checkpoint_file
from evtools.tasks.pairing.inputs import NetworkInput

# RT-DETR needs 300 cells to choose among.
_EXAMPLE_SIDE = 256


def load_teacher(model: str | os.PathLike[str], image_size: int | None) -> Teacher:
    kind, _, rest = os.fspath(model).partition(":")
    if isinstance(model, str) and kind.lower() == "hf":
        from evtools.learn.grafting.hub_teacher import HubTeacher

        return HubTeacher(rest, model_folder(rest), image_size)
    if Path(model).suffix.lower() != ".pt":
        raise SettingsError(
            f"{model}: cannot be grafted. A teacher is an ultralytics checkpoint (.pt) or hf:NAME"
        )
    from evtools.learn.grafting.yolo_teacher import YoloTeacher

    return YoloTeacher(checkpoint_file(Path(model).expanduser()), image_size)


def graft_of(
    teacher: Teacher,
    ends: tuple[str, str],
    network_input: NetworkInput,
    channels: int,
    *,
    fresh: bool = False,
    trim: bool = False,
    seed: int = 0,
) -> Graft:
    example = teacher.normalised(torch.zeros(1, 3, _EXAMPLE_SIDE, _EXAMPLE_SIDE))
    # Another camera's frames are prepared as the teacher's are.
    wanted = None if network_input.kind == "frames" else channels
    with seeded(seed):
        return Graft(teacher.network, *ends, example, channels=wanted, fresh=fresh, trim=trim)
