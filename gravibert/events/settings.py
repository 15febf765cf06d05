"""The settings of `python -m gravibert.infer` and `gravibert.predict`. Nothing heavy is imported here."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gravibert.errors import one_of, positive, require
from gravibert.events.angles import check_angle
from gravibert.flex.settings import Settings

EXAMPLE_TIME = 1126259462.4
"""The GPS time of an injection that is given neither `gps` nor `event`."""


@dataclass
class Injection:
    """A simulated merger at `gps`. It is added to `strain` if there is any, else to simulated noise.

    The source's parameters have bilby's names. Masses are in detector-frame solar masses, the distance is in
    Mpc, and angles are in radians.

    Attributes:
        snr: The optimal network SNR. If it is given, the source is moved to the distance that has it.
        noise: Whether simulated data get Gaussian noise.
    """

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
    snr: float | None = None
    noise: bool = True

    def __post_init__(self) -> None:
        positive(self, "injection.", "chirp_mass luminosity_distance snr")
        positive(self, "injection.", "mass_ratio", 1)
        require(
            abs(self.chi_1) < 1 and abs(self.chi_2) < 1, "injection.chi_1 and chi_2 must be between -1 and 1"
        )
        for name, value in vars(self).items():
            check_angle(name, value, value, "injection.")

    def source(self, gps: float) -> dict[str, float]:
        """The source's parameters, for a merger that reaches the geocentre at `gps`."""
        parameters = {name: value for name, value in asdict(self).items() if name not in ("snr", "noise")}
        return parameters | {"geocent_time": gps}


@dataclass(kw_only=True)
class EventData:
    """The settings that both commands share. `psd`, `detectors` and `channels` follow the order of `strain`.

    Attributes:
        event: A name at GWOSC, in place of `strain` and `gps`.
        strain: The strain files.
        gps: The merger time, to 0.5 s.
        psd: A file or a curve's name for each detector. By default, the noise is estimated from the strain.
        detectors: Their prefixes, such as H1. By default, the files say.
        channels: The channel to read, for files that hold several.
        injection: A merger to add to the data.
        overrule: The names of the checks that may fail. Every output records those that do.
        seed: Sets the sampler's draws and any simulated noise.
        run_dir: The folder of results. By default it lies in `runs_dir`, named for the event and settings.
        runs_dir: The parent of the default `run_dir`.
        cache_dir: Where GWOSC's files are kept.
    """

    event: str | None = None
    strain: list[str] = field(default_factory=list)
    gps: float | None = None
    psd: list[str] = field(default_factory=list)
    detectors: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    injection: Injection | None = None
    overrule: list[str] = field(default_factory=list)
    seed: int = 0
    run_dir: str | None = None
    runs_dir: str = "runs"
    cache_dir: str = "cache"

    def __post_init__(self) -> None:
        for name in "strain", "psd", "detectors", "channels", "overrule":
            if isinstance(value := getattr(self, name), str | Path):
                setattr(self, name, [str(value)])
        require(self.seed >= 0, "seed must not be negative")
        if self.overrule:  # only then are the checks' names worth the seconds that importing them takes
            from gravibert.events.checks.questions import require_checks

            require_checks(self.overrule)
        require(
            self.event is None or re.fullmatch(r"\w[\w.@-]*", self.event),
            f"event must be a name such as GW150914, not '{self.event}'",
        )
        if not self.strain:  # a detector with several files is named once for each
            for name in self.detectors:
                require(self.detectors.count(name) == 1, f"{name} is given twice in detectors")
        if self.event and not self.strain:
            return  # the rest is checked once the event has been fetched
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
class Infer(EventData):
    """The settings of `python -m gravibert.infer`.

    Attributes:
        prior: A bilby prior file. What it leaves out keeps its default.
        approximant: An aligned-spin, frequency-domain waveform model of LAL.
        minimum_frequency: The start of the band, in Hz.
        maximum_frequency: The end of the band, in Hz.
        duration: The segment's seconds. By default 4, or more if the prior's lightest binary needs it.
        marginalise: `all` integrates out every extrinsic parameter, and `distance_phase` only those two.
        warm_start: Whether FLEX starts from the shipped network's answer, where it has one.
        flex: The sampler's settings.
    """

    prior: str | None = None
    approximant: str = "IMRPhenomD"
    minimum_frequency: float = 20.0
    maximum_frequency: float = 512.0
    duration: int | None = None
    marginalise: str = "all"
    warm_start: bool = True
    flex: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            5 <= self.minimum_frequency <= self.maximum_frequency / 2 <= 512,
            "minimum_frequency and maximum_frequency must lie an octave or more apart, within 5-1024 Hz",
        )
        require(self.duration is None or 4 <= self.duration <= 32, "duration must be 4 to 32 seconds")
        one_of("marginalise", self.marginalise, "all", "distance_phase")


@dataclass(kw_only=True)
class Predict(EventData):
    """The settings of `python -m gravibert.predict`.

    Attributes:
        checkpoint: A posterior network's file or run folder. By default, the one that comes with gravibert.
        samples: The number of posterior samples.
    """

    checkpoint: str | None = None
    samples: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(100 <= self.samples <= 1_000_000, "samples must be 100 to 1,000,000")
