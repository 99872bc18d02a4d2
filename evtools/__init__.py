"""A toolkit for event-camera recordings. See docs/python.md."""

from typing import TYPE_CHECKING

from evtools.core.version import __version__

if TYPE_CHECKING:
    from evtools.core.detector import Detections, Detector
    from evtools.core.errors import (
        AlignmentError,
        EvtoolsError,
        InputError,
        LimitError,
        Note,
        OutputError,
        SettingsError,
    )
    from evtools.core.events import Events
    from evtools.core.labels import Labels
    from evtools.core.recording import Recording
    from evtools.core.rig import Rig
    from evtools.core.samples import TRIGGER_KINDS, Boxes, Frame, Imu, Triggers
    from evtools.core.window import Window
    from evtools.formats.rectify_maps import read_rectify_map
    from evtools.formats.rig import read_rig
    from evtools.learn.cropping import Crops
    from evtools.learn.dataset import PairDataset
    from evtools.learn.detecting import detect
    from evtools.learn.detectors.loading import as_detector
    from evtools.learn.grafting.decode import decode
    from evtools.learn.grafting.fitting import fit_graft
    from evtools.learn.grafting.graft import Graft
    from evtools.learn.grafting.recipes import Losses, Recipe
    from evtools.learn.grafting.train import graft
    from evtools.learn.labelling import pseudolabel
    from evtools.learn.runs.exporting import export_checkpoint, export_onnx
    from evtools.learn.runs.run import Run
    from evtools.learn.schedule import Schedule
    from evtools.learn.supervised.augmentation import Augmentation
    from evtools.learn.supervised.comparing import compare_inputs
    from evtools.learn.supervised.dataset import BoxDataset
    from evtools.learn.supervised.recipes import DetectorRecipe
    from evtools.learn.supervised.train import train_detector
    from evtools.ops.boxes.ensemble import Ensemble
    from evtools.ops.boxes.overlap import nms
    from evtools.ops.filters import Filters
    from evtools.ops.hot_pixels import PixelCounter, find_hot_pixels
    from evtools.ops.images import (
        binary_frame,
        count_frame,
        overlay_frame,
        polarity_frame,
        time_surface,
    )
    from evtools.ops.representations import EventImage, StackedHistogram, VoxelGrid
    from evtools.ops.simulation.sensor import Sensor
    from evtools.ops.simulation.simulator import Simulator
    from evtools.ops.voxels import stacked_histogram, voxel_grid
    from evtools.ops.windows import Windows
    from evtools.tasks.alignment.job import align
    from evtools.tasks.batch import BatchError
    from evtools.tasks.convert import convert
    from evtools.tasks.demo import demo
    from evtools.tasks.evaluation.job import evaluate
    from evtools.tasks.exporting.job import export
    from evtools.tasks.filter_chain import FilterChain, FilterReport, filter_events
    from evtools.tasks.filtering import filter
    from evtools.tasks.info import info
    from evtools.tasks.label_conversion import convert_labels
    from evtools.tasks.label_files import load_labels
    from evtools.tasks.labelling.report import Pseudolabelled
    from evtools.tasks.opening import open_recording as open
    from evtools.tasks.pack import pack
    from evtools.tasks.pairing.inputs import NetworkInput
    from evtools.tasks.simulation.job import Simulated, simulate
    from evtools.tasks.tensors import render, voxelize
    from evtools.tasks.windowing import cut_windows
else:
    # Names load on first use, so that `evtools --help` imports neither NumPy nor numba.
    _NAMES_BY_MODULE = {
        "core.detector": "Detections Detector",
        "core.errors": "AlignmentError EvtoolsError InputError LimitError Note OutputError "
        "SettingsError",
        "core.events": "Events",
        "core.labels": "Labels",
        "core.recording": "Recording",
        "core.rig": "Rig",
        "core.samples": "TRIGGER_KINDS Boxes Frame Imu Triggers",
        "core.window": "Window",
        "formats.rectify_maps": "read_rectify_map",
        "formats.rig": "read_rig",
        "learn.cropping": "Crops",
        "learn.dataset": "PairDataset",
        "learn.detecting": "detect",
        "learn.detectors.loading": "as_detector",
        "learn.grafting.decode": "decode",
        "learn.grafting.fitting": "fit_graft",
        "learn.grafting.graft": "Graft",
        "learn.grafting.recipes": "Losses Recipe",
        "learn.grafting.train": "graft",
        "learn.labelling": "pseudolabel",
        "learn.runs.exporting": "export_checkpoint export_onnx",
        "learn.runs.run": "Run",
        "learn.schedule": "Schedule",
        "learn.supervised.augmentation": "Augmentation",
        "learn.supervised.comparing": "compare_inputs",
        "learn.supervised.dataset": "BoxDataset",
        "learn.supervised.recipes": "DetectorRecipe",
        "learn.supervised.train": "train_detector",
        "ops.boxes.ensemble": "Ensemble",
        "ops.boxes.overlap": "nms",
        "ops.filters": "Filters",
        "ops.hot_pixels": "PixelCounter find_hot_pixels",
        "ops.images": "binary_frame count_frame overlay_frame polarity_frame time_surface",
        "ops.representations": "EventImage StackedHistogram VoxelGrid",
        "ops.simulation.sensor": "Sensor",
        "ops.simulation.simulator": "Simulator",
        "ops.voxels": "stacked_histogram voxel_grid",
        "ops.windows": "Windows",
        "tasks.alignment.job": "align",
        "tasks.batch": "BatchError",
        "tasks.convert": "convert",
        "tasks.demo": "demo",
        "tasks.evaluation.job": "evaluate",
        "tasks.exporting.job": "export",
        "tasks.filter_chain": "FilterChain FilterReport filter_events",
        "tasks.filtering": "filter",
        "tasks.info": "info",
        "tasks.label_conversion": "convert_labels",
        "tasks.label_files": "load_labels",
        "tasks.labelling.report": "Pseudolabelled",
        "tasks.opening": "open",
        "tasks.pack": "pack",
        "tasks.pairing.inputs": "NetworkInput",
        "tasks.simulation.job": "Simulated simulate",
        "tasks.tensors": "render voxelize",
        "tasks.windowing": "cut_windows",
    }
    _MODULE_OF = {name: key for key, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = ["__version__", *_MODULE_OF]

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULE_OF:
            raise AttributeError(f"module 'evtools' has no attribute {name!r}")
        module = import_module(f"evtools.{_MODULE_OF[name]}")
        globals()[name] = getattr(module, "open_recording" if name == "open" else name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
