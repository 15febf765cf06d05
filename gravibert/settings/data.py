"""The settings of a data set."""

import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from gravibert.errors import one_of, positive, require
from gravibert.physics.parameters import BOUNDS, LEVELS, PARAMETERS
from gravibert.settings.components import component
from gravibert.settings.digests import later
from gravibert.settings.presets import apply_presets

MAX_WAVEFORMS = 10_000_000
MAX_BINARIES = 2_000_000  # under protocol=lvk, which holds them in memory
MAX_SAMPLES = 262_144  # in a window
MAX_RATE = 65_536  # samples a second
MAX_SECONDS = 128  # of a window
MAX_SNR = 1_000_000
_COLUMN_ENDINGS = ["std", *(f"{side}{level}" for side in ("lower", "upper") for level in LEVELS)]
HDF5_SUFFIXES = ".h5", ".hdf5", ".hdf"


def lvk_ranges() -> dict[str, float]:
    """The masses and spins that `protocol=lvk` spans. They follow from an event's default prior.

    >>> lvk_ranges()
    {'mass_min': 6.7, 'mass_max': 463.5, 'min_mass_ratio': 0.125, 'spin_max': 0.99}
    """
    (lightest, heaviest), ratio = BOUNDS["chirp_mass"], BOUNDS["mass_ratio"][0]
    primary = (1 + ratio) ** 0.2 / ratio**0.6  # in chirp masses
    return {
        "mass_min": round(lightest * primary * ratio, 1),
        "mass_max": round(heaviest * primary, 1),
        "min_mass_ratio": ratio,
        "spin_max": BOUNDS["chi_1"][1],
    }


def parse_count(name: str, text: str) -> int | None:
    """A number of signals; `None` for all there are.

    >>> parse_count("size", "20k"), parse_count("size", "300"), parse_count("size", "all")
    (20000, 300, None)
    """
    if text == "all":
        return None
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)([km]?)", str(text).lower())
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0
    require(count >= 2, f"{name} must be 'all' or at least 2, as in 300 or 20k, not '{text}'")
    return count


