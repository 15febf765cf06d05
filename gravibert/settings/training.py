"""The settings of training and scoring, and of the commands that do them."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from gravibert.errors import one_of, positive, require
from gravibert.settings.components import TASKS, component, find_class, task_name
from gravibert.settings.data import Data, Protocol
from gravibert.settings.digests import later
from gravibert.settings.model import Flow, Inception, Model
from gravibert.settings.optim import Masking, Optim
from gravibert.settings.presets import apply_presets
from gravibert.settings.trainer import Logger, Trainer

MAX_PASSES = 10_000  # of MC dropout; the sampling error of a mean is then 1% of the passes' spread

_INSTEAD = dict.fromkeys(("detector", "snr", "noise"), "; see the observing settings") | {
    "optim.epochs": " beside optim.steps or budget_minutes; set them to null"
}


@dataclass
class Scoring:
    """How a model is scored on the test set, and where that goes.

    Attributes:
        mc_passes: The MC-dropout passes for each test signal.
        floor: Also compute the Bayes floor: the error of the exact posterior median.
        floor_size: The number of test signals that it is computed on.
        trainer: The hardware.
        logger: Where metrics are logged.
        run_dir: The run's folder. `None` is a folder in `runs_dir` that is named for the settings.
        runs_dir: Where such folders go.
    """

    mc_passes: int = 100
    floor: bool = False
    floor_size: int = 2000
    trainer: Trainer = field(default_factory=Trainer)
    logger: Logger = field(default_factory=Logger)
    run_dir: str | None = None
    runs_dir: str = "runs"

    def __post_init__(self) -> None:
        apply_presets(self, "trainer", "logger")
        positive(self, "", "mc_passes", MAX_PASSES)
        require(self.floor_size >= 2, "floor_size must be at least 2")


@dataclass
class Source:
    """What a pretraining run was trained on, where that differs from the fine-tune."""

    detector: str | None = None
    approximant: str | None = None


@dataclass
class Train(Scoring, Data):
    """The settings of `python -m gravibert.train`, beside those of `Data` and `Scoring`.

    Attributes:
        task: `regress`, `pretrain`, `denoise`, `posterior`, or a subclass of `Task` as package.module.Class.
        model: The network.
        flow: The head of `task=posterior`.
        optim: The optimiser, its schedule and the length of training.
        budget_minutes: Training time, in place of epochs. With `optim.steps`, the first to run out ends it.
        masking: The spans that `task=pretrain` hides.
        pretrained: A checkpoint to take the backbone from, or `auto` for the pretraining run that matches.
        source: What that run was trained on, where it differs from this one.
        pretrain_steps: Pretrain for so many steps first, in this same command.
        seed: Of the weights, the order of the signals, fresh noise and masks.
        task_args: Keyword arguments for the task's class.
        optimizer: A subclass of torch's `Optimizer` and its arguments, in place of `optim.name`.
        scheduler: A subclass of torch's `LRScheduler` and its arguments, in place of warm-up and cosine.
            Its further key `interval` is `epoch`, the default, or `step`.
        callbacks: Lightning callbacks, each under a name of your choice, with its class and arguments.
        metric: The validation metric that the command returns to a Hydra sweeper.
    """

    task: str = "regress"
    model: Model = field(default_factory=lambda: Model(inception=Inception()))
    flow: Flow | None = later()
    optim: Optim = field(default_factory=Optim)
    budget_minutes: float | None = None
    masking: Masking = field(default_factory=Masking)
    pretrained: str | None = None
    source: Source = field(default_factory=Source)
    pretrain_steps: int | None = None
    seed: int = 0
    task_args: dict[str, Any] = later({})
    optimizer: Any = later()
    scheduler: Any = later()
    callbacks: dict[str, Any] = later({})
    metric: str = "val/loss"

    def __post_init__(self) -> None:
        Data.__post_init__(self)
        Scoring.__post_init__(self)
        apply_presets(self, "model")
        task_name(self.task)
        self.optimizer = component("optimizer", self.optimizer)
        self.scheduler = component("scheduler", self.scheduler)
        self.callbacks = {
            name: component(f"callbacks.{name}", each) for name, each in self.callbacks.items() if each
        }
        one_of("scheduler.interval", (self.scheduler or {}).get("interval", "epoch"), "epoch", "step")
        require(self.metric.startswith("val/"), "metric must be a validation metric, such as val/mae/mass_1")
        positive(self, "", "budget_minutes pretrain_steps")
        require(0 <= self.seed < 2**32, "seed must be in [0, 2^32)")
        require(not (self.pretrained and self.pretrain_steps), "give pretrained or pretrain_steps, not both")
        require(
            self.task == "regress" or self.task not in TASKS or not (self.floor or self.pretrain_steps),
            "floor and pretrain_steps go with task=regress",
        )
        require(self.one_detector or not self.floor, "floor needs gravibert's simulations of one detector")
        require(
            self.one_detector or self.pretrained != "auto",
            "with dataset or protocol=lvk, give pretrained the run's folder",
        )
        self._check_band()
        self._check_lvk()
        where = "with dataset=FILE" if self.labelled else "under protocol=lvk"
        for name in ("detector", *self.unused) if self.unused else ():
            hint = "" if self.labelled else _INSTEAD.get(name, "")
            require(
                attrgetter(name)(self) == attrgetter(name)(Train()), f"{name} has no effect {where}{hint}"
            )

    def _check_band(self) -> None:
        matched, inception = self.model.matched, self.model.inception
        tops = {
            "matched.lowpass": matched.lowpass if matched else None,
            "inception.whiten_below": inception.whiten_below if inception else None,
        }
        for name, top in tops.items():
            require(
                top is None or top > self.protocol.highpass, f"model.{name} must exceed protocol.highpass"
            )

    def _check_lvk(self) -> None:
        if self.observing is None:
            require(self.flow is None, "model=lvk needs protocol=lvk; see +experiment=posterior_lvk")
            require(
                self.task != "posterior", "task=posterior needs protocol=lvk; see +experiment=posterior_lvk"
            )
        else:
            if self.task in TASKS:
                one_of("under protocol=lvk, task", self.task, "posterior", "pretrain")
            require(self.model.matched and self.flow, "protocol=lvk needs model=lvk")
            require(
                self.task == "pretrain" or not self.observing.strain_dir,
                "observing.strain_dir has no labels, so it goes with task=pretrain",
            )

    @property
    def needs_clean(self) -> bool:
        """Whether the task wants each batch's signals without their noise, too."""
        return getattr(find_class("task", task_name(self.task)), "needs_clean", False)

    @property
    def step_size(self) -> int:
        """The signals behind one step of the optimiser."""
        return self.optim.batch_size * self.trainer.extra.get("accumulate_grad_batches", 1)

    def limited(self, part: str, count: int) -> int:
        """`fast_dev_run` and `limit_test_batches` cut the data set, so that less is simulated and tested."""
        limit = self.trainer.extra.get("limit_test_batches") if part == "test" else None
        limit = int(self.trainer.extra.get("fast_dev_run", 0)) or limit
        if limit is None:
            return count
        return min(count, max(round(limit * (count if isinstance(limit, float) else self.step_size)), 2))

    @property
    def unused(self) -> list[str]:
        """The settings that the data leave without effect. They are refused, and are not recorded."""
        if self.labelled:
            return ["detector", "approximant", "snr", "floor_size", "source"]
        if self.observing is None:
            return []
        names = ["snr", "noise", "mc_passes", "floor_size", "source", "model.quantiles"]
        names += ["protocol.mass_step", "protocol.spin_steps"]
        names += ["masking"] if self.task == "posterior" else []
        names += ["optim.epochs"] if self.optim.steps or self.budget_minutes else []
        return names


@dataclass
class Evaluate(Scoring):
    """The settings of `python -m gravibert.evaluate`. What is `None` is taken from the checkpoint."""

    checkpoint: str | None = None
    detector: str | None = None
    approximant: str | None = None
    protocol: Protocol | None = None
    snr: float | None = None
    test_size: str | None = None
    dataset: Any = later()
    imports: list[str] = later([])  # modules that define the checkpoint's own front end or data set
    cache_dir: str = "cache"
    workers: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        apply_presets(self, "detector", "approximant", "protocol")
        require(self.checkpoint, "say which model to score: checkpoint=FILE")


@dataclass
class Tables:
    """The settings of `python -m gravibert.tables`."""

    results: str = "runs/results/compact"
    published: str = "experiments/published.yaml"
    out_dir: str = "runs/tables"
    logger: Logger = field(default_factory=Logger)
