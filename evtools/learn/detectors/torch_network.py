"""What the networks that run on torch share."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from evtools.core.detector import Detections
from evtools.learn.accelerator import torch_device, torch_threads, within_gpu_memory
from evtools.learn.detectors.pooled import Network, Settings


class TorchNetwork(Network):
    def __init__(self, settings: Settings) -> None:
        self.device = torch_device(settings.accelerator)
        self.on_gpu = self.device.type != "cpu"
        # A GPU holds one batch at a time, and Metal is not safe across threads.
        self.device_turn = threading.Lock() if self.on_gpu else nullcontext()

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        try:
            yield
        finally:
            # Threads that start later would inherit the workers' count.
            torch.set_num_threads(torch.get_num_threads())

    @contextmanager
    def working(self, threads: int, is_worker: bool) -> Iterator[None]:
        # Setting the count empties oneDNN's cache, so a worker does it once.
        if is_worker and torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        counted = nullcontext() if is_worker else torch_threads(threads)
        with within_gpu_memory(), counted, torch.inference_mode():
            yield


class TensorNetwork(TorchNetwork):
    """One whose steps after resizing also serve a graft, which prepares its own input."""

    @abstractmethod
    def find(
        self, pixels: torch.Tensor, shape: tuple[int, ...], min_score: float
    ) -> list[Detections]:
        """From the model's own input, for frames of this height and width. Hold `device_turn`."""
