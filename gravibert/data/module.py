"""Batches for Lightning. Each follows from the seed and the step alone, so a run resumes exactly."""

import os
import signal
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from gravibert.data.corpus import Batch, Corpus, Part, Rows


def leave_signals_to_submitit(worker: int | None = None) -> None:
    """To requeue a job, submitit ignores SIGTERM and acts on SIGUSR2. Lightning and loaders undo that."""
    if "SUBMITIT_EXECUTOR" in os.environ:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if worker is not None:
            signal.signal(signal.SIGUSR2, signal.SIG_IGN)


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> Rows:
    return np.random.default_rng((seed, epoch)).permutation(size)


class TrainingBatches(torch.utils.data.Dataset):
    """Item `step` is one process's share of that step's batch. An epoch drops its last, partial batch."""

    def __init__(
        self, signals: Part, batch_size: int, seed: int, fresh: bool, rank: int = 0, ranks: int = 1
    ) -> None:
        self.signals, self.seed, self.fresh = signals, seed, fresh
        self.batch_size = min(batch_size, len(signals))
        self.per_epoch = len(signals) // self.batch_size
        self.rank, self.ranks = rank, ranks

    def rows(self, step: int) -> Rows:
        """This process's signals at that step."""
        epoch, index = divmod(step, self.per_epoch)
        order = _epoch_order(self.seed, epoch, len(self.signals))
        return order[index * self.batch_size :][: self.batch_size][self.rank :: self.ranks]

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(step, self.rank)))
        batch = self.signals.batch(self.rows(step), rng if self.fresh else None)
        return batch._replace(seed=int(rng.integers(2**62)))


class FixedBatches(torch.utils.data.Dataset):
    """Every signal once, in its own noise. No process repeats a signal to even out the shares."""

    def __init__(self, signals: Part, batch_size: int, rank: int = 0, ranks: int = 1) -> None:
        self.signals = signals
        self.chunks = [rows[rank::ranks] for rows in signals.chunks(max(batch_size, 2 * ranks))]

    def __len__(self) -> int:
        return len(self.chunks)

    def __getitem__(self, index: int) -> Batch:
        return self.signals.batch(self.chunks[index])


class StrainDataModule(LightningDataModule):
    """A data set's training and validation batches.

    Args:
        dataset: The signals.
        batch_size: The signals in a batch, over all processes.
        seed: Of their order, and of fresh noise.
        workers: The processes that make batches; `None` is none on a CPU, and up to 8 beside a GPU.
    """

    def __init__(self, dataset: Corpus, batch_size: int, seed: int = 0, workers: int | None = None) -> None:
        super().__init__()
        self.dataset, self.batch_size, self.seed, self.workers = dataset, batch_size, seed, workers

    def prepare_data(self) -> None:
        self.dataset.simulate()

    def train_dataloader(self) -> DataLoader:
        fresh = self.dataset.settings.noise == "fresh"
        batches = TrainingBatches(
            self.dataset.open("train"), self.batch_size, self.seed, fresh, *self._share()
        )
        if self.trainer is None:
            return self._loader(batches, count())
        if getattr(self.trainer, "overfit_batches", 0):  # the same signals in the same noise, in every epoch
            return self._loader(FixedBatches(batches.signals, self.batch_size, *self._share()))
        return self._loader(batches, _Epoch(self.trainer, batches.per_epoch))

    def val_dataloader(self) -> DataLoader:
        return self._loader(FixedBatches(self.dataset.open("val"), self.batch_size, *self._share()))

    def _share(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(self, batches: torch.utils.data.Dataset, steps: Iterable[int] | None = None) -> DataLoader:
        gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        spare_cores = min(8, cpu_count() // self.trainer.num_devices - 1) if self.trainer and gpu else 0
        workers = max(spare_cores if self.workers is None else self.workers, 0)
        return DataLoader(
            batches,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            pin_memory=gpu,
            persistent_workers=workers > 0,
            worker_init_fn=leave_signals_to_submitit,
        )


class _Epoch:
    """The sampler of one epoch: the numbers of the next so many steps, after the trainer's last."""

    def __init__(self, trainer: Trainer, steps: int) -> None:
        self.trainer, self.steps = trainer, steps

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[int]:
        batches: Any = self.trainer.fit_loop.epoch_loop.batch_progress.total
        return islice(count(batches.processed), self.steps)  # `global_step` lags where gradients accumulate
