"""The figures on an event's page."""

from collections.abc import Mapping, Sequence
from typing import Any

import corner
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gravibert.likelihood.aligned import Segment
from gravibert.report.figures import BLUE, GREY, ORANGE

_LABELS = {
    "chirp_mass": r"$\mathcal{M}^\mathrm{det}\ [M_\odot]$",
    "mass_ratio": "$q$",
    "chi_eff": r"$\chi_\mathrm{eff}$",
    "luminosity_distance": "$d_L$ [Mpc]",
    "theta_jn": r"$\theta_{JN}$",
}
_PLOT_RATE = 4096
_FEWEST_FOR_CONTOURS = 500


def corner_figure(samples: pd.DataFrame, truth: Mapping[str, float]) -> Figure | None:
    """A corner plot with contours at 50% and 90%, or None if fewer than two parameters vary.

    Args:
        samples: The posterior. With fewer than 500 samples, there are no contours.
        truth: The injected values, which are marked. It is empty for a real event.
    """
    names = [name for name in _LABELS if name in samples and samples[name].nunique() > 10]
    if len(names) < 2:
        return None
    return corner.corner(
        samples[names].to_numpy(),
        fig=Figure(figsize=(9, 9)),
        labels=[_LABELS[name] for name in names],
        truths=[truth.get(name) for name in names],
        truth_color=ORANGE,
        color=BLUE,
        bins=32,
        smooth=0.9,
        levels=(0.5, 0.9),
        quantiles=(0.05, 0.95),
        plot_density=False,
        plot_contours=len(samples) >= _FEWEST_FOR_CONTOURS,
        fill_contours=True,
        quiet=True,
    )


def sky_figure(samples: pd.DataFrame, truth: Mapping[str, float]) -> Figure:
    """The samples and any injected `truth` on a map. Right ascension grows to the left, as on the sky."""
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.add_subplot(projection="mollweide")
    axes.plot(np.pi - samples["ra"] % (2 * np.pi), samples["dec"], ".", ms=2, alpha=0.25, mew=0, color=BLUE)
    if truth:
        axes.plot(np.pi - truth["ra"] % (2 * np.pi), truth["dec"], "+", ms=14, color=ORANGE)
    hours = np.arange(2, 24, 2)
    axes.set_xticks(np.pi - hours * np.pi / 12, [f"{hour}h" for hour in hours])
    axes.set(xlabel="right ascension", ylabel="declination")
    axes.grid(alpha=0.3)
    return figure


def strain_figure(segment: Segment, best_fit: np.ndarray, gps: float) -> Figure:
    """Each detector's whitened strain around the merger, under the best fit, in units of the noise's sigma.

    Args:
        segment: The data.
        best_fit: A waveform's strain, in the layout of the segment's.
        gps: The zero of the time axis.
    """
    size = round(segment.duration * _PLOT_RATE)
    spectra = np.zeros((2, len(segment.detectors), size // 2 + 1), complex)
    spectra[0][:, segment.bins] = segment.strain * segment.whitening
    spectra[1][:, segment.bins] = best_fit * segment.whitening
    data, fit = np.fft.irfft(spectra) * size / (2 * np.sqrt(segment.heard.sum(axis=1, keepdims=True)))
    times = segment.start_time - gps + np.arange(size) / _PLOT_RATE
    peak = times[np.abs(fit).sum(axis=0).argmax()]
    shown = (times > peak - 0.3) & (times < peak + 0.1)
    figure = Figure(figsize=(9, 0.6 + 1.8 * len(data)), layout="constrained")
    panels = figure.subplots(len(data), sharex=True, squeeze=False)[:, 0]
    for axes, name, recorded, model in zip(panels, segment.detectors, data, fit, strict=True):
        axes.plot(times[shown], recorded[shown], color=GREY, lw=0.8, label="data")
        axes.plot(times[shown], model[shown], color=BLUE, lw=1.6, label="best fit")
        axes.set_ylabel(rf"{name} [$\sigma$]")
        axes.margins(x=0)
    panels[0].legend(loc="upper left", ncols=2)
    panels[-1].set_xlabel(f"seconds from GPS {gps}")
    return figure


def cycles_figure(cycles: Sequence[Mapping[str, Any]], threshold: float) -> Figure:
    """The effective share of the samples, ESS/N, in each cycle of FLEX.

    Args:
        cycles: As in `summary.json`.
        threshold: The ESS/N that a cycle must reach.
    """
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes, table = figure.add_subplot(), pd.DataFrame(cycles)
    axes.plot(table["number"], table["check_ess_fraction"], "o-", color=BLUE, label="check")
    axes.plot(
        table["number"],
        table["confirmed_ess_fraction"].astype(float),
        "x",
        ms=10,
        color=ORANGE,
        label="fresh draw",
    )
    axes.axhline(threshold, color=GREY, ls="--", label="threshold")
    axes.set(xlabel="cycle", ylabel="ESS / N", ylim=(0, 1.05), xlim=(0.5, len(cycles) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
