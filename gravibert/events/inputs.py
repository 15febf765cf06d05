"""From the command's settings to the segment and prior that they describe."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from gravibert.data.segment import Layout, duration_for, recorded_segment
from gravibert.data.strain_files import read_strains
from gravibert.errors import require
from gravibert.events.injection import add_noise, add_signal, design_curve, silent_segment
from gravibert.events.priors import Priors, event_priors
from gravibert.events.settings import Infer, Recording
from gravibert.files import file_digest
from gravibert.physics.curves import Curve, find_curve, read_curve
from gravibert.physics.likelihood import Projector, Segment

Settings = TypeVar("Settings", bound=Recording)


@dataclass(frozen=True)
class Event:
    """`truth` is the injected source, if any; `files` names each file that was read, under its digest."""

    gps: float
    segment: Segment
    priors: Priors
    truth: dict[str, float] | None
    files: dict[str, str]


def fetched(settings: Settings) -> Settings:
    """With the files and the time that `event` stands for. Beside `strain`, it only names the run."""
    if settings.strain or not settings.event:
        return settings
    from gravibert.events.opendata import fetch_event

    gps, paths = fetch_event(settings.event, settings.cache_dir, settings.detectors)
    return replace(settings, strain=[str(path) for path in paths], gps=settings.gps or gps)


def load_event(settings: Infer) -> Event:
    settings = fetched(settings)
    assert settings.gps is not None
    prior_path = Path(settings.prior).expanduser() if settings.prior else None
    priors = event_priors(settings.gps, prior_path)
    needed = duration_for(priors["chirp_mass"].minimum, settings.minimum_frequency)
    duration = settings.duration or needed
    require(
        duration >= needed,
        f"duration={duration} would cut the prior's lightest binary, which needs {needed} s",
    )
    layout = Layout(settings.gps, duration, settings.minimum_frequency, settings.maximum_frequency)
    paths = [Path(name).expanduser() for name in settings.strain]
    curves = [read_curve(find_curve(name)) for name in settings.psd]
    strains = read_strains(paths, layout.gps, settings.detectors, settings.channels)
    segment = recorded_segment(strains, curves, layout) if paths else _simulated(settings, curves, layout)
    segment, truth = segment.most_sensitive_first(), None
    # Made even without an injection, so that a bad approximant is refused early.
    projector = Projector(segment, settings.approximant, priors["chirp_mass"].minimum)
    if settings.injection:
        source = asdict(settings.injection) | {"geocent_time": settings.gps}
        del source["noise"], source["snr"]
        segment, truth = add_signal(projector, source, settings.injection.snr)
    read = [*paths, *(curve.path for curve in curves), *([prior_path] if prior_path else [])]
    return Event(settings.gps, segment, priors, truth, {file_digest(path): path.name for path in read})


def _simulated(settings: Infer, curves: list[Curve], layout: Layout) -> Segment:
    segment = silent_segment(
        settings.detectors, curves or [design_curve(name) for name in settings.detectors], layout
    )
    return (
        add_noise(segment, np.random.default_rng([settings.seed, 2]))
        if settings.injection and settings.injection.noise
        else segment
    )
