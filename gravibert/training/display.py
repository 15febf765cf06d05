"""A training run on the terminal."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from gravibert.console import duration, progress_bar
from gravibert.training.schedule import Schedule


class Display(Callback):
    """A bar over the whole run, and a line for each validation. It must come after `schedule`."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._bar = progress_bar(visible=trainer.is_global_zero)
        self._task = self._bar.add_task("Training", total=100)
        self._bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        self._bar.update(self._task, completed=100 * self.schedule.progress.fraction)

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        progress = self.schedule.progress
        if trainer.is_global_zero and not trainer.sanity_checking:
            row = progress.history[-1]
            self._bar.console.out(
                f"{progress.fraction:5.0%}  step {row['step']:<7} training loss {row['train/loss']:<9.4g}"
                f" validation loss {row['val/loss']:<9.4g} {duration(progress.seconds)}",
                highlight=False,
            )

    def on_train_end(self, *_: Any) -> None:
        self._bar.stop()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "_bar"):
            self._bar.stop()
