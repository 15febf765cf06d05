"""A training run, from its settings to a finished folder."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.multiprocessing import ProcessRaisedException

from gravibert.data.cache.workers import end_with_launcher
from gravibert.data.corpus import PARTS, Corpus
from gravibert.data.module import StrainDataModule
from gravibert.errors import GravibertError, InputError, require
from gravibert.nn.hardware import choose_device, memory_advice
from gravibert.nn.heads.regressor import Regressor
from gravibert.settings import Train
from gravibert.settings.components import TARGET, construct, task_name
from gravibert.storage.folder import claim
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import Checkpoint, read_checkpoint
from gravibert.training import cost, memory, pretrained, scoring
from gravibert.training.floor import prepare_floor
from gravibert.training.hardware import as_begun
from gravibert.training.plan import OUTPUTS, Plan, plan_training
from gravibert.training.schedule import Progress, Schedule
from gravibert.training.simulation import announce_simulation
from gravibert.training.tracking import log_results, other_loggers, tolerated, tracked
from gravibert.training.trainer import cluster_of, make_trainer

log = logging.getLogger(__name__)


def make_task(settings: Train) -> Task:
    """The task that the settings name. One that sets no `network` gets that of the regression."""
    task = construct("task", {TARGET: task_name(settings.task)} | settings.task_args, Task, settings)
    if not list(task.parameters()):
        task.network = Regressor(settings.model, settings.protocol, len(settings.target_names))
    return task


def train(settings: Train, overrides: Sequence[str] = ()) -> Path:
    """Run or resume, and return the run's folder. `overrides` only serve to word a command for the user."""
    end_with_launcher()
    plan = plan_training(settings, overrides)
    if plan.finished:
        log.info("This run is finished already.")
    else:
        _run(plan, settings, choose_device(settings.trainer.accelerator))
    if settings.task == "pretrain" and settings.one_detector:
        pretrained.register(settings, plan.folder)
    return plan.folder


@memory_advice()
def _run(plan: Plan, settings: Train, device: torch.device) -> None:
    """All that can be checked is checked before the folder is made. Only the first node writes to it."""
    dataset, folder = plan.dataset, plan.folder
    wanted, there = settings.trainer.devices, torch.cuda.device_count()
    require(
        device.type == "cpu" or wanted <= there,
        f"trainer.devices is {wanted}, but torch finds {there} GPU(s)",
    )
    settings = replace(settings, protocol=dataset.protocol)
    task = _sized_task(plan, settings, device)
    with _lightning_failures(folder):
        trainer = make_trainer(task.settings, Schedule(task.settings, folder), device)
    loggers = other_loggers(settings.logger, folder)
    announce_simulation(dataset, PARTS, settings.floor)
    cost.announce_training(task, dataset, device)
    if cluster_of(settings).node_rank() > 0:
        _fit(task, trainer, dataset, _prepared(plan, settings, device))
        return
    with claim(folder, plan.record, OUTPUTS) as unfinished:
        if not unfinished:
            return
        parent = _prepared(plan, settings, device)
        with tracked(settings.logger, folder, plan.kind, plan.record) as run:
            trainer.loggers = loggers + (
                [] if run is None else [_WandbLogger(experiment=run, save_dir=folder)]
            )
            task.seen = torch.cat([dataset.seen(), *([parent.seen] if parent else [])]).unique()
            _fit(task, trainer, dataset, parent)
            tester = replace(task.settings.trainer, micro_batch=settings.trainer.micro_batch)
            task.settings = replace(settings, trainer=tester)  # a test needs no memory for gradients
            log_results(run, loggers, _score(task, dataset, folder), folder)


def _sized_task(plan: Plan, settings: Train, device: torch.device) -> Task:
    """The task, with the pass and precision that its run began with, or else a pass that fits the memory."""
    settings = replace(settings, trainer=as_begun(settings.trainer, plan.folder))
    available = memory.total_memory(device, settings.trainer.devices)
    memory.check_weights(settings.model, settings.protocol, available)
    torch.manual_seed(settings.seed)
    task = make_task(settings)
    task.record = plan.record
    task.configure_optimizers()  # which refuses an optimiser or a scheduler that cannot be made
    task.check(plan.dataset.stand_in(2))
    task.settings = replace(settings, trainer=memory.sized(task, plan.dataset, device, available))
    return task


