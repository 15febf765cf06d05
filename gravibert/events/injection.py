"""Simulated events: Gaussian noise from noise curves, and a merger added to any segment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gravibert.data.segment import Layout, curve_notes, curve_psd
from gravibert.errors import InputError
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.physics.curves import Curve, find_curve, read_curve
from gravibert.physics.noise import white_noise
from gravibert.physics.sites import SITES


def design_curve(detector: str) -> Curve:
    """The default noise curve of a detector, as `gravibert.physics.sites.SITES` names it."""
    if not (name := SITES.get(detector)):
        raise InputError(f"there is no default noise curve for {detector}; give one with psd=")
    return read_curve(find_curve(name))


def silent_segment(detectors: Sequence[str], curves: Sequence[Curve], layout: Layout) -> Segment:
    """A segment whose strain is zero, with one of these noise curves as each detector's PSD."""
    psd = np.array([curve_psd(curve, layout.frequencies) for curve in curves])
    notes = tuple(note for pair in zip(curves, detectors, strict=True) for note in curve_notes(*pair, layout))
    silence = np.zeros(psd.shape, complex)
    return Segment(tuple(detectors), layout.frequencies, silence, psd, layout.start, notes=notes)


def add_noise(segment: Segment, rng: np.random.Generator) -> Segment:
    """The segment with stationary Gaussian noise of its own PSD added: `E|n(f)|^2 = PSD(f) T / 2`."""
    white = white_noise(segment.strain.shape, rng).numpy()
    return replace(segment, strain=segment.strain + segment.heard * white / segment.whitening)


def add_signal(
    projector: Projector, source: dict[str, float], snr: float | None = None
) -> tuple[Segment, dict[str, float]]:
    """Add a merger to a segment.

    Args:
        projector: Holds the segment and the waveform model.
        source: The merger's parameters, under bilby's names.
        snr: The optimal network SNR `sqrt(<h|h>)` that it should have. None keeps the source's distance.

    Returns:
        The segment with the merger in it, and the source at the distance at which it was added.
    """
    segment, signal = projector.segment, projector.signal(source)
    gain = 1.0 if snr is None else snr / segment.optimal_snr(signal)
    moved = source | {"luminosity_distance": source["luminosity_distance"] / gain}
    return replace(segment, strain=segment.strain + gain * signal), moved
