"""Running any library's network on batches of frames, while more frames are read."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from evtools.core.choices import Accelerator, check_choice
from evtools.core.columns import Array
from evtools.core.detector import Detections, Detector
from evtools.core.errors import InputError
from evtools.core.limits import MAX_THREADS, check_positive
from evtools.core.parallel import batches, core_count, ordered_map

# Raise it with any change to the boxes that an adapter gives, so that saved ones are not reused.
_ADAPTER_VERSION = 2
MAX_BATCH = 1_024
MAX_IMAGE_SIZE = 8_192
# More workers would queue for the interpreter, so further cores go to each worker's own threads.
_MAX_CPU_WORKERS = 8
# One has the GPU while the others resize frames and sort out boxes.
_GPU_WORKERS = 3
# Of a batch, as the network sees it. On a CPU, a larger one falls out of the cache.
_CPU_PIXELS = 640 * 1024
_GPU_PIXELS = 2**22
# Of a batch's frames before they shrink, which wait in memory.
_FRAME_PIXELS = 2**24
_MAX_DEFAULT_BATCH = 64


@dataclass(frozen=True)
class Settings:
    accelerator: Accelerator = "auto"
    threads: int | None = None
    image_size: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_choice("--accelerator", self.accelerator, Accelerator)
        for name, value, limit in [
            ("--threads", self.threads, MAX_THREADS),
            ("--image-size", self.image_size, MAX_IMAGE_SIZE),
            ("--batch-size", self.batch_size, MAX_BATCH),
        ]:
            if value is not None:
                check_positive(name, value, limit)


class Network(ABC):
    """A loaded model, which several threads call at once."""

    classes: Sequence[str]
    on_gpu = False

    @abstractmethod
    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        """The frames are of one size. Boxes under `min_score` may be left in."""

    def checked(self, frame: Array) -> Array:
        """With height and width as its first axes."""
        return checked_frame(frame)

    def input_pixels(self, height: int, width: int) -> int:
        return height * width

    def running(self, threads: int) -> AbstractContextManager[None]:
        """Entered by the thread that reads the frames, while workers have this many each."""
        return nullcontext()

    def working(self, threads: int, is_worker: bool) -> AbstractContextManager[None]:
        """Entered for each batch, by the thread that computes it."""
        return nullcontext()


class Spares[Tool]:
    """Lends each thread a tool of its own, and keeps the tools for later threads."""

    def __init__(self, make: Callable[[], Tool]) -> None:
        self._make, self._idle, self._lock = make, [make()], threading.Lock()

    @contextmanager
    def borrow(self) -> Iterator[Tool]:
        with self._lock:
            tool = self._idle.pop() if self._idle else self._make()
        yield tool
        self._idle.append(tool)


class PooledDetector(Detector):
    """`identify` gives text that tells the weights and the library from all others."""

    def __init__(
        self,
        name: str,
        identify: Callable[[], str],
        load: Callable[[], Network],
        settings: Settings,
    ) -> None:
        self.name, self._identify, self._load, self._settings = name, identify, load, settings

    @cached_property
    def key(self) -> str:  # type: ignore[override]
        return f"{self._identify()}, size {self._settings.image_size}, adapter {_ADAPTER_VERSION}"

    @cached_property
    def _network(self) -> Network:
        network = self._load()
        # Training rewrites best.pt, whose boxes would then be saved as the earlier model's.
        if "key" in vars(self) and not self.key.startswith(f"{self._identify()}, "):
            raise InputError(f"{self.name}: changed while it was in use. Label with a copy of it")
        return network

    def classes(self) -> Sequence[str]:
        return list(dict.fromkeys(self._network.classes))

    def detect(self, frames: Iterable[Array], min_score: float) -> Iterator[Detections]:
        network, reader = self._network, threading.get_ident()
        cores = self._settings.threads or core_count()
        share = -(-cores // _MAX_CPU_WORKERS)
        workers = min(cores, _GPU_WORKERS) if network.on_gpu else cores // share

        def work(batch: list[Array]) -> list[Detections]:
            # A lone batch is computed by the reader, and has every core.
            is_worker = threading.get_ident() != reader
            with network.working(share if is_worker else cores, is_worker):
                return [at_least(found, min_score) for found in network(batch, min_score)]

        done = ordered_map(work, self._batches(frames), workers)
        with network.running(share), closing(done):
            for results in done:
                yield from results

    def _batches(self, frames: Iterable[Array]) -> Iterator[list[Array]]:
        network = self._network
        budget = _GPU_PIXELS if network.on_gpu else _CPU_PIXELS
        for (height, width), alike in groupby(map(network.checked, frames), lambda f: f.shape[:2]):
            size = self._settings.batch_size or min(
                budget // network.input_pixels(height, width),
                _FRAME_PIXELS // (height * width),
                _MAX_DEFAULT_BATCH,
            )
            yield from batches(alike, lambda _: 1, size)


def checked_frame(frame: Array) -> Array:
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(f"a frame must be (H, W, 3) uint8, not {frame.shape} {frame.dtype}")
    return frame


def at_least(found: Detections, min_score: float) -> Detections:
    kept = np.flatnonzero(found.scores >= min_score)
    landmarks = None if found.landmarks is None else found.landmarks[kept]
    classes = [found.classes[row] for row in kept.tolist()]
    return Detections(found.corners[kept], found.scores[kept], classes, landmarks)
