"""The numbers under `test` in `metrics.json`, and their table."""

from statistics import NormalDist
from typing import Any

import pandas as pd
import torch

from gravibert.physics.parameters import LEVELS
from gravibert.report.metrics import accuracy
from gravibert.report.predictions import Predictions
from gravibert.storage.folder import flatten


def scores(predictions: Predictions) -> dict[str, Any]:
    """Each parameter's MAE, R² and bias, with the coverage and the floor where those are known."""
    if predictions.truth.empty:
        return {}
    truth, estimate = predictions.truth, predictions.estimate[predictions.truth.columns]
    errors = accuracy(torch.tensor(estimate.to_numpy()), torch.tensor(truth.to_numpy()))
    columns = {kind: pd.Series(values, truth.columns) for kind, values in errors.items()}
    columns |= {"bias": (estimate - truth).mean()} | _coverage(predictions) | _floor(predictions)
    counts = {"signals": len(truth)} | (
        {} if predictions.floor is None else {"floor_signals": predictions.floor.shape[1]}
    )
    return {kind: values.to_dict() for kind, values in columns.items()} | counts


def _coverage(predictions: Predictions) -> dict[str, pd.Series]:
    """The share of true values inside the model's intervals; for MC dropout, those of a Gaussian."""
    truth, names = predictions.truth, predictions.truth.columns

    def column(suffix: str) -> pd.DataFrame:
        return predictions.estimate.reindex(columns=names + suffix).set_axis(names, axis=1)

    if column("_std").isna().any(axis=None):
        return {}
    shares = {}
    for level in LEVELS:
        reach = NormalDist().inv_cdf(0.5 + level / 200) * column("_std")
        lower = column(f"_lower{level}").fillna(column("") - reach)
        upper = column(f"_upper{level}").fillna(column("") + reach)
        shares[f"coverage_{level}"] = ((lower <= truth) & (truth <= upper)).mean()
    return shares


def _floor(predictions: Predictions) -> dict[str, pd.Series]:
    """The floor, and the model's MAE over it on the same signals, each with its standard error."""
    if predictions.floor is None:
        return {}
    truth = predictions.truth[: predictions.floor.shape[1]]
    whole, *thinned = ((truth - medians).abs() for medians in predictions.floor)
    model = (predictions.estimate[truth.columns][: len(truth)] - truth).abs()
    result = {"floor": whole.mean(), "floor_error": whole.sem()}
    result |= {
        f"floor_{share}_bank": each.mean() for share, each in zip(("half", "quarter"), thinned, strict=False)
    }
    if (whole.mean() > 0).all():  # a coarse grid can give every answer away
        ratio = model.mean() / whole.mean()
        result |= {"floor_ratio": ratio, "floor_ratio_error": (model - ratio * whole).sem() / whole.mean()}
    return result


def number(value: float) -> str:
    """Three significant digits, or all before the point.

    >>> number(13776.2), number(8.9249), number(0.00651)
    ('13776', '8.92', '0.00651')
    """
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def table(test: dict[str, Any]) -> list[list[str]]:
    """A header, then a row for each parameter; or, without predictions, for each of the task's own scores."""
    if "mae" not in test:
        values = flatten(test, "/").items()
        rows = [[name, number(each) if isinstance(each, float) else str(each)] for name, each in values]
        return [["Score", "Value"], *rows]
    columns = {"MAE": ("mae", number), "R²": ("r2", "{:.3f}".format)}
    columns |= {f"In {level}%": (f"coverage_{level}", "{:.1%}".format) for level in LEVELS}
    columns |= {"Floor": ("floor", number), "MAE / floor": ("floor_ratio", "{:.3f}".format)}
    columns |= {"P-P test, p": ("p_value", "{:.3f}".format)}
    shown = {title: column for title, column in columns.items() if column[0] in test}

    def cell(name: str, key: str, form: Any) -> str:
        error = test.get(f"{key}_error")
        return form(test[key][name]) + (f" ± {float(f'{error[name]:.2g}'):g}" if error else "")

    rows = [[name, *(cell(name, *column) for column in shown.values())] for name in test["mae"]]
    return [["Parameter", *shown], *rows]
