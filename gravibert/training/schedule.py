"""The course of a run, by steps or by the clock: learning rate, validations, checkpoints and the end."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from gravibert.data.module import leave_signals_to_submitit
from gravibert.errors import GravibertError
from gravibert.settings import Train
from gravibert.storage.files import buffered
from gravibert.tasks.optim import lr_factor

_TIMED_VALIDATIONS = 10


def planned_steps(settings: Train, training_signals: int) -> int:
    optim = settings.optim
    return optim.steps or optim.epochs * max(training_signals // optim.batch_size, 1)


def planned_validations(settings: Train, training_signals: int) -> int:
    """As set; or else one an epoch."""
    optim = settings.optim
    if settings.budget_minutes:
        return optim.validations or _TIMED_VALIDATIONS
    steps = planned_steps(settings, training_signals)
    return min(optim.validations or math.ceil(steps / max(training_signals // optim.batch_size, 1)), steps)


@dataclass
class Progress:
    """What a run has done. Time while it was stopped does not count."""

    seconds: float = 0.0
    fraction: float = 0.0
    loss_sum: float = 0.0  # of training, since the last validation
    history: list[dict[str, float]] = field(default_factory=list)


class Schedule(Callback):
    def __init__(self, settings: Train, training_signals: int, folder: Path, spent: float = 0.0) -> None:
        """`spent` is the seconds that went into preparing the network."""
        self.settings, self.folder, self.progress = settings, folder, Progress(spent)
        timed_only = settings.budget_minutes and not settings.optim.steps
        self.steps = math.inf if timed_only else planned_steps(settings, training_signals)
        self.seconds = 60 * (settings.budget_minutes or math.inf)
        self.validations = planned_validations(settings, training_signals)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state)

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._started = time.monotonic() - self.progress.seconds
        self._saved = self.progress.seconds
        leave_signals_to_submitit()

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, *_: Any) -> None:
        if self.progress.seconds - self._saved >= self.settings.trainer.checkpoint_seconds:
            self._save_last(trainer)
        optim = self.settings.optim
        midpoint = self.progress.fraction + 0.5 / self.steps
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = optim.lr * lr_factor(midpoint, optim.warmup)

    def on_train_batch_end(self, trainer: Trainer, task: LightningModule, outputs: Any, *_: Any) -> None:
        progress = self.progress
        passed = self._validations_due()
        progress.seconds = trainer.strategy.broadcast(time.monotonic() - self._started)  # one clock for all
        progress.fraction = min(max(progress.seconds / self.seconds, trainer.global_step / self.steps), 1)
        progress.loss_sum += outputs["loss"].item()
        if not math.isfinite(progress.loss_sum):
            raise GravibertError(f"training diverged at step {trainer.global_step}; lower optim.lr")
        trainer.val_check_batch = 1 if self._validations_due() > passed else math.inf
        trainer.should_stop = progress.fraction == 1

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        progress, history = self.progress, self.progress.history
        steps = trainer.global_step - (history[-1]["step"] if history else 0)
        row = {
            name: value.item() for name, value in trainer.callback_metrics.items() if name.startswith("val/")
        }
        row |= {
            "step": trainer.global_step,
            "seconds": progress.seconds,
            "train/loss": progress.loss_sum / steps,
        }
        if not math.isfinite(row["val/loss"]):
            raise GravibertError(f"training diverged by step {trainer.global_step}; lower optim.lr")
        best = all(row["val/loss"] < earlier["val/loss"] for earlier in history)
        history.append(row)
        progress.loss_sum = 0.0
        if best:
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._save_last(trainer)

    def _validations_due(self) -> int:
        return math.floor(self.progress.fraction * self.validations + 1e-9)

    def _save_last(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)  # with the optimiser's state
        self._saved = self.progress.seconds


class AtomicCheckpoints(TorchCheckpointIO):
    """A kill or a full disk leaves the previous checkpoint."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with buffered(Path(path)) as buffer:
            torch.save(checkpoint, buffer)
