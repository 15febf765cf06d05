"""Simulated events: Gaussian noise from noise curves, and a merger added to any segment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gravibert.data.segment import Layout, curve_notes, curve_psd
from gravibert.errors import require
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.physics.curves import Curve, find_curve, read_curve
from gravibert.physics.noise import white_noise

_DESIGN_CURVES = {"H1": "aLIGO_O4_high", "L1": "aLIGO_O4_high", "V1": "AdV", "K1": "KAGRA_design"}


def design_curve(detector: str) -> Curve:
    require(detector in _DESIGN_CURVES, f"there is no default noise curve for {detector}; give one with psd=")
    return read_curve(find_curve(_DESIGN_CURVES[detector]))


def silent_segment(detectors: Sequence[str], curves: Sequence[Curve], layout: Layout) -> Segment:
    psd = np.array([curve_psd(curve, layout.frequencies) for curve in curves])
    notes = tuple(note for pair in zip(curves, detectors, strict=True) for note in curve_notes(*pair, layout))
    silence = np.zeros(psd.shape, complex)
    return Segment(tuple(detectors), layout.frequencies, silence, psd, layout.start, notes=notes)


def add_noise(segment: Segment, rng: np.random.Generator) -> Segment:
    white = white_noise(segment.strain.shape, rng).numpy()
    return replace(segment, strain=segment.strain + segment.heard * white / segment.whitening)


def add_signal(
    projector: Projector, source: dict[str, float], snr: float | None = None
) -> tuple[Segment, dict[str, float]]:
    """The projector's segment with the merger in it, and the source at the distance that gives `snr`."""
    segment, signal = projector.segment, projector.signal(source)
    gain = 1.0 if snr is None else snr / segment.optimal_snr(signal)
    moved = source | {"luminosity_distance": source["luminosity_distance"] / gain}
    return replace(segment, strain=segment.strain + gain * signal), moved
