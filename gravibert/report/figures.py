"""The figures of a run's report."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from gravibert.physics.parameters import LABELS
from gravibert.report.predictions import Predictions

BLUE, ORANGE, GREY = "#2563a8", "#d9701a", "#a9b1bc"
_MAX_POINTS = 5000


def loss_curves(history: Sequence[Mapping[str, float]]) -> Figure:
    figure, rows = Figure((10, 3), layout="constrained"), pd.DataFrame(history)
    axes = figure.subplots()
    axes.plot(rows["step"], rows["train/loss"], ".-", color=GREY, label="training, mean since the last point")
    axes.plot(rows["step"], rows["val/loss"], ".-", color=BLUE, label="validation")
    axes.set(
        xlabel="step",
        ylabel="loss",
        yscale="log" if rows.filter(like="loss").min(axis=None) > 0 else "linear",
    )
    axes.legend(frameon=False)
    return figure


def true_against_predicted(predictions: Predictions) -> Figure:
    figure = Figure((11, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, predictions.truth.shape[1]), predictions.truth, strict=True):
        truth, estimate = predictions.truth[name][:_MAX_POINTS], predictions.estimate[name][:_MAX_POINTS]
        axes.scatter(truth, estimate, s=4, color=BLUE, alpha=min(1, 20 / len(truth) ** 0.5), linewidths=0)
        axes.axline((truth.mean(), truth.mean()), slope=1, color=ORANGE, linewidth=1)
        axes.set_title(LABELS.get(name, name), fontsize=10)
        axes.set_xlabel("true")
        axes.locator_params(nbins=4)
    figure.axes[0].set_ylabel("predicted")
    return figure


def residuals(predictions: Predictions) -> Figure:
    figure = Figure((11, 2.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, predictions.truth.shape[1]), predictions.truth, strict=True):
        axes.hist(
            predictions.estimate[name] - predictions.truth[name], bins=50, histtype="stepfilled", color=BLUE
        )
        axes.axvline(0, color=ORANGE, linewidth=1)
        axes.set_title(LABELS.get(name, name), fontsize=10)
        axes.set_xlabel("predicted - true")
        axes.locator_params(nbins=4)
    figure.axes[0].set_ylabel("count")
    return figure


def example_signal(example: pd.DataFrame) -> Figure:
    figure = Figure((11, 4), layout="constrained")
    raw, white = figure.subplots(2, sharex=True)
    for axes, prefix, label in (raw, "", "strain"), (white, "white_", "whitened, below 512 Hz"):
        axes.plot(example["time"], example[f"{prefix}strain"], color=GREY, linewidth=0.6, label="in noise")
        axes.plot(example["time"], example[f"{prefix}signal"], color=BLUE, linewidth=1.2, label="signal")
        axes.set_ylabel(label)
        axes.margins(x=0)
    white.set_xlabel("time (s)")
    raw.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=2, borderaxespad=0)
    return figure
