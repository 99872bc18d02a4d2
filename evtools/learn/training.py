"""The loop of training, which can stop after any step and go on to the same result."""

import json
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import attrgetter
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from evtools.core.errors import EvtoolsError
from evtools.learn.accelerator import within_gpu_memory
from evtools.learn.muon import Muon
from evtools.learn.schedule import Schedule

Terms = Mapping[str, Tensor]
"""The parts of a loss, by name."""

_MAX_LOADERS = 12


class TakesSeeds(ABC):
    """A data set that does without torch's random numbers, and so can load on any thread."""

    @abstractmethod
    def sample(self, index: int, seed: int) -> tuple[Tensor, ...]: ...


class Trainer:
    """`trained` holds what learns, and `loss` takes the parts of a batch, on their device.

    `shares` gives some weights a share of the schedule's rate.
    """

    def __init__(
        self,
        trained: nn.Module,
        loss: Callable[..., Terms],
        dataset: Any,
        schedule: Schedule,
        seed: int,
        shares: Mapping[Tensor, float] | None = None,
    ) -> None:
        self._trained, self._loss, self._dataset = trained, loss, dataset
        self._schedule, self._seed = schedule, seed
        self.device = next(trained.parameters()).device
        self.step = 0
        self._waiting_s = self._working_s = 0.0
        self.steps_per_epoch = schedule.steps_per_epoch(len(dataset))
        self.n_steps = schedule.n_steps(len(dataset))
        by_share = defaultdict(list)
        for weight in filter(attrgetter("requires_grad"), trained.parameters()):
            by_share[(shares or {}).get(weight, 1.0)].append(weight)
        self._optimizers = {
            optimizer: share
            for share, weights in by_share.items()
            for optimizer in _optimizers(weights, schedule)
        }
        self._is_mixed = self.device.type == "cuda"
        has_bfloat = self._is_mixed and torch.cuda.is_bf16_supported(including_emulation=False)
        self._half = torch.bfloat16 if has_bfloat else torch.float16
        self._scaler = torch.amp.GradScaler(enabled=self._is_mixed and not has_bfloat)

    @property
    def waiting_share(self) -> float | None:
        """Of the time of this process's steps, the share that went by before their data came."""
        total_s = self._waiting_s + self._working_s
        return round(self._waiting_s / total_s, 3) if total_s else None

    def steps(self, threads: int) -> Generator[dict[str, float]]:
        """Take the remaining steps, and give the terms of the loss after each."""
        # On a CPU, the network has use for every core.
        workers = min(threads - 1, _MAX_LOADERS) if self._is_mixed else 0
        loader = DataLoader(
            _Seeded(self._dataset),
            batch_sampler=self._batches(self.step),
            num_workers=workers,
            # Any other way would run the user's script again.
            multiprocessing_context="fork" if workers else None,
            pin_memory=self._is_mixed,
            generator=torch.Generator(),
        )
        is_ahead = not workers and threads > 1 and isinstance(self._dataset, TakesSeeds)
        asked = perf_counter()
        for batch in _ahead(iter(loader)) if is_ahead else loader:
            came = perf_counter()
            with self._learning():
                terms = self._take_step([part.to(self.device, non_blocking=True) for part in batch])
            self.step += 1
            self._waiting_s += came - asked
            self._working_s += perf_counter() - came
            if not math.isfinite(sum(terms.values())):
                raise EvtoolsError(
                    f"the loss is not finite at step {self.step:,}. Train with a lower --lr"
                )
            yield terms
            asked = perf_counter()

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs."""
        tensors = {f"weights/{name}": value for name, value in self._trained.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            for weight, values in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{weight}/{name}": value for name, value in values.items()}
        scaler = json.dumps(self._scaler.state_dict()).encode()
        return tensors | {
            "step": torch.tensor(self.step),
            "scaler": torch.tensor(list(scaler), dtype=torch.uint8),
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        def under(prefix: object) -> dict[str, Tensor]:
            split = ((*key.partition("/")[::2], value) for key, value in tensors.items())
            return {rest: value for first, rest, value in split if first == str(prefix)}

        self._trained.load_state_dict(under("weights"))
        for number, optimizer in enumerate(self._optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            weights = optimizer.param_groups[0]["params"]
            for key, value in under(number).items():
                place, name = key.split("/")
                # A fused step takes the moments to lie in memory as the weights do.
                laid = torch.empty_like(weights[int(place)]).copy_(value) if value.ndim else value
                state.setdefault(int(place), {})[name] = laid
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if scaler := json.loads(bytes(tensors["scaler"].tolist())):
            self._scaler.load_state_dict(scaler)
        self.step = int(tensors["step"])

    def _batches(self, first: int) -> Iterator[list[tuple[int, int]]]:
        """Each sample with a seed of its own, so that no worker or restart changes it."""
        first_epoch, n_done = divmod(first, self.steps_per_epoch)
        n_samples, size = len(self._dataset), self._schedule.batch_size
        for epoch in range(first_epoch, -(-self.n_steps // self.steps_per_epoch)):
            random = np.random.default_rng([self._seed, epoch])
            n_drawn = self._schedule.epoch_size or n_samples
            passes = [random.permutation(n_samples) for _ in range(-(-n_drawn // n_samples))]
            keys = np.column_stack(
                [np.concatenate(passes)[:n_drawn], random.integers(2**63, size=n_drawn)]
            )
            n_steps = min(self.steps_per_epoch, self.n_steps - epoch * self.steps_per_epoch)
            for step in range(n_done if epoch == first_epoch else 0, n_steps):
                yield list(map(tuple, keys[step * size :][:size].tolist()))

    @contextmanager
    def _learning(self) -> Iterator[None]:
        self._trained.train()
        repeatable = torch.backends.cudnn.flags(enabled=True, deterministic=True)
        try:
            with within_gpu_memory(), repeatable, torch.enable_grad():
                yield
        finally:
            self._trained.eval()

    def _take_step(self, batch: list[Tensor]) -> dict[str, float]:
        with torch.autocast("cuda", self._half, enabled=self._is_mixed):
            terms = self._loss(*batch)
        values = torch.stack(list(terms.values()))
        self._scaler.scale(values.sum()).backward()
        rate = self._schedule.rate_at(self.step, self.n_steps)
        for optimizer, share in self._optimizers.items():
            optimizer.param_groups[0]["lr"] = share * rate
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()
        return dict(zip(terms, values.tolist(), strict=True))


class _Seeded(Dataset):
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, key: tuple[int, int]) -> Any:
        if isinstance(self._dataset, TakesSeeds):
            return self._dataset.sample(*key)
        with seeded(key[1]):
            return self._dataset[key[0]]


def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Each is made during the step before it, which leaves a core idle now and then."""
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (torch.get_num_threads(), torch.set_num_threads(1))).result()
        # Threads that start later would inherit the loader's count.
        torch.set_num_threads(threads)
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's random numbers on the CPU, and leave the caller's as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _optimizers(weights: list[Tensor], schedule: Schedule) -> list[Any]:
    if schedule.optimizer == "sgd":
        return [torch.optim.SGD(weights, momentum=schedule.momentum)]
    matrices = [each for each in weights if each.ndim > 1 and schedule.optimizer == "muon"]
    others = [each for each in weights if each.ndim < 2 or not matrices]
    optimizers: list[Any] = [Muon(matrices)] if matrices else []
    return optimizers + ([torch.optim.Adam(others, fused=True)] if others else [])
