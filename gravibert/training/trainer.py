"""Lightning's `Trainer`, from the settings `trainer` and `callbacks`."""

import logging
import os
from inspect import signature
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from gravibert.errors import InputError, require, suggest
from gravibert.settings import Train
from gravibert.settings.components import TARGET, construct
from gravibert.training.display import Display
from gravibert.training.schedule import NEVER, AtomicCheckpoints, Schedule

#: Lightning's arguments that another setting stands for.
_INSTEAD = {
    "callbacks": "+callbacks.NAME._target_=CLASS",
    "logger": "logger",
    "default_root_dir": "run_dir",
    "gradient_clip_val": "optim.clip",
    "gradient_clip_algorithm": "optim.clip",
    "plugins": "trainer.precision",
    "use_distributed_sampler": "trainer.devices",
}


class Cluster(LightningEnvironment):
    """One command on each node, which starts that node's processes.

    The nodes find each other by `NODE_RANK`, `MASTER_ADDR` and `MASTER_PORT`, or else by Slurm's variables.
    Lightning's own Slurm support is not used, since it would take over the requeueing of a job.
    """

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.alone = nodes == 1
        self.slurm = not self.alone and "NODE_RANK" not in os.environ and "SLURM_NODEID" in os.environ
        require(
            self.alone or self.slurm or {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"} <= set(os.environ),
            "with trainer.num_nodes, run this command on each node, with NODE_RANK, MASTER_ADDR and"
            " MASTER_PORT set, or through srun",
        )
        require(self.node_rank() < nodes, f"this is node {self.node_rank()}, but there are only {nodes}")

    def node_rank(self) -> int:
        """This node's number. Node 0 writes the run's folder."""
        return 0 if self.alone else int(os.environ["SLURM_NODEID" if self.slurm else "NODE_RANK"])

    @property
    def main_address(self) -> str:
        return SLURMEnvironment(auto_requeue=False).main_address if self.slurm else super().main_address

    @property
    def main_port(self) -> int:
        return SLURMEnvironment(auto_requeue=False).main_port if self.slurm else super().main_port


def cluster_of(settings: Train) -> Cluster:
    """Where this command stands among the nodes of its run."""
    return Cluster(settings.trainer.extra.get("num_nodes", 1))


def make_trainer(settings: Train, schedule: Schedule, device: torch.device) -> lightning.Trainer:
    """A trainer without loggers. Making it checks the user's arguments and callbacks, and writes nothing."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
    callbacks = [_built(f"callbacks.{name}", each, Callback) for name, each in settings.callbacks.items()]
    plugins: list[Any] = [AtomicCheckpoints(), cluster_of(settings)]
    if settings.trainer.precision == "16-mixed":
        plugins.append(MixedPrecision("16-mixed", device.type, torch.amp.GradScaler(device.type)))

    def has(kind: type) -> bool:
        return any(isinstance(each, kind) for each in callbacks)

    arguments: dict[str, Any] = {
        "accelerator": device.type,
        "devices": settings.trainer.devices,
        "strategy": "ddp_spawn" if settings.trainer.processes > 1 else "auto",
        "use_distributed_sampler": False,
        "plugins": plugins,
        "callbacks": [schedule, Display(schedule), *callbacks],
        "logger": False,
        "log_every_n_steps": 10,
        "max_epochs": -1,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": has(Checkpoint),
        "enable_progress_bar": has(ProgressBar),
        "enable_model_summary": has(ModelSummary),
        "default_root_dir": schedule.folder,
    }
    if schedule.calls_validation:
        arguments |= {"val_check_interval": NEVER, "check_val_every_n_epoch": None}
    try:
        return lightning.Trainer(**arguments | _users_arguments(settings.trainer.extra))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(str(error) if isinstance(error, InputError) else f"trainer: {error}") from None


def _users_arguments(extra: dict[str, Any]) -> dict[str, Any]:
    known = signature(lightning.Trainer).parameters
    for name in extra:
        require(name in known, f"there is no setting 'trainer.{name}'{suggest(name, known)}")
        require(name not in _INSTEAD, f"in place of trainer.{name}, set {_INSTEAD.get(name)}")
    strategy = extra.get("strategy", "auto")
    require(
        not isinstance(strategy, str) or strategy == "auto" or strategy.startswith("ddp_spawn"),
        "trainer.strategy must be one of the ddp_spawn kinds, since the others would repeat a whole sweep",
    )
    ours = ("accumulate_grad_batches", *(["strategy"] if strategy == "auto" else []))  # `Train.step_size`
    return {name: _built(f"trainer.{name}", value) for name, value in extra.items() if name not in ours}


def _built(name: str, value: Any, base: type = object) -> Any:
    """A setting's value, with each dict that names a class, at any depth, replaced by an instance of it."""
    if not (isinstance(value, dict) and TARGET in value):
        return value
    return construct(name, {key: _built(f"{name}.{key}", each) for key, each in value.items()}, base)
