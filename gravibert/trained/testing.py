"""A regression model's answers for a test set. It needs no Lightning, so evaluation starts sooner."""

import pandas as pd

from gravibert.console import track
from gravibert.data.corpus import TEST_CHUNK, Part
from gravibert.report.predictions import Predictions, Results
from gravibert.trained.predictor import Predictor


def regression_results(predictor: Predictor, signals: Part, passes: int) -> Results:
    """Every signal's estimate, from so many MC-dropout passes, and the scaled squared error (eq. 18)."""
    truths, estimates = [], []
    for rows in track(chunks := signals.chunks(TEST_CHUNK), "Testing", len(chunks)):
        batch = signals.batch(rows)
        truths.append(pd.DataFrame(batch.parameters.double().numpy(), columns=predictor.targets))
        estimates.append(predictor.estimate(batch.strain.numpy(), passes, seed=int(rows[0])))
    truth, estimate = (pd.concat(frames, ignore_index=True) for frames in (truths, estimates))
    errors = (estimate[truth.columns] - truth) / predictor.network.scaler.span.tolist()
    scores = {"scaled_mse": float((errors**2).to_numpy().mean())}
    return Results(scores, Predictions(truth, estimate, pd.DataFrame(signals.example())))
