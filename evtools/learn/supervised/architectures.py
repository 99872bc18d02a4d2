"""Architectures, as the content of an ultralytics YAML file. Nothing here imports torch."""

from copy import deepcopy
from typing import Any

from evtools.core.errors import InputError
from evtools.core.labels import N_LANDMARKS

Architecture = dict[str, Any]

# The channels of a ResNet's last three stages, and of the pyramid on them.
RESNETS = {
    "resnet18": ((128, 256, 512), 64),
    "resnet34": ((128, 256, 512), 128),
    "resnet50": ((512, 1024, 2048), 256),
}
# torchvision's stem has four layers, and ultralytics puts the input before them.
_FIRST_STAGE = 6
_KEYS = "nc channels scale scales depth_multiple width_multiple activation reg_max backbone head"
_HEADS = "Detect", "v10Detect", "Pose", "Pose26", "Segment", "Segment26"


def resnet(name: str) -> Architecture:
    """As in RetinaFace, a pyramid of three levels is merged from the top down."""
    stages, width = RESNETS[name]
    backbone = [[-1, 1, "TorchVision", [stages[-1], name, None, True, 2, True]]]
    backbone += [[0, 1, "Index", [size, _FIRST_STAGE + n]] for n, size in enumerate(stages)]
    head: list[Any] = [[3, 1, "Conv", [width, 1]]]
    for stage in 2, 1:
        head += [
            [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
            [stage, 1, "Conv", [width, 1]],
            [[-1, -2], 1, "Concat", [1]],
            [-1, 1, "Conv", [width, 3]],
        ]
    return {"nc": 1, "backbone": backbone, "head": [*head, [[12, 8, 4], 1, "Detect", ["nc"]]]}


def trainable(architecture: Architecture, name: str) -> Architecture:
    """Only what builds the network. Of two heads, that leaves the one that needs NMS."""
    plain = {key: architecture[key] for key in _KEYS.split() if key in architecture}
    if (head := plain["head"][-1][2]) not in _HEADS:
        raise InputError(
            f"{name}: ends in {head}, which evtools cannot train. Use a YOLO for detect, pose or "
            f"segment, or one of {', '.join(RESNETS)}"
        )
    return offline(plain)


def offline(architecture: Architecture) -> Architecture:
    """Left alone, torchvision would download weights for its networks."""
    copy = deepcopy(architecture)
    for layer in [*copy["backbone"], *copy["head"]]:
        if layer[2] == "TorchVision":
            layer[3][2:3] = [None]
    return copy


def with_head(architecture: Architecture, has_landmarks: bool) -> Architecture:
    *neck, (levels, *_) = architecture["head"]
    kind, points = ("Pose", [[N_LANDMARKS, 2]]) if has_landmarks else ("Detect", [])
    changed = architecture | {"head": [*neck, [levels, 1, kind, ["nc", *points]]]}
    return changed | {"kpt_shape": points[0]} if points else changed


def has_landmarks(architecture: Architecture) -> bool:
    return architecture["head"][-1][2] == "Pose"
