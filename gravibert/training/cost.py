"""What training will cost on this machine, from timing a few passes."""

import logging
from copy import deepcopy
from timeit import timeit

import numpy as np
import torch

from gravibert.console import duration
from gravibert.data.corpus import Corpus
from gravibert.settings import Train
from gravibert.tasks.task import Task
from gravibert.training.schedule import epoch_steps, planned_steps, planned_validations

log = logging.getLogger(__name__)

_LONG = 6 * 3600  # seconds on a CPU, past which the user is told of quicker ways
_ADVICE = """\
That is long for a CPU. Ctrl-C stops it, and the same command resumes it. Instead, you could run
  python -m gravibert.train +experiment=quickstart               every stage, in a few minutes
  python -m gravibert.train +experiment=fast budget_minutes=15   the most accurate model for that time
or add model=compact to this command, or run it on a GPU."""


def announce_training(task: Task, dataset: Corpus, device: torch.device) -> None:
    """Log the model's size and how long it will take to train and test on this device."""
    settings, parameters = task.settings, sum(each.numel() for each in task.parameters())
    where = "CPU" if device.type == "cpu" else "GPU"
    what = f"Training: model '{settings.model.name}' of {parameters:,} parameters, on the {where}"
    if settings.budget_minutes:
        log.info("%s, for %s", what, duration(60 * settings.budget_minutes))
        return
    training, testing = (
        seconds_per_signal(task, dataset, device) * np.array(workload(settings, dataset))
    ).tolist()
    steps = planned_steps(settings, epoch_steps(settings, dataset.counts["train"]))
    log.info(
        "%s: %s steps, about %s, then %s to test", what, f"{steps:,}", duration(training), duration(testing)
    )
    if device.type == "cpu" and training + testing > _LONG:
        log.info(_ADVICE)


def workload(settings: Train, dataset: Corpus) -> tuple[float, float]:
    """Training and testing, in units of one signal's training step.

    A forward pass is about a third of that, and the encoder, which MC passes repeat, half of a forward pass.
    """
    counts, per_epoch = dataset.counts, epoch_steps(settings, dataset.counts["train"])
    trained = planned_steps(settings, per_epoch) * min(settings.step_size, counts["train"])
    validated = planned_validations(settings, per_epoch) * counts["val"]
    passes = settings.mc_passes / 2 if settings.task == "regress" and not settings.model.quantiles else 1
    return (trained + validated / 3) / settings.trainer.processes, counts["test"] * passes / 3


def seconds_per_signal(task: Task, dataset: Corpus, device: torch.device) -> float:
    """Time forward and backward passes, on more signals until that takes long enough to tell."""
    task, batch_size = deepcopy(task).to(device), task.settings.optim.batch_size

    def step() -> None:
        for part in task.passes(batch):
            with task.autocast():
                loss = task.loss(part)
            loss.backward()
            loss.item()  # waits for a GPU

    count = 2
    while True:
        batch = dataset.stand_in(count).to(task.device)
        step()  # the first of each size chooses kernels
        if (seconds := timeit(step, number=1)) > 0.1 or count >= batch_size:
            return seconds / count
        count = min(4 * count, batch_size)
