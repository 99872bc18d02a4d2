"""Where torch computes, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from evtools.core.choices import Accelerator
from evtools.core.errors import LimitError, SettingsError


def torch_device(accelerator: Accelerator) -> torch.device:
    checks = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    if accelerator == "auto":
        return torch.device(next((name for name, exists in checks.items() if exists()), "cpu"))
    if accelerator in checks and not checks[accelerator]():
        raise SettingsError(
            f"--accelerator is {accelerator}, and torch {torch.__version__} finds no such GPU. "
            "Use --accelerator auto, or install the torch that fits your GPU from pytorch.org"
        )
    return torch.device(accelerator)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """For the calling thread. Threads that start later inherit the count that was set last."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def within_gpu_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise LimitError(
            "the GPU is out of memory. Lower --batch-size or --image-size, or use --accelerator cpu"
        ) from error
