"""A training run, from its settings to a finished folder."""

import logging
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.multiprocessing import ProcessRaisedException

from gravibert.data.cache.workers import end_with_launcher
from gravibert.data.corpus import PARTS, Corpus
from gravibert.data.module import StrainDataModule
from gravibert.data.signals import Dataset
from gravibert.errors import GravibertError, require
from gravibert.nn.hardware import choose_device, memory_advice
from gravibert.settings import Train
from gravibert.storage.folder import claim
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import Checkpoint, read_checkpoint
from gravibert.training import cost, memory, pretrained, scoring
from gravibert.training.display import Display
from gravibert.training.floor import prepare_floor
from gravibert.training.hardware import as_begun
from gravibert.training.plan import OUTPUTS, Plan, plan_training
from gravibert.training.schedule import AtomicCheckpoints, Progress, Schedule
from gravibert.training.simulation import announce_simulation
from gravibert.training.tracking import log_results, tolerated, tracked

log = logging.getLogger(__name__)

TASKS = {
    "pretrain": "gravibert.tasks.pretraining:Pretraining",
    "denoise": "gravibert.tasks.denoising:Denoising",
    "regress": "gravibert.tasks.regression:Regression",
    "posterior": "gravibert.tasks.posterior:PosteriorEstimation",
}


def make_task(settings: Train, record: dict[str, Any] | None = None) -> Task:
    """Only the task that is asked for is imported, so that the others' libraries need not be there."""
    return resolve_name(TASKS[settings.task])(settings, record)


def train(settings: Train, overrides: Sequence[str] = ()) -> Path:
    """Run or resume, and return the run's folder. `overrides` only serve to word a command for the user."""
    end_with_launcher()
    plan = plan_training(settings, overrides)
    if plan.finished:
        log.info("This run is finished already.")
    else:
        _run(plan, settings, choose_device(settings.trainer.accelerator))
    if settings.task == "pretrain" and settings.observing is None:
        pretrained.register(settings, plan.folder)
    return plan.folder


@memory_advice()
def _run(plan: Plan, settings: Train, device: torch.device) -> None:
    dataset, folder, parent = plan.dataset, plan.folder, plan.parent
    wanted, there = settings.trainer.devices, torch.cuda.device_count()
    require(
        device.type == "cpu" or wanted <= there,
        f"trainer.devices is {wanted}, but torch finds {there} GPU(s)",
    )
    task = _sized_task(plan, settings, device)
    announce_simulation(dataset, PARTS, settings.floor)
    cost.announce_training(task, dataset, device)
    with claim(folder, plan.record, OUTPUTS) as unfinished:
        if not unfinished:
            return
        _open_data(dataset, settings)
        if settings.pretrain_steps:
            parent = _pretrain_first(settings, folder, device)
        with tracked(settings.logger, folder, plan.kind, plan.record) as run:
            last = _fit(task, dataset, parent, folder, device, run)
            tester = replace(task.settings.trainer, micro_batch=settings.trainer.micro_batch)
            task.settings = replace(settings, trainer=tester)  # a test needs no memory for gradients
            log_results(run, _score(task, dataset, folder, last), folder)


def _sized_task(plan: Plan, settings: Train, device: torch.device) -> Task:
    """The task, with the pass and precision that its run began with, or else a pass that fits the memory."""
    settings = replace(settings, trainer=as_begun(settings.trainer, plan.folder))
    available = memory.total_memory(device, settings.trainer.devices)
    memory.check_weights(settings.model, settings.protocol, available)
    torch.manual_seed(settings.seed)
    task = make_task(settings, plan.record)
    task.settings = replace(settings, trainer=memory.sized(task, plan.dataset, device, available))
    return task


def _open_data(dataset: Corpus, settings: Train) -> None:
    """Make and check all that the run will take from the cache, so that nothing there fails it later."""
    dataset.simulate()
    if isinstance(dataset, Dataset):
        for part in PARTS:
            dataset.open(part)
        if settings.floor:
            prepare_floor(dataset, min(settings.floor_size, dataset.counts["test"]))


