"""A run as one ONNX model, from a sensor's input to its boxes."""

import json
import logging
import warnings
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import asdict

import torch
from torch import Tensor, nn

from evtools.core.limits import Size
from evtools.learn.grafting.teachers import Teacher, TensorBoxes, suppressed
from evtools.learn.runs.run import Run

# The first whose Resize averages.
_OPSET = 18


class _Whole(nn.Module):
    def __init__(self, teacher: Teacher, boxes: nn.Module, iou: float) -> None:
        super().__init__()
        self.boxes, self._teacher, self._iou = boxes, teacher, iou

    def forward(self, inputs: Tensor) -> TensorBoxes:
        corners, scores, classes = self.boxes(self._teacher.prepared(inputs))
        has_area = (corners[:, 2] > corners[:, 0]) & (corners[:, 3] > corners[:, 1])
        boxes = corners[has_area], scores[has_area], classes[has_area]
        return suppressed(boxes, self._iou, max(inputs.shape[2:]))


def onnx_bytes(run: Run, size: Size, min_score: float, iou: float) -> bytes:
    network = deepcopy(run.graft.network).requires_grad_(False)
    model = _Whole(run.teacher, run.teacher.exportable(network, size, min_score), iou).eval()
    dtype = torch.uint8 if run.input.kind == "frames" else torch.float32
    example = torch.zeros((1, run.channels, *size[::-1]), dtype=dtype)
    # What depends on the size alone is worked out and kept, and so stays out of the graph.
    model(example)
    with warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["input"],
            output_names=["boxes", "scores", "classes"],
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    described = run.description
    facts = {
        "classes": described.classes,
        "input": asdict(run.input),
        "bands": described.band_names,
    }
    program.model.metadata_props.update({key: json.dumps(each) for key, each in facts.items()})
    # These hold the paths of the source files on this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
