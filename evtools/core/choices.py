"""Named choices, kept free of NumPy so that the command line can list them."""

from typing import Any, Literal, get_args

from evtools.core.errors import SettingsError

Accelerator = Literal["auto", "cpu", "cuda", "mps"]
Anchor = Literal["end", "center", "start"]
LabelFormatName = Literal["coco", "packed", "yolo", "mot", "prophesee"]
MergeName = Literal["nms", "wbf", "none"]
MotionName = Literal["saccade", "pan"]
DetectorRecipeName = Literal["default", "ms-evs", "ms-evs-finetune"]
BoxColor = Literal["source", "class", "green"]
ExportFormat = Literal["yolo", "coco"]
ExportInput = Literal["binary", "polarity", "count", "time-surface", "frames"]
SplitBy = Literal["auto", "recording", "time"]
Flip = Literal["none", "x", "y", "xy"]
Footage = Literal["events", "frames"]
InputKind = Literal["binary", "voxel", "histogram", "frames"]
LossName = Literal["recon", "eval", "style"]
RecipeName = Literal["default", "paper"]
Scaling = Literal["events", "window", "tonic"]
StyleName = Literal["binary", "polarity", "count", "time-surface", "overlay", "frames"]
TargetName = Literal[
    "packed", "dsec", "evt3", "evt2", "dat", "aedat4", "csv", "npz", "parquet", "arrow"
]
TimeUnit = Literal["s", "ms", "us", "ns"]
VoxelType = Literal["float32", "float16"]


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in choices.__args__:
        raise SettingsError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