@dataclass
class Protocol:
    """Which binaries there are, and how each is placed in its window.

    Attributes:
        name: `blind` puts the merger at a random time and phase in a window full of noise. `paper` starts
            each signal at `highpass` and pads it with zeros. `lvk` is a network of detectors.
        sampling: `prior` draws masses and spins uniformly; `grid` takes them in steps.
        mass_min: The least detector-frame mass, in solar masses.
        mass_max: The greatest.
        min_mass_ratio: Of the lighter mass to the heavier.
        spin_max: The greatest size of each aligned spin.
        mass_step: Of the grid, in solar masses.
        spin_steps: The grid's number of values for each spin.
        count: The number of binaries that are drawn from the prior.
        seed: Of that draw, of the split into parts, and of all fixed noise.
        sample_rate: In Hz.
        samples: In a window.
        highpass: The lowest frequency that is analysed, in Hz.
        time_shift: Under `blind`, the most that the merger is moved either way, in seconds.
    """

    name: str = "blind"
    sampling: str = "prior"
    mass_min: float = 5.0
    mass_max: float = 150.0
    min_mass_ratio: float = 0.1
    spin_max: float = 0.4
    mass_step: float = 5.0
    spin_steps: int = 15
    count: int = 100_000
    seed: int = 0
    sample_rate: int = 4096
    samples: int = 4096
    highpass: float = 20.0
    time_shift: float = 0.1

    def __post_init__(self) -> None:
        one_of("protocol.name", self.name, "blind", "paper", "lvk")
        one_of("protocol.sampling", self.sampling, "prior", "grid")
        positive(self, "protocol.", "mass_min mass_max mass_step spin_steps count sample_rate highpass")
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
            self._fix_for_lvk()

    def _fix_for_lvk(self) -> None:
        """Ranges that were all left alone, as in a checkpoint of version 0.2, become the prior's."""
        ranges = lvk_ranges()
        if all(getattr(self, name) == getattr(Protocol, name) for name in ranges):
            vars(self).update(ranges)
        fixed = asdict(Protocol(sample_rate=1024, samples=1024, count=self.count, seed=self.seed)) | ranges
        for name in (name for name in fixed if name != "name"):
            require(
                getattr(self, name) == fixed[name],
                f"protocol.{name} is fixed under protocol=lvk, whose prior is that of infer",
            )

    @property
    def padded(self) -> bool:
        """Whether windows end in zeros."""
        return self.name == "paper"

    @property
    def duration(self) -> float:
        """Of a window, in seconds."""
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
class Data:
    """A data set. `detector`, `approximant` and `protocol` also take the names of the command line.

    Attributes:
        detector: A noise curve's name or file.
        approximant: The waveform model, by its name in LAL.
        protocol: Which binaries there are, and how each is placed in its window.
        snr: The optimal SNR to which every signal is scaled.
        size: How many training signals to use: a number such as 300 or 20k, or `all`.
        val_size: The same for validation.
        test_size: The same for the test.
        noise: `fresh` draws new noise at every step; `fixed` keeps one draw for each signal.
        observing: The detector network, under `protocol=lvk`.
        cache_dir: Where simulated waveforms are kept.
        workers: The processes that simulate; `None` is one for each core.
        dataset: In place of simulations: a labelled HDF5 file, or a subclass of `Corpus` and its arguments.
        targets: The arrays of that file, or the columns of that class's parameters, that are to be learned.
    """

    detector: str = "ET_B"
    approximant: str = "SEOBNRv4"
    protocol: Protocol = field(default_factory=Protocol)
    snr: float = 10.0
    size: str = "all"
    val_size: str = "all"
    test_size: str = "all"
    noise: str = "fresh"
    observing: Observing | None = later()
    cache_dir: str = "cache"
    workers: int | None = None
    dataset: Any = later()
    targets: list[str] = later([])

    def __post_init__(self) -> None:
        apply_presets(self, "detector", "approximant", "protocol")
        one_of("noise", self.noise, "fresh", "fixed")
        positive(self, "", "snr", MAX_SNR)
        positive(self, "", "workers")
        require(
            (self.protocol.name == "lvk") == (self.observing is not None),
            "the observing settings go with protocol=lvk",
        )
        for name in "size", "val_size", "test_size":
            parse_count(name, getattr(self, name))
        self.dataset = str(self.dataset) if self.labelled else component("dataset", self.dataset)
        require(not (self.dataset and self.observing), "give dataset or protocol=lvk, not both")
        require(self.dataset or not self.targets, "targets go with dataset=FILE or a class of your own")
        columns = [f"{name}_{end}" for name in self.targets for end in _COLUMN_ENDINGS]
        for name in self.targets:
            require(
                name not in (*columns, "reason", "overruled"),
                f"a target cannot be named '{name}', since a model's answers have a column of that name",
            )
        require(len(set(self.targets)) == len(self.targets), f"targets names one twice: {self.targets}")

    @property
    def labelled(self) -> bool:
        """Whether `dataset` names a file, and not a class."""
        if not isinstance(self.dataset, str | Path):
            return False
        path = Path(self.dataset).expanduser()
        return path.suffix.lower() in HDF5_SUFFIXES or len(path.parts) > 1 or path.is_file()

    @property
    def one_detector(self) -> bool:
        """Whether the data are gravibert's simulations of one ideal detector."""
        return self.observing is None and self.dataset is None

    @property
    def target_names(self) -> list[str]:
        """What a regression predicts, in the order of a batch's `parameters`."""
        return self.targets or list(PARAMETERS)

    def limited(self, part: str, count: int) -> int:
        """How many of a part's `count` signals are used. Lightning's debugging flags lower it."""
        return count

    @property
    def needs_clean(self) -> bool:
        """Whether batches must carry the signals without their noise."""
        return False
