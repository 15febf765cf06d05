"""The first steps of every event: read the strain, estimate its noise, search it, and choose the prior."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gravibert.data.segment import Layout, duration_for, load_curves, recorded_segment, require_one_each
from gravibert.data.strain.files import read_strains
from gravibert.data.strain.series import Strain
from gravibert.errors import require
from gravibert.events.injection import add_noise, add_signal, design_curve, silent_segment
from gravibert.events.location import Candidate, centred
from gravibert.events.priors.defaults import Priors, default_priors, stated_priors
from gravibert.events.settings import EventData, Infer, Predict
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.physics.curves import Curve
from gravibert.physics.detectors import Network
from gravibert.physics.parameters import BOUNDS, Bounds
from gravibert.physics.sites import SITES
from gravibert.physics.templates import approximant_name
from gravibert.storage.files import file_digest
from gravibert.trained.amortised import Amortised

AnyData = TypeVar("AnyData", bound=EventData)


@dataclass(frozen=True)
class Event:
    """The data and the prior of one analysis.

    Attributes:
        gps: The given time, or that of the signal if it lies a little off.
        segment: The strain and its noise.
        priors: The default prior, with those of the prior file in its place.
        candidate: The result of the search, if the strain has been searched.
        truth: The injected source, if there is one.
        stated: The parameters that the prior file gives.
        origin: What the settings `gps`, `strain`, `psd` and `prior` stood for: the given or fetched time,
            and the name and digest of each file that was read.
    """

    gps: float
    segment: Segment
    priors: Priors
    candidate: Candidate | None = None
    truth: dict[str, float] | None = None
    stated: frozenset[str] = frozenset()
    origin: dict[str, Any] = field(default_factory=dict)


def load_event(settings: Infer) -> Event:
    """The event that the settings of `infer` describe, in a segment that holds its lightest binary."""
    duration = settings.duration or Layout.duration
    fetched, gps, notes = _fetched(settings, duration)
    prior_path = Path(settings.prior).expanduser() if settings.prior else None
    stated = stated_priors(gps, prior_path)
    layout = _layout(settings, gps, default_priors(gps) | stated)
    if layout.duration > duration:  # the PSD of a longer segment needs longer files
        fetched, _, notes = _fetched(settings, layout.duration)
    usable = list(SITES) if _takes_any_detectors(settings) else None
    search = "geocent_time" not in stated
    event = _loaded(fetched, notes, usable, layout, settings.approximant, BOUNDS, search)
    origin = event.origin | {"prior": prior_path and f"{prior_path.name} {file_digest(prior_path)}"}
    return replace(event, priors=event.priors | stated, stated=frozenset(stated), origin=origin)


def load_for_network(settings: Predict, network: Amortised) -> Event:
    """The event that the settings of `predict` describe, in the network's own layout and prior."""
    domain = network.domain
    fetched, gps, notes = _fetched(settings, domain.window.segment_duration)
    usable = domain.detectors if _takes_any_detectors(settings) else None
    return _loaded(fetched, notes, usable, domain.window.layout(gps), network.approximant, domain.bounds)


def event_for_network(
    strains: Sequence[Strain],
    curves: Sequence[Curve],
    gps: float,
    network: Amortised,
    overrule: Collection[str] = (),
) -> Event:
    """As `load_for_network`, for strain that is in memory.

    Args:
        strains: One series for each detector.
        curves: A noise curve for each series. If there are none, the noise is estimated from the strain.
        gps: The merger time, to 0.5 s.
        network: Gives the layout, the prior and the waveform model.
        overrule: The names of the checks that may fail. `filter` changes the band that is cut.
    """
    cut = _cutter(
        partial(recorded_segment, strains, curves, overrule=overrule), network.domain.window.layout(gps)
    )
    return _searched(cut, gps, network.approximant, network.domain.bounds)


