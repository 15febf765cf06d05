"""A training run, from its settings to a finished folder."""

import logging
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from gravibert.checkpoint import Checkpoint, read_checkpoint
from gravibert.data.module import StrainDataModule
from gravibert.data.signals import PARTS, Dataset
from gravibert.errors import GravibertError, require
from gravibert.folder import claim, is_finished
from gravibert.nn.hardware import choose_device
from gravibert.runs import cost, identity, pretrained, scoring
from gravibert.runs.simulation import announce_simulation
from gravibert.runs.tracking import log_results, tracked
from gravibert.settings import Train
from gravibert.tasks.display import Display
from gravibert.tasks.pretraining import Pretraining
from gravibert.tasks.regression import Regression
from gravibert.tasks.schedule import AtomicCheckpoints, Progress, Schedule
from gravibert.tasks.task import Task

log = logging.getLogger(__name__)

TASKS: dict[str, type[Task]] = {"pretrain": Pretraining, "regress": Regression}
OUTPUTS = "best.ckpt", "last.ckpt", *scoring.OUTPUTS


def train(settings: Train, overrides: Sequence[str] = ()) -> Path:
    """Run or resume, and return the run's folder. `overrides` only serve to word a command for the user."""
    dataset, device = Dataset(settings), choose_device(settings.trainer.accelerator)
    fewest = min(settings.optim.batch_size, dataset.counts["train"], dataset.counts["val"])
    require(
        fewest >= 2 * settings.trainer.devices,
        "each device needs two signals of a batch and of the validation set",
    )
    parent = _parent(settings, dataset, overrides)
    record = identity.record(replace(settings, pretrained=None), dataset, parent)
    kind = (
        "pretrain"
        if settings.task == "pretrain"
        else "finetune"
        if parent or settings.pretrain_steps
        else "scratch"
    )
    folder = identity.run_folder(settings, kind, settings.model.name, record)
    if is_finished(folder, record, OUTPUTS):
        log.info("This run is finished already.")
    else:
        torch.manual_seed(settings.seed)
        task = TASKS[settings.task](settings, record)
        announce_simulation(dataset, PARTS, settings.floor)
        cost.announce_training(task, dataset, device)
        with claim(folder, record):
            dataset.simulate()
            if settings.pretrain_steps:
                parent = read_checkpoint(train(_pretraining_stage(settings, folder)))
            with tracked(settings.logger, folder, kind, record) as run:
                progress = _fit(task, dataset, parent, folder, device, run)
                metrics = scoring.score_training(task, dataset, folder, progress)
                log_results(run, metrics, folder / "report.html")
    if settings.task == "pretrain":
        pretrained.register(settings, folder)
    return folder


def _parent(settings: Train, dataset: Dataset, overrides: Sequence[str]) -> Checkpoint | None:
    if not settings.pretrained:
        return None
    parent = read_checkpoint(
        pretrained.find(settings, overrides) if settings.pretrained == "auto" else settings.pretrained
    )
    pretrained.check_backbone(parent, settings)
    pretrained.check_unseen(parent, dataset)
    log.info("Starting from %s", parent.path)
    return parent


def _pretraining_stage(settings: Train, folder: Path) -> Train:
    log.info("Pretraining first")
    optim = replace(settings.optim, steps=settings.pretrain_steps)
    once = {"pretrain_steps": None, "budget_minutes": None, "floor": False}
    return replace(settings, task="pretrain", optim=optim, run_dir=str(folder / "pretrain"), **once)  # type: ignore[arg-type]


def _fit(
    task: Task, dataset: Dataset, parent: Checkpoint | None, folder: Path, device: torch.device, run: Any
) -> Progress:
    settings, last, start = task.settings, folder / "last.ckpt", time.monotonic()
    if last.exists():
        if (progress := _progress(last)).fraction == 1:
            return progress
        log.info("Resuming at %.0f%%", 100 * progress.fraction)
    else:
        if parent is not None:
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
    except SIGTERMException:
        raise GravibertError(f"stopped by SIGTERM; the same command resumes {folder}") from None
    except torch.OutOfMemoryError:
        raise GravibertError("the GPU is out of memory; set trainer.micro_batch=32, or lower") from None
    return _progress(last)


def _trainer(settings: Train, schedule: Schedule, device: torch.device, run: Any) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator=device.type,
        devices=settings.trainer.devices,
        strategy="ddp_spawn" if settings.trainer.devices > 1 else "auto",  # `ddp` would replay a whole sweep
        use_distributed_sampler=False,
        plugins=[AtomicCheckpoints(), LightningEnvironment()],  # under Slurm too, the schedule resumes
        callbacks=[schedule, Display(schedule)],
        logger=WandbLogger(experiment=run) if run is not None else False,
        log_every_n_steps=10,
        max_epochs=-1,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=schedule.folder,
    )


def _progress(last: Path) -> Progress:
    return Progress(**read_checkpoint(last).content["callbacks"]["Schedule"])