def _pretrain_first(settings: Train, folder: Path, device: torch.device) -> Checkpoint:
    optim = replace(settings.optim, steps=settings.pretrain_steps)
    stage = replace(settings, pretrain_steps=None, budget_minutes=None, floor=False, task="pretrain")
    stage = replace(stage, optim=optim, run_dir=str(folder / "pretrain"))
    if not (plan := plan_training(stage)).finished:
        log.info("Pretraining first")
        _run(plan, stage, device)
    return read_checkpoint(plan.folder)


def _fit(
    task: Task, dataset: Corpus, parent: Checkpoint | None, folder: Path, device: torch.device, run: Any
) -> Checkpoint:
    """Train to the end, and return the last checkpoint."""
    settings, last, start = task.settings, folder / "last.ckpt", time.monotonic()
    if last.exists():
        stopped = read_checkpoint(last)
        if (progress := _progress(stopped)).fraction == 1:
            return stopped
        log.info("Resuming at %.0f%%", 100 * progress.fraction)
    else:
        if parent is not None:
            log.info("Starting from %s", parent.path)
            parent.restore(task.backbone, "backbone.")
        torch.manual_seed(settings.seed)
        task.adapt(dataset.open("train"), from_scratch=parent is None)
    schedule = Schedule(settings, dataset.counts["train"], folder, spent=time.monotonic() - start)
    data = StrainDataModule(
        dataset, settings.optim.batch_size, settings.seed, settings.trainer.loader_workers
    )
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", module="lightning"
            )  # advice on settings that are deliberate here
            trainer = _trainer(settings, schedule, device, run)
            trainer.fit(task, data, ckpt_path=last if last.exists() else None, weights_only=True)
    except SIGTERMException:  # which would end with status 0
        raise SystemExit(f"Stopped by SIGTERM; the same command resumes {folder}") from None
    except ProcessRaisedException as error:  # all that comes back from a DDP process is its traceback
        kind, _, message = str(error).strip().splitlines()[-1].partition(": ")
        if kind.startswith("gravibert.errors"):
            raise GravibertError(message) from None
        if kind.endswith("OutOfMemoryError"):
            raise torch.OutOfMemoryError(message) from None
        raise
    return read_checkpoint(last)


class _Logger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with tolerated():
            super().log_metrics(metrics, step)


def _trainer(settings: Train, schedule: Schedule, device: torch.device, run: Any) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator=device.type,
        devices=settings.trainer.devices,
        strategy="ddp_spawn" if settings.trainer.devices > 1 else "auto",  # `ddp` would replay a whole sweep
        use_distributed_sampler=False,
        plugins=[AtomicCheckpoints(), LightningEnvironment()],  # under Slurm too, the schedule resumes
        callbacks=[schedule, Display(schedule)],
        logger=_Logger(experiment=run) if run is not None else False,
        log_every_n_steps=10,
        max_epochs=-1,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=schedule.folder,
    )


def _progress(last: Checkpoint) -> Progress:
    return Progress(**last.content["callbacks"]["Schedule"])


def _score(task: Task, dataset: Corpus, folder: Path, last: Checkpoint) -> dict[str, Any]:
    """Test the run's best checkpoint."""
    best, progress, steps = read_checkpoint(folder), _progress(last), last.content["global_step"]
    facts = last.content["trained_with"] | {
        "train_seconds": progress.seconds,
        "training_signals": dataset.counts["train"],
        "steps": steps,
        "signals_seen": steps * min(task.settings.optim.batch_size, dataset.counts["train"]),
        "best_step": best.content["global_step"],
        "history": progress.history,
    }
    results = scoring.test(task, best, dataset)
    return scoring.finish(folder, *results, facts, task.record)
