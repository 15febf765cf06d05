"""The settings of simulation, training and evaluation: Hydra's schemas, and plain arguments in a notebook.

Nothing heavy is imported here, so a bad value is refused at once.
"""

import math
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from gravibert.errors import require

MAX_WAVEFORMS = 10_000_000
MAX_BINARIES = 2_000_000  # under protocol=lvk, which holds them in memory
MAX_SAMPLES, MAX_RATE, MAX_SECONDS = 262_144, 65_536, 128

#: Where and how a run happens. These cannot change its result beyond rounding.
INCIDENTAL = ("run_dir", "runs_dir", "cache_dir", "workers", "trainer", "logger")


def _one_of(name: str, value: str, *choices: str) -> None:
    require(value in choices, f"{name} must be {' or '.join(choices)}, not '{value}'")


def _positive(settings: object, prefix: str, names: str) -> None:
    for name in names.split():
        value = getattr(settings, name)
        for each in value if isinstance(value, list) else [value]:
            require(each is None or 0 < each < math.inf, f"{prefix}{name} must be positive, not {value}")


def parse_count(name: str, text: str) -> int | None:
    """A number of signals; `None` for all there are.

    >>> parse_count("size", "20k"), parse_count("size", "300"), parse_count("size", "all")
    (20000, 300, None)
    """
    if text == "all":
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([km]?)", str(text).lower())
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0
    require(count >= 2, f"{name} must be 'all' or at least 2, as in 300 or 20k, not '{text}'")
    return count


@dataclass
class Protocol:
    """Which binaries there are, and how each is placed in its window."""

    name: str = "blind"
    sampling: str = "prior"
    mass_min: float = 5.0
    mass_max: float = 150.0
    min_mass_ratio: float = 0.1
    spin_max: float = 0.4
    mass_step: float = 5.0  # grid only
    spin_steps: int = 15  # grid only
    count: int = 100_000  # prior only
    seed: int = 0  # of the draw, the split and all fixed noise
    sample_rate: int = 4096
    samples: int = 4096
    highpass: float = 20.0
    time_shift: float = 0.1  # blind only

    def __post_init__(self) -> None:
        _one_of("protocol.name", self.name, "blind", "paper", "lvk")
        _one_of("protocol.sampling", self.sampling, "prior", "grid")
        _positive(self, "protocol.", "mass_min mass_max mass_step spin_steps count sample_rate highpass")
        require(
            self.mass_min < self.mass_max,
            f"the mass range is empty: protocol.mass_min {self.mass_min:g}, mass_max {self.mass_max:g}",
        )
        require(0 <= self.min_mass_ratio < 1, "protocol.min_mass_ratio must be in [0, 1)")
        require(0 <= self.spin_max < 1, "protocol.spin_max must be in [0, 1)")
        require(self.seed >= 0, "protocol.seed must not be negative")
        require(
            0 < self.samples <= MAX_SAMPLES and self.samples % 256 == 0,
            f"protocol.samples must be a multiple of 256 up to {MAX_SAMPLES}",
        )
        require(self.sample_rate <= MAX_RATE, f"protocol.sample_rate must be at most {MAX_RATE}")
        require(
            self.duration <= MAX_SECONDS, f"a window lasts at most {MAX_SECONDS} s, not {self.duration:g}"
        )
        for name in (each.name for each in fields(self) if each.type is float):
            setattr(self, name, float(getattr(self, name)))  # 5 and 5.0 must give one cache key
        require(self.highpass < self.sample_rate / 4, "protocol.highpass must be below sample_rate / 4")
        require(0 <= self.time_shift < self.duration / 2, "protocol.time_shift must be under half the window")
        if self.name == "lvk":
            fixed = asdict(Protocol(sample_rate=1024, samples=1024, count=self.count, seed=self.seed))
            for name in (name for name in fixed if name != "name"):
                require(
                    getattr(self, name) == fixed[name],
                    f"protocol.{name} is fixed under protocol=lvk, whose prior is that of infer",
                )

    @property
    def padded(self) -> bool:
        return self.name == "paper"

    @property
    def duration(self) -> float:
        return self.samples / self.sample_rate


@dataclass
class Observing:
    """Under `protocol=lvk`: how LIGO and Virgo observe. Each draw lies between two of the named curves."""

    ligo_curves: list[str] = field(
        default_factory=lambda: [
            f"aLIGO_{era}" for era in ("early", "mid", "late", "O4_high", "ZERO_DET_high_P")
        ]
    )
    virgo_curves: list[str] = field(default_factory=lambda: ["aLIGO_early", "AdV"])
    min_snr: float = 7.5  # observed, over the network
    max_snr: float = 40.0
    strain_dir: str | None = None  # real, unlabelled strain to pretrain on, in place of simulations

    def __post_init__(self) -> None:
        require(self.ligo_curves and self.virgo_curves, "observing needs ligo_curves and virgo_curves")
        require(7 <= self.min_snr < self.max_snr <= 200, "observing needs 7 <= min_snr < max_snr <= 200")


@dataclass
class Flow:
    """The posterior head: affine couplings over a mixture of Gaussians."""

    components: int = 8
    couplings: int = 2
    widths: list[int] = field(default_factory=lambda: [64, 64])

    def __post_init__(self) -> None:
        _positive(self, "flow.", "components couplings widths")


