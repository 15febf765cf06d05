"""Figures 1 and 6 to 8."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gravibert.paper.results import SNRS, SavedResults
from gravibert.physics.parameters import LABELS, PARAMETERS
from gravibert.report.figures import BLUE, GREY, ORANGE, true_against_predicted
from gravibert.report.predictions import Predictions


@dataclass(frozen=True)
class Drawing:
    """One of the paper's figures.

    Args:
        key: Its number in the paper and, where there is one for each SNR, the SNR, as in `6-snr10`.
        caption: The text under it.
        figure: The plot.
    """

    key: str
    caption: str
    figure: Figure

    @property
    def file_name(self) -> str:
        """The name of its PNG file."""
        return f"figure-{self.key}.png"


def draw(results: SavedResults) -> list[Drawing]:
    """Draw each of Figures 1 and 6 to 8 for which there are results.

    Args:
        results: What the sweeps saved.
    """
    drawings = []
    if spectra := results.read("spectra"):
        caption = "Figure 1. The noise curve, and some signals at SNR 30 as 2 sqrt(f) |h(f)|."
        drawings.append(Drawing("1", caption, _spectra(spectra)))
    bars = "For each true mass, black is the mean and spread, and grey the largest MC-dropout spread."
    for key, sweep, how in ("6", "scratch", "From scratch"), ("7", "finetune", "Fine-tuned"):
        for snr in SNRS:
            if predictions := results.predictions(sweep, snr):
                caption = f"Figure {key}. {how} on the large set, SNR {snr}, first seed. {bars}"
                drawings.append(Drawing(f"{key}-snr{snr}", caption, _with_bars(predictions)))
    if tuned := {snr: each for snr in SNRS if (each := results.predictions("finetune", snr))}:
        caption = "Figure 8. Errors after fine-tuning. The paper quotes their mean, which is a bias."
        drawings.append(Drawing("8", caption, _errors(tuned)))
    return drawings


def _spectra(spectra: dict[str, Any]) -> Figure:
    figure, frequencies = Figure((8, 4), layout="constrained"), np.array(spectra["frequencies"])
    axes = figure.subplots()
    axes.loglog(frequencies, spectra["asd"], color="black", label="noise")
    for label, amplitude in spectra["signals"].items():
        axes.loglog(frequencies, 2 * np.sqrt(frequencies) * amplitude, label=label, linewidth=1)
    axes.set(xlabel="frequency (Hz)", ylabel="1 / √Hz", ylim=(min(spectra["asd"]) / 10, None))
    axes.margins(x=0)
    axes.legend(frameon=False)
    return figure


def _with_bars(predictions: Predictions) -> Figure:
    figure = true_against_predicted(predictions)
    for axes, name in zip(figure.axes, PARAMETERS[:2], strict=False):
        groups = predictions.estimate.groupby(predictions.truth[name])
        mean = groups[name].mean()
        axes.errorbar(mean.index, mean, groups[f"{name}_std"].max(), fmt="none", color=GREY, elinewidth=3)
        axes.errorbar(
            mean.index, mean, groups[name].std(), fmt=".", color="black", elinewidth=0.8, markersize=3
        )
    return figure


def _errors(by_snr: dict[int, Predictions]) -> Figure:
    figure = Figure((11, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(PARAMETERS)), PARAMETERS, strict=True):
        relative = name != "chi_eff"  # which passes through zero
        for (snr, predictions), colour in zip(by_snr.items(), (BLUE, ORANGE), strict=False):
            errors = predictions.estimate[name] - predictions.truth[name]
            errors *= 100 / predictions.truth[name] if relative else 1
            label = f"SNR {snr}: mean {errors.mean():.2g}, MAE {errors.abs().mean():.2g}"
            axes.hist(
                errors,
                bins=40,
                range=errors.quantile([0.005, 0.995]).tolist(),
                histtype="step",
                color=colour,
                label=label,
            )
            axes.axvline(errors.mean(), color=colour, linestyle="--", linewidth=1)
        axes.set_title(LABELS[name], fontsize=10)
        axes.set_xlabel("error (% of true)" if relative else "error")
        axes.legend(frameon=False, fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.25))
    return figure
