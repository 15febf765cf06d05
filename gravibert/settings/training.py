"""The settings of training and scoring, and of the commands that do them."""

from dataclasses import dataclass, field
from operator import attrgetter

from gravibert.errors import require
from gravibert.settings.checks import one_of, positive
from gravibert.settings.data import MAX_SAMPLES, Data, Protocol
from gravibert.settings.model import Flow, Inception, Model
from gravibert.settings.presets import apply_presets

MAX_PASSES = 10_000  # of MC dropout; the sampling error of a mean is then 1% of the passes' spread
MAX_PROCESSES = 64  # that train, and that load batches for each of those

_INSTEAD = dict.fromkeys(("detector", "snr", "noise"), "; see the observing settings") | {
    "optim.epochs": " beside optim.steps or budget_minutes; set them to null"
}


@dataclass
class Optim:
    """The optimiser and its schedule: linear warm-up, then a cosine to zero."""

    name: str = "adamw"
    lr: float = 5e-4
    weight_decay: float = 1e-2
    warmup: float = 0.1
    clip: float = 1.0
    batch_size: int = 250
    epochs: int = 120
    steps: int | None = None  # in place of epochs
    validations: int | None = None  # over the whole run; None: one an epoch

    def __post_init__(self) -> None:
        one_of("optim.name", self.name, "adamw", "muon", "auto")
        positive(self, "optim.", "lr clip batch_size epochs steps validations")
        require(self.lr <= 1e30, "optim.lr is too large for float32")
        require(0 <= self.warmup < 1, "optim.warmup must be in [0, 1)")
        require(self.weight_decay >= 0, "optim.weight_decay must not be negative")


@dataclass
class Masking:
    """The spans that pretraining hides (eq. 11)."""

    ratio: float = 0.15
    mean_length: float = 32.0

    def __post_init__(self) -> None:
        require(0 < self.ratio < 1, "masking.ratio must lie between 0 and 1")
        require(
            self.mean_length >= max(1, self.ratio / (1 - self.ratio)),
            "masking.mean_length must leave hidden and visible spans of at least one sample",
        )
        positive(self, "masking.", "mean_length", MAX_SAMPLES)


@dataclass
class Trainer:
    """The hardware."""

    accelerator: str = "auto"
    devices: int = 1
    precision: str = "auto"  # bf16 where the hardware has it, else float32
    compile: bool = False  # torch.compile: needs a compiler, and is slow to start
    micro_batch: int | None = None  # signals a forward pass; None: as many as fit in memory
    loader_workers: int | None = None  # None: none on a CPU, up to 8 beside a GPU
    checkpoint_seconds: float = 20.0

    def __post_init__(self) -> None:
        one_of("trainer.accelerator", self.accelerator, "auto", "cpu", "cuda")
        one_of("trainer.precision", self.precision, "auto", "float32", "bf16")
        positive(self, "trainer.", "micro_batch checkpoint_seconds")
        positive(self, "trainer.", "devices", MAX_PROCESSES)
        require(
            (self.loader_workers or 0) <= MAX_PROCESSES,
            f"trainer.loader_workers must be at most {MAX_PROCESSES}",
        )


@dataclass
class Logger:
    """Weights & Biases. `auto` is online if a key is set, else offline."""

    mode: str = "auto"
    project: str = "gravibert"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        one_of("logger.mode", self.mode, "auto", "offline", "disabled")


@dataclass
class Scoring:
    """How a model is scored on the test set, and where that goes."""

    mc_passes: int = 100
    floor: bool = False
    floor_size: int = 2000
    trainer: Trainer = field(default_factory=Trainer)
    logger: Logger = field(default_factory=Logger)
    run_dir: str | None = None  # None: a folder in runs_dir, named for the settings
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
    """The settings of `python -m gravibert.train`."""

    task: str = "regress"
    model: Model = field(default_factory=lambda: Model(inception=Inception()))
    flow: Flow | None = None
    optim: Optim = field(default_factory=Optim)
    budget_minutes: float | None = None  # of training, in place of epochs; with steps, whichever ends first
    masking: Masking = field(default_factory=Masking)
    pretrained: str | None = None  # a checkpoint, or 'auto' for the pretraining run that matches
    source: Source = field(default_factory=Source)
    pretrain_steps: int | None = None  # pretrain for so many steps first, in this same command
    seed: int = 0

    def __post_init__(self) -> None:
        Data.__post_init__(self)
        Scoring.__post_init__(self)
        apply_presets(self, "model")
        one_of("task", self.task, "regress", "pretrain", "denoise", "posterior")
        positive(self, "", "budget_minutes pretrain_steps")
        require(0 <= self.seed < 2**32, "seed must be in [0, 2^32)")
        require(not (self.pretrained and self.pretrain_steps), "give pretrained or pretrain_steps, not both")
        require(
            self.task == "regress" or not (self.floor or self.pretrain_steps),
            "floor and pretrain_steps go with task=regress",
        )
        matched, inception = self.model.matched, self.model.inception
        tops = {
            "matched.lowpass": matched.lowpass if matched else None,
            "inception.whiten_below": inception.whiten_below if inception else None,
        }
        for name, top in tops.items():
            require(
                top is None or top > self.protocol.highpass, f"model.{name} must exceed protocol.highpass"
            )
        if self.observing is None:
            require(self.flow is None, "model=lvk needs protocol=lvk; see +experiment=posterior_lvk")
            require(
                self.task != "posterior", "task=posterior needs protocol=lvk; see +experiment=posterior_lvk"
            )
        else:
            one_of("under protocol=lvk, task", self.task, "posterior", "pretrain")
            require(self.model.matched and self.flow, "protocol=lvk needs model=lvk")
            defaults = Train()
            for name in "detector", *self.unused:
                require(
                    attrgetter(name)(self) == attrgetter(name)(defaults),
                    f"{name} has no effect under protocol=lvk{_INSTEAD.get(name, '')}",
                )
            require(self.pretrained != "auto", "under protocol=lvk, give pretrained the run's folder")
            require(
                self.task == "pretrain" or not self.observing.strain_dir,
                "observing.strain_dir has no labels, so it goes with task=pretrain",
            )

    @property
    def needs_clean(self) -> bool:
        return self.task == "denoise"

    @property
    def unused(self) -> list[str]:
        """The settings that `protocol=lvk` leaves without effect. They are refused, and are not recorded."""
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