@dataclass
class Inception:
    """The paper's feature extractor. The defaults are its Table 10."""

    whiten_below: float | None = None  # Hz: whiten the strain and resample it to twice this; None: raw strain
    stem_channels: int = 64
    stem_kernel: int = 7
    stem_stride: int = 1
    branch_channels: list[int] = field(default_factory=lambda: [32, 48, 64])
    modules_per_block: int = 3
    bottleneck: int = 32
    kernels: list[int] = field(default_factory=lambda: [10, 20, 40])

    def __post_init__(self) -> None:
        _positive(self, "model.inception.", " ".join(each.name for each in fields(self)))
        require(self.branch_channels and self.kernels, "model.inception needs branch_channels and kernels")


@dataclass
class Matched:
    """A front end of matched filters, chosen from the training signals."""

    templates: int = 96
    components: int = 96
    bands: int = 32
    lowpass: float = 512.0

    def __post_init__(self) -> None:
        _positive(self, "model.matched.", "templates components bands lowpass")


@dataclass
class Model:
    """One front end, the transformer and the head."""

    name: str = "paper"
    inception: Inception | None = None
    matched: Matched | None = None
    width: int = 256
    layers: int = 4
    heads: int = 4
    feedforward: int = 512
    norm_first: bool = False
    dropout: float = 0.1
    head_widths: list[int] = field(default_factory=lambda: [256, 64])
    quantiles: bool = False  # predict the median and intervals with the pinball loss, not the mean with MSE

    def __post_init__(self) -> None:
        _positive(self, "model.", "width layers heads feedforward head_widths")
        require(
            (self.inception is None) != (self.matched is None), "a model has inception or matched, not both"
        )
        require(self.width % (2 * self.heads) == 0, "model.width must be an even multiple of model.heads")
        require(0 <= self.dropout < 1, "model.dropout must be in [0, 1)")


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
        _one_of("optim.name", self.name, "adamw", "muon", "auto")
        _positive(self, "optim.", "lr clip batch_size epochs steps validations")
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
        _one_of("trainer.accelerator", self.accelerator, "auto", "cpu", "cuda")
        _one_of("trainer.precision", self.precision, "auto", "float32", "bf16")
        _positive(self, "trainer.", "devices micro_batch checkpoint_seconds")


@dataclass
class Logger:
    """Weights & Biases. `auto` is online if a key is set, else offline."""

    mode: str = "auto"
    project: str = "gravibert"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _one_of("logger.mode", self.mode, "auto", "offline", "disabled")


@dataclass
class Data:
    """A data set."""

    detector: str = "ET_B"  # a noise curve's name or file
    approximant: str = "SEOBNRv4"
    protocol: Protocol = field(default_factory=Protocol)
    snr: float = 10.0
    size: str = "all"
    val_size: str = "all"
    test_size: str = "all"
    noise: str = "fresh"
    observing: Observing | None = None
    cache_dir: str = "cache"
    workers: int | None = None  # processes that simulate; None: one a core

    def __post_init__(self) -> None:
        _one_of("noise", self.noise, "fresh", "fixed")
        _positive(self, "", "snr workers")
        require(
            (self.protocol.name == "lvk") == (self.observing is not None),
            "the observing settings go with protocol=lvk",
        )
        for name in "size", "val_size", "test_size":
            parse_count(name, getattr(self, name))

    @property
    def needs_clean(self) -> bool:
        """Whether batches must carry the signals without their noise."""
        return False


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
        _positive(self, "", "mc_passes")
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
        _one_of("task", self.task, "regress", "pretrain", "denoise", "posterior")
        _positive(self, "", "budget_minutes pretrain_steps")
        require(0 <= self.seed < 2**32, "seed must be in [0, 2^32)")
        require(not (self.pretrained and self.pretrain_steps), "give pretrained or pretrain_steps, not both")
        require(
            self.task == "regress" or not (self.floor or self.pretrain_steps),
            "floor and pretrain_steps go with task=regress",
        )
        if self.observing is None:
            require(self.flow is None, "model=lvk needs protocol=lvk; see +experiment=posterior_lvk")
            require(
                self.task != "posterior", "task=posterior needs protocol=lvk; see +experiment=posterior_lvk"
            )
        else:
            _one_of("under protocol=lvk, task", self.task, "posterior", "pretrain")
            require(self.model.matched and self.flow, "protocol=lvk needs model=lvk")
            for name in "snr", "detector", "noise":
                require(
                    getattr(self, name) == getattr(Data, name),
                    f"{name} has no effect under protocol=lvk; see the observing settings",
                )
            require(self.pretrained != "auto", "under protocol=lvk, give pretrained the run's folder")
            require(
                self.task == "pretrain" or not self.observing.strain_dir,
                "observing.strain_dir has no labels, so it goes with task=pretrain",
            )

    @property
    def needs_clean(self) -> bool:
        return self.task == "denoise"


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
        require(self.checkpoint, "say which model to score: checkpoint=FILE")


@dataclass
class Tables:
    """The settings of `python -m gravibert.tables`."""

    results: str = "runs/results/compact"
    published: str = "experiments/published.yaml"
    out_dir: str = "runs/tables"
    logger: Logger = field(default_factory=Logger)


def essential(settings: Any) -> dict[str, Any]:
    """The settings that can change a result, as builtins. An unused section is left out."""
    unused = [name for name in ("observing", "flow") if getattr(settings, name, None) is None]
    return {key: value for key, value in asdict(settings).items() if key not in (*INCIDENTAL, *unused)}
