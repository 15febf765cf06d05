"""The settings of `python -m gravibert.infer` and `gravibert.predict`. Nothing heavy is imported here."""

import math
import re
from dataclasses import dataclass, field, fields
from pathlib import Path

from gravibert.errors import require
from gravibert.events.angles import check_angle
from gravibert.findings import require_checks
from gravibert.flex.settings import Settings

EXAMPLE_TIME = 1126259462.4
"""The GPS time of an injection that is given neither `gps` nor `event`."""


@dataclass
class Injection:
    """A simulated merger at `gps`. It is added to `strain` if there is any, else to simulated noise."""

    chirp_mass: float = 31.0
    mass_ratio: float = 0.85
    chi_1: float = 0.1
    chi_2: float = -0.2
    luminosity_distance: float = 1500.0
    ra: float = 1.95
    dec: float = -1.27
    theta_jn: float = 2.6
    psi: float = 0.8
    phase: float = 1.3
    snr: float | None = None  # the optimal network SNR, in place of the distance
    noise: bool = True

    def __post_init__(self) -> None:
        for name in "chirp_mass", "luminosity_distance", "snr":
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"injection.{name} must be positive, not {value}")
        require(0 < self.mass_ratio <= 1, "injection.mass_ratio must be in (0, 1]")
        require(
            max(abs(self.chi_1), abs(self.chi_2)) < 1, "injection.chi_1 and chi_2 must be between -1 and 1"
        )
        for name, value in vars(self).items():
            check_angle(name, value, value, "injection.")


@dataclass(kw_only=True)
class Recording:
    """One event's data. `psd`, `detectors` and `channels` follow the order of `strain`."""

    event: str | None = None  # a name at GWOSC, in place of strain and gps
    strain: list[str] = field(default_factory=list)
    gps: float | None = None
    psd: list[str] = field(default_factory=list)  # files or named curves; none: estimated from the strain
    detectors: list[str] = field(default_factory=list)  # none: as the files say
    channels: list[str] = field(default_factory=list)  # only for files that hold several
    injection: Injection | None = None
    overrule: list[str] = field(default_factory=list)  # checks that may fail; every output records it
    seed: int = 0
    run_dir: str | None = None  # None: a folder in runs_dir, named for the event and the settings
    runs_dir: str = "runs"
    cache_dir: str = "cache"

    def __post_init__(self) -> None:
        for name in "strain", "psd", "detectors", "channels", "overrule":
            if isinstance(value := getattr(self, name), str | Path):
                setattr(self, name, [str(value)])
        require(self.seed >= 0, "seed must not be negative")
        require_checks(self.overrule)
        require(
            self.event is None or re.fullmatch(r"\w[\w.@-]*", self.event),
            f"event must be a name such as GW150914, not '{self.event}'",
        )
        if not self.strain:  # with files, each of a detector's several may be named
            for name in self.detectors:
                require(self.detectors.count(name) == 1, f"{name} is given twice in detectors")
        if self.event and not self.strain:
            return  # checked again once it is fetched
        require(
            self.strain or self.injection,
            "give the data, as event=GW150914, 'strain=[FILE,FILE]' gps=TIME or injection=example",
        )
        if self.injection and self.gps is None:
            self.gps = EXAMPLE_TIME
        require(
            self.gps is not None and 0 < self.gps < 2**31, "give the merger's GPS time, to 0.5 s, as gps=TIME"
        )
        require(self.strain or self.detectors, "an injection needs detectors, as in 'detectors=[H1,L1]'")
        require(self.strain or not self.channels, "channels go with strain")


@dataclass(kw_only=True)
class Infer(Recording):
    prior: str | None = None  # a bilby prior file; what it leaves out keeps the default
    approximant: str = "IMRPhenomD"
    minimum_frequency: float = 20.0
    maximum_frequency: float = 512.0
    duration: int | None = None  # seconds; None: 4, or more if the prior's lightest binary needs it
    marginalise: str = "all"  # every extrinsic parameter, or 'distance_phase'
    warm_start: bool = True  # from the network's answer, where it has one
    flex: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            5 <= self.minimum_frequency <= self.maximum_frequency / 2 <= 512,
            "minimum_frequency and maximum_frequency must lie an octave or more apart, within 5-1024 Hz",
        )
        require(self.duration is None or 4 <= self.duration <= 32, "duration must be 4 to 32 seconds")
        require(
            self.marginalise in ("all", "distance_phase"),
            f"marginalise must be all or distance_phase, not '{self.marginalise}'",
        )


@dataclass(kw_only=True)
class Predict(Recording):
    checkpoint: str | None = None  # None: the network that comes with gravibert
    samples: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(100 <= self.samples <= 1_000_000, "samples must be 100 to 1,000,000")

    def as_infer(self, approximant: str) -> Infer:
        """The same data under the default prior and band, which are the network's."""
        return Infer(
            approximant=approximant, **{each.name: getattr(self, each.name) for each in fields(Recording)}
        )
