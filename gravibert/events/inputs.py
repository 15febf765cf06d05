"""From the command's settings to the segment and prior that they describe."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gravibert.data.segment import Layout, duration_for, load_curves, recorded_segment, require_one_each
from gravibert.data.strain.files import read_strains
from gravibert.data.strain.series import Strain
from gravibert.errors import require
from gravibert.events.injection import add_noise, add_signal, design_curve, silent_segment
from gravibert.events.location import Trigger, centred
from gravibert.events.priors.defaults import Priors, default_priors, stated_priors
from gravibert.events.settings import Infer
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.physics.curves import Curve
from gravibert.physics.detectors import Network
from gravibert.physics.templates import approximant_name
from gravibert.storage.files import file_digest

BY_SENSITIVITY = "H1", "L1", "V1", "K1", "G1"


@dataclass(frozen=True)
class Event:
    """The data and the prior of one analysis.

    Attributes:
        gps: The given time, or that of the signal if it lies a little off.
        stated: The parameters that the prior file gives.
        truth: The injected source, if any.
        trigger: The best fit, if the strain has been searched.
        settings: With the files and the time that `event` stands for.
        files: The name and digest of each file that was read, under the setting that gave it.
    """

    gps: float
    segment: Segment
    priors: Priors
    stated: frozenset[str]
    truth: dict[str, float] | None
    trigger: Trigger | None
    settings: Infer
    files: dict[str, Any]


def load_event(settings: Infer, usable: Sequence[str] = BY_SENSITIVITY) -> Event:
    """Of the detectors that GWOSC has for an event, the first three among the `usable` ones are taken."""
    asked, (settings, notes) = settings, _fetched(settings, settings.duration or Layout.duration)
    assert settings.gps is not None
    prior_path = Path(settings.prior).expanduser() if settings.prior else None
    gps, stated = settings.gps, stated_priors(settings.gps, prior_path)
    layout = _layout(settings, gps, default_priors(gps) | stated)
    if layout.duration > (asked.duration or Layout.duration):  # its PSD needs longer files
        settings, notes = _fetched(asked, layout.duration)
    paths, curves = [Path(name).expanduser() for name in settings.strain], load_curves(settings.psd)
    strains = read_strains(paths, gps, settings.detectors, settings.channels)
    if not (asked.strain or asked.detectors):
        strains, notes = _chosen(strains, usable, notes)
    Network([strain.detector for strain in strains] or settings.detectors)  # both refuse before any work
    approximant_name(settings.approximant)

    def cut(time: float) -> Segment:
        segment = _segment(settings, strains, curves, replace(layout, gps=time)).most_sensitive_first()
        return replace(segment, notes=(*notes, *segment.notes))

    truth = trigger = None
    if settings.injection:
        source = asdict(settings.injection) | {"geocent_time": gps}
        del source["noise"], source["snr"]
        projector = Projector(cut(gps), settings.approximant, source["chirp_mass"])
        segment, truth = add_signal(projector, source, settings.injection.snr)
    elif "geocent_time" in stated:
        segment = cut(gps)
    else:
        gps, segment, trigger = centred(cut, gps, settings.approximant)
    files = {
        "strain": [f"{path.name} {file_digest(path)}" for path in paths],
        "psd": [f"{curve.name} {file_digest(curve.path)}" for curve in curves],
        "prior": prior_path and f"{prior_path.name} {file_digest(prior_path)}",
    }
    return Event(
        gps, segment, default_priors(gps) | stated, frozenset(stated), truth, trigger, settings, files
    )


def _fetched(settings: Infer, duration: int) -> tuple[Infer, list[str]]:
    """With the files and the time that `event` stands for. Beside `strain`, it only names the run."""
    if settings.strain or not settings.event:
        return settings, []
    from gravibert.events.gwosc.opendata import fetch_event

    found = fetch_event(settings.event, settings.cache_dir, settings.detectors, duration)
    return replace(
        settings, strain=[str(path) for path in found.paths], gps=settings.gps or found.gps
    ), found.notes


def _chosen(strains: list[Strain], usable: Sequence[str], notes: list[str]) -> tuple[list[Strain], list[str]]:
    offered = [strain.detector for strain in strains]
    taken = [name for name in usable if name in offered][:3]
    limit = f"this command takes up to three of {', '.join(usable)}"
    require(taken, f"GWOSC has this event from {', '.join(offered)}, but {limit}; use infer")
    left = [f"{name} is left out, since {limit}" for name in offered if name not in taken]
    return [strain for strain in strains if strain.detector in taken], [*notes, *left]


def _layout(settings: Infer, gps: float, priors: Priors) -> Layout:
    needed = duration_for(priors["chirp_mass"].minimum, settings.minimum_frequency)
    duration = settings.duration or needed
    require(
        duration >= needed,
        f"duration={duration} would cut the prior's lightest binary, which needs {needed} s",
    )
    return Layout(gps, duration, settings.minimum_frequency, settings.maximum_frequency)


def _segment(settings: Infer, strains: list[Strain], curves: list[Curve], layout: Layout) -> Segment:
    if strains:
        return recorded_segment(strains, curves, layout, settings.overrule)
    require_one_each(curves, settings.detectors)
    segment = silent_segment(
        settings.detectors, curves or [design_curve(name) for name in settings.detectors], layout
    )
    noisy = settings.injection and settings.injection.noise
    return add_noise(segment, np.random.default_rng([settings.seed, 2])) if noisy else segment
