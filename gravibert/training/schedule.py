"""The course of a run, by steps or by the clock: learning rate, validations, checkpoints and the end."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gravibert.data.module import leave_signals_to_submitit
from gravibert.errors import GravibertError
from gravibert.settings import Train
from gravibert.storage.files import buffered
from gravibert.tasks.optim import lr_factor

NEVER = 2**62
"""A number of batches between validations that no run reaches."""

_TIMED_VALIDATIONS = 10
_FOR_RESUMING = "optimizer_states", "lr_schedulers", "callbacks", "current_model_state", "averaging_state"


def epoch_steps(settings: Train, training_signals: int) -> int:
    """The optimiser steps in an epoch, within Lightning's limits. A last, partial batch is dropped."""
    steps, extra = max(training_signals // settings.step_size, 1), settings.trainer.extra
    limit = extra.get("overfit_batches") or extra.get("limit_train_batches") or steps
    return max(min(steps, int(limit * steps) if isinstance(limit, float) else limit), 1)


def planned_steps(settings: Train, per_epoch: int) -> int:
    """The length of the run, unless a time budget ends it first.

    Lightning's `fast_dev_run`, `max_steps` and `max_epochs` replace the length that `optim` gives.
    """
    optim, extra = settings.optim, settings.trainer.extra
    limits = [
        int(extra.get("fast_dev_run", 0)),
        extra.get("max_steps") or 0,
        (extra.get("max_epochs") or 0) * per_epoch,
    ]
    return min((each for each in limits if each > 0), default=optim.steps or optim.epochs * per_epoch)


def planned_validations(settings: Train, per_epoch: int) -> int:
    """As many as `optim.validations` says; or else one for each epoch, or ten under a time budget."""
    if settings.budget_minutes:
        return settings.optim.validations or _TIMED_VALIDATIONS
    steps = planned_steps(settings, per_epoch)
    return min(settings.optim.validations or math.ceil(steps / per_epoch), steps)


@dataclass
class Progress:
    """What a run has done.

    Attributes:
        seconds: Spent on it. Time while it was stopped does not count.
        fraction: Of its steps or of its time budget, whichever is larger. It is 1 once training has ended.
        loss_sum: The training losses since the last validation, added up.
        history: The step, the seconds and the metrics at each validation.
    """

    seconds: float = 0.0
    fraction: float = 0.0
    loss_sum: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


class Schedule(Callback):
    """Sets the learning rate, calls validations, saves `best.ckpt` and `last.ckpt`, and ends the run.

    Args:
        settings: The run's.
        folder: Where the checkpoints go.
    """

    def __init__(self, settings: Train, folder: Path) -> None:
        self.settings, self.folder, self.progress = settings, folder, Progress()
        extra = settings.trainer.extra
        self.calls_validation = not {"val_check_interval", "check_val_every_n_epoch"} & set(extra)
        self.seconds = 60 * (settings.budget_minutes or math.inf)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state)

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        settings, per_epoch = self.settings, int(trainer.num_training_batches)
        counted = settings.optim.steps or max(trainer.max_steps, trainer.max_epochs or 0) > 0
        self.steps = (
            planned_steps(settings, per_epoch) if counted or not settings.budget_minutes else math.inf
        )
        self.validations = planned_validations(settings, per_epoch)
        self._started = time.monotonic() - self.progress.seconds
        self._saved = self.progress.seconds
        if trainer.global_step == 0:
            for group in trainer.optimizers[0].param_groups:
                group.setdefault("initial_lr", group["lr"])
        leave_signals_to_submitit()

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, *_: Any) -> None:
        if self.progress.seconds - self._saved >= self.settings.trainer.checkpoint_seconds:
            self._save_last(trainer)
        if not trainer.lr_scheduler_configs:
            optim = self.settings.optim
            factor = lr_factor(self.progress.fraction + 0.5 / self.steps, optim.warmup)
            for group in trainer.optimizers[0].param_groups:
                group["lr"] = group.get("initial_lr", optim.lr) * factor

    def on_train_batch_end(self, trainer: Trainer, task: LightningModule, outputs: Any, *_: Any) -> None:
        progress = self.progress
        passed = self._validations_due()
        progress.seconds = trainer.strategy.broadcast(time.monotonic() - self._started)  # one clock for all
        progress.fraction = min(max(progress.seconds / self.seconds, trainer.global_step / self.steps), 1)
        progress.loss_sum += outputs["loss"].item()
        if not math.isfinite(progress.loss_sum):
            raise GravibertError(f"training diverged at step {trainer.global_step}; lower optim.lr")
        self._step_schedulers(trainer, "step")
        if self.calls_validation:
            trainer.val_check_batch = 1 if self._validations_due() > passed else NEVER
        trainer.should_stop = trainer.should_stop or progress.fraction == 1

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._step_schedulers(trainer, "epoch")

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        progress, history = self.progress, self.progress.history
        steps = trainer.global_step - (history[-1]["step"] if history else 0)
        if trainer.sanity_checking or not steps:  # a resumed run may repeat its last validation
            return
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
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                config.scheduler.step(row["val/loss"])
        best = all(row["val/loss"] < earlier["val/loss"] for earlier in history)
        history.append(row)
        progress.loss_sum = 0.0
        if best:
            self._save_best(trainer)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        if not self.progress.history:  # validation was turned off
            self._save_best(trainer)
        self.progress.fraction = 1.0  # also if a callback stopped it early
        self._save_last(trainer)

    def _validations_due(self) -> int:
        return math.floor(self.progress.fraction * self.validations + 1e-9)

    def _step_schedulers(self, trainer: Trainer, interval: str) -> None:
        for config in trainer.lr_scheduler_configs:
            if config.interval == interval and not isinstance(config.scheduler, ReduceLROnPlateau):
                config.scheduler.step()

    def _save_best(self, trainer: Trainer) -> None:
        """Lightning's `weights_only` would bypass callbacks that change the weights, such as averaging."""
        trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=False, storage_options=_FOR_RESUMING)

    def _save_last(self, trainer: Trainer) -> None:
        """This comes before a batch, which Lightning would take for done if it were the epoch's last."""
        batches = trainer.fit_loop.epoch_loop.batch_progress
        is_last, batches.is_last_batch = batches.is_last_batch, False
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)  # with the optimiser's state
        batches.is_last_batch = is_last
        self._saved = self.progress.seconds


class AtomicCheckpoints(TorchCheckpointIO):
    """Saves checkpoints so that a kill or a full disk leaves the previous one."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Save all but the entries that `storage_options` lists."""
        with buffered(Path(path)) as buffer:
            torch.save(
                {key: each for key, each in checkpoint.items() if key not in (storage_options or ())}, buffer
            )