def _prepared(plan: Plan, settings: Train, device: torch.device) -> Checkpoint | None:
    """Make the data, and return the checkpoint to start from. With `pretrain_steps`, that is trained here."""
    plan.dataset.prepare()
    if settings.floor:
        prepare_floor(plan.dataset, min(settings.floor_size, plan.dataset.counts["test"]))
    if not settings.pretrain_steps:
        return plan.parent
    extra = {key: value for key, value in settings.trainer.extra.items() if not key.startswith("max_")}
    stage = replace(
        settings,
        task="pretrain",
        task_args={},
        callbacks={},
        scheduler=None,
        trainer=replace(settings.trainer, extra=extra),
        optim=replace(settings.optim, steps=settings.pretrain_steps),
        pretrain_steps=None,
        budget_minutes=None,
        floor=False,
        run_dir=str(plan.folder / "pretrain"),
    )
    if not (first := plan_training(stage)).finished:
        log.info("Pretraining first")
        _run(first, stage, device)
    return read_checkpoint(first.folder)


def _fit(task: Task, trainer: lightning.Trainer, dataset: Corpus, parent: Checkpoint | None) -> None:
    """Train to the end: from `last.ckpt` if there is one, and else from `parent` or from scratch."""
    settings, start = task.settings, time.monotonic()
    schedule = next(each for each in trainer.callbacks if isinstance(each, Schedule))  # type: ignore[attr-defined]
    last = schedule.folder / "last.ckpt"
    if resumed := last.exists():
        if (progress := _progress(read_checkpoint(last))).fraction == 1:
            return
        log.info("Resuming at %.0f%%", 100 * progress.fraction)
    else:
        if parent is not None:
            log.info("Starting from %s", parent.path)
            parent.restore(task.backbone, "backbone.")
        torch.manual_seed(settings.seed)
        task.adapt(dataset.open("train"), from_scratch=parent is None)
    schedule.progress.seconds = time.monotonic() - start
    data = StrainDataModule(dataset, settings.step_size, settings.seed, settings.trainer.loader_workers)
    with _lightning_failures(schedule.folder):
        trainer.fit(task, data, ckpt_path=last if resumed else None, weights_only=True)


@contextmanager
def _lightning_failures(folder: Path) -> Iterator[None]:
    """Silence Lightning's advice on settings that are deliberate here, and put its failures in our words."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SIGTERMException:  # which would end with status 0
        raise SystemExit(f"Stopped by SIGTERM; the same command resumes {folder}") from None
    except SystemExit as error:  # Lightning turns Ctrl-C into this, without a word
        if isinstance(error.__context__, KeyboardInterrupt):
            raise SystemExit(f"Stopped; the same command resumes {folder} from its last checkpoint") from None
        raise
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from None
    except ProcessRaisedException as error:  # all that comes back from a DDP process is its traceback
        kind, _, message = str(error).strip().splitlines()[-1].partition(": ")
        if kind.startswith("gravibert.errors"):
            raise GravibertError(message) from None
        if kind.endswith("OutOfMemoryError"):
            raise torch.OutOfMemoryError(message) from None
        raise


class _WandbLogger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with tolerated():
            super().log_metrics(metrics, step)


def _progress(last: Checkpoint) -> Progress:
    return Progress(**last.content["callbacks"]["Schedule"])


def _score(task: Task, dataset: Corpus, folder: Path) -> dict[str, Any]:
    """Test the run's best checkpoint, write the outputs, and return the metrics."""
    best, last = read_checkpoint(folder), read_checkpoint(folder / "last.ckpt")
    progress, steps = _progress(last), last.content["global_step"]
    facts = last.content["trained_with"] | {
        "train_seconds": progress.seconds,
        "training_signals": dataset.counts["train"],
        "steps": steps,
        "signals_seen": steps * min(task.settings.step_size, dataset.counts["train"]),
        "best_step": best.content["global_step"],
        "history": progress.history,
    }
    results = scoring.with_floor(task.test(best, dataset.open("test")), dataset, task.settings)
    return scoring.finish(folder, results, facts, task.record)
