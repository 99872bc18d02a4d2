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
from evtools.learn.harness import Harness, suppressed
from evtools.learn.runs.run import Run

# The first whose Resize averages.
_OPSET = 18


class _Whole(nn.Module):
    def __init__(self, harness: Harness, boxes: nn.Module, iou: float) -> None:
        super().__init__()
        self.boxes, self._harness, self._iou = boxes, harness, iou

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        rows, scores, classes = self.boxes(self._harness.prepared(inputs))
        has_area = (rows[:, 2] > rows[:, 0]) & (rows[:, 3] > rows[:, 1])
        boxes = rows[has_area], scores[has_area], classes[has_area]
        rows, scores, classes = suppressed(boxes, self._iou, max(inputs.shape[2:]))
        points = [rows[:, 4:].unflatten(1, (-1, 2))] if rows.shape[1] > 4 else []
        return rows[:, :4], scores, classes, *points


def onnx_bytes(run: Run, size: Size, min_score: float, iou: float) -> bytes:
    network = deepcopy(run.network).requires_grad_(False)
    model = _Whole(run.harness, run.harness.exportable(network, size, min_score), iou).eval()
    dtype = torch.uint8 if run.input.kind == "frames" else torch.float32
    example = torch.zeros((1, run.channels, *size[::-1]), dtype=dtype)
    # What depends on the size alone is worked out and kept, and so stays out of the graph.
    n_outputs = len(model(example))
    with warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["input"],
            output_names=["boxes", "scores", "classes", "landmarks"][:n_outputs],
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
