"""`detect export`."""

from pathlib import Path

from evtools.core.errors import InputError, SettingsError
from evtools.core.limits import Size, check_cells, check_fraction, check_size
from evtools.core.output import publishing_file
from evtools.learn.extras import require
from evtools.learn.runs.description import DetectorDescription
from evtools.learn.runs.run import Run
from evtools.tasks.opening import AnyPath
from evtools.tasks.predicting import DEFAULT_IOU, SHOWN_CONFIDENCE


def export_onnx(
    run: AnyPath | Run,
    output: AnyPath,
    *,
    size: Size | None = None,
    conf: float = SHOWN_CONFIDENCE,
    iou: float = DEFAULT_IOU,
    force: bool = False,
) -> None:
    """Write a model that gives the boxes of `detect` for one input; see docs/detect.md.

    `size` is the sensor's: that of the first training recording, unless given.
    """
    if Path(output).suffix.lower() != ".onnx":
        raise SettingsError(f"{output}: the output must be a file that ends in .onnx")
    loaded = run if isinstance(run, Run) else Run(run)
    size = check_size(size or loaded.description.size)
    check_cells((loaded.channels, *size))
    limits = check_fraction("--conf", conf), check_fraction("--iou", iou)
    require("ONNX", "torchvision", "onnx", "onnxscript")
    from evtools.learn.runs.onnx import onnx_bytes

    with publishing_file(Path(output), force=force, inputs=()) as file:
        file.write(onnx_bytes(loaded, size, *limits))


def export_checkpoint(run: AnyPath | Run, output: AnyPath, *, force: bool = False) -> None:
    """Write a detector of RGB frames as an ultralytics checkpoint, such as a graft's teacher."""
    loaded = run if isinstance(run, Run) else Run(run)
    described = loaded.description
    if not isinstance(described, DetectorDescription) or described.band_names:
        raise InputError(
            f"{loaded.path}: only a run of `detect train --input frames`, without --bands, takes "
            "the pictures that ultralytics gives a checkpoint. Name a .onnx file"
        )
    import torch

    content = {"model": loaded.network, "train_args": {"imgsz": described.image_size}}
    with publishing_file(Path(output), force=force, inputs=()) as file:
        torch.save(content, file)