def _loaded(
    settings: EventData,
    notes: list[str],
    usable: Sequence[str] | None,
    layout: Layout,
    approximant: str,
    bounds: Bounds,
    search: bool = True,
) -> Event:
    """Read the files, cut the segment, and either inject a merger or search for one.

    Args:
        usable: The detectors of which the first three are kept. None keeps all that the files hold.
        search: Whether to look for a recorded signal near `layout.gps`, and to centre the segment on it.
    """
    gps, paths = layout.gps, [Path(name).expanduser() for name in settings.strain]
    curves = load_curves(settings.psd)
    strains = read_strains(paths, gps, settings.detectors, settings.channels)
    if usable is not None:
        strains, notes = _chosen(strains, usable, notes)
    Network([strain.detector for strain in strains] or settings.detectors)  # refuses an impossible network
    approximant_name(approximant)  # refuses an unknown model
    cut = _cutter(partial(_segment, settings, strains, curves), layout, notes)
    if injection := settings.injection:
        projector = Projector(cut(gps), approximant, injection.chirp_mass)
        segment, truth = add_signal(projector, injection.source(gps), injection.snr)
        event = Event(gps, segment, default_priors(gps, bounds), truth=truth)
    elif search:
        event = _searched(cut, gps, approximant, bounds)
    else:
        event = Event(gps, cut(gps), default_priors(gps, bounds))
    origin = {
        "gps": gps,
        "strain": [f"{path.name} {file_digest(path)}" for path in paths],
        "psd": [f"{curve.name} {file_digest(curve.path)}" for curve in curves],
        "prior": None,
    }
    return replace(event, origin=origin)


def _searched(cut: Callable[[float], Segment], gps: float, approximant: str, bounds: Bounds) -> Event:
    gps, segment, candidate = centred(cut, gps, approximant, bounds["geocent_time"])
    return Event(gps, segment, default_priors(gps, bounds), candidate)


def _cutter(
    make: Callable[[Layout], Segment], layout: Layout, notes: Sequence[str] = ()
) -> Callable[[float], Segment]:
    """A function from a GPS time to the segment for that time, with these notes before its own."""

    def cut(gps: float) -> Segment:
        segment = make(replace(layout, gps=gps)).most_sensitive_first()
        return replace(segment, notes=(*notes, *segment.notes))

    return cut


def _fetched(settings: AnyData, duration: int) -> tuple[AnyData, float, list[str]]:
    """The settings with GWOSC's files in place of `event`, the event's time, and notes on what is missing.

    If `strain` is given too, nothing is fetched, and `event` only names the run.
    """
    notes = []
    if settings.event and not settings.strain:
        from gravibert.events.gwosc.opendata import fetch_event

        found = fetch_event(settings.event, settings.cache_dir, settings.detectors, duration)
        settings = replace(
            settings, strain=[str(path) for path in found.paths], gps=settings.gps or found.gps
        )
        notes = found.notes
    assert settings.gps is not None
    return settings, settings.gps, notes


def _takes_any_detectors(settings: EventData) -> bool:
    """Whether the choice among the detectors that GWOSC has is left to us."""
    return not (settings.strain or settings.detectors)


def _chosen(strains: list[Strain], usable: Sequence[str], notes: list[str]) -> tuple[list[Strain], list[str]]:
    """The strain of the first three usable detectors, and the notes with one more for each other detector."""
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


def _segment(settings: EventData, strains: list[Strain], curves: list[Curve], layout: Layout) -> Segment:
    """The recorded strain or, if there is none, the simulated noise that an injection goes into."""
    if strains:
        return recorded_segment(strains, curves, layout, settings.overrule)
    require_one_each(curves, settings.detectors)
    segment = silent_segment(
        settings.detectors, curves or [design_curve(name) for name in settings.detectors], layout
    )
    noisy = settings.injection and settings.injection.noise
    return add_noise(segment, np.random.default_rng([settings.seed, 2])) if noisy else segment
