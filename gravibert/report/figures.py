"""The figures of a run's report."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from gravibert.physics.parameters import LABELS
from gravibert.report.predictions import Predictions

BLUE, ORANGE, GREY = "#2563a8", "#d9701a", "#a9b1bc"
_MAX_POINTS = 5000


def loss_curves(history: Sequence[Mapping[str, float]]) -> Figure:
    """The training and the validation loss at each validation."""
    figure, rows = _figure(3), pd.DataFrame(history)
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
    """A scatter plot for each parameter, with the line on which a perfect model's answers lie."""
    figure = _panels(list(predictions.truth), height=3)
    for axes, name in zip(figure.axes, predictions.truth, strict=True):
        truth, estimate = predictions.truth[name][:_MAX_POINTS], predictions.estimate[name][:_MAX_POINTS]
        axes.scatter(truth, estimate, s=4, color=BLUE, alpha=min(1, 20 / len(truth) ** 0.5), linewidths=0)
        axes.axline((truth.mean(), truth.mean()), slope=1, color=ORANGE, linewidth=1)
        axes.set_xlabel("true")
    figure.axes[0].set_ylabel("predicted")
    return figure


def residuals(predictions: Predictions) -> Figure:
    """A histogram of the errors for each parameter."""
    figure = _panels(list(predictions.truth), height=2.6)
    for axes, name in zip(figure.axes, predictions.truth, strict=True):
        axes.hist(
            predictions.estimate[name] - predictions.truth[name], bins=50, color=BLUE, histtype="stepfilled"
        )
        axes.axvline(0, color=ORANGE, linewidth=1)
        axes.set_xlabel("predicted - true")
    figure.axes[0].set_ylabel("count")
    return figure


def _figure(height: float) -> Figure:
    """A figure as wide as the page. Its margins are fixed, since fitting them would draw it twice more."""
    figure = Figure((11, height))
    figure.subplots_adjust(0.095, 0.5 / height, 0.98, 1 - 0.45 / height, wspace=0.3, hspace=0.55)
    return figure


def _panels(names: Sequence[str], height: float) -> Figure:
    """A pair of axes for each parameter, in rows of up to five that are each `height` inches high."""
    columns = min(max(len(names), 3), 5)
    rows = -(-len(names) // columns)
    figure = _figure(height * rows)
    for place, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(LABELS.get(name, name), fontsize=10, pad=14, parse_math=False)
        axes.locator_params(nbins=4)
        axes.ticklabel_format(scilimits=(-3, 4))
    return figure


def example_signal(example: pd.DataFrame) -> Figure:
    """One signal with and without its noise, raw and whitened."""
    figure = _figure(4)
    raw, white = figure.subplots(2, sharex=True, gridspec_kw={"hspace": 0.15})
    for axes, prefix, label in (raw, "", "strain"), (white, "white_", "whitened, below 512 Hz"):
        axes.plot(example["time"], example[f"{prefix}strain"], color=GREY, linewidth=0.6, label="in noise")
        axes.plot(example["time"], example[f"{prefix}signal"], color=BLUE, linewidth=1.2, label="signal")
        axes.set_ylabel(label)
        axes.margins(x=0)
    white.set_xlabel("time (s)")
    raw.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=2, borderaxespad=0)
    return figure
