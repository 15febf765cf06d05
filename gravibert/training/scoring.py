"""Testing a model, and leaving `predictions.h5`, `report.html` and `metrics.json`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import torch

from gravibert.console import track
from gravibert.data.corpus import Corpus, Part
from gravibert.data.signals import Dataset, Signals
from gravibert.nn.hardware import choose_device
from gravibert.nn.heads.latents import latent_loss
from gravibert.physics import noise
from gravibert.physics.parameters import PARAMETERS
from gravibert.report.predictions import Predictions
from gravibert.report.run import write_report
from gravibert.report.scores import scores
from gravibert.settings import Scoring
from gravibert.storage.files import stamp, write_json
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.predictor import Predictor
from gravibert.training.floor import cached_medians

if TYPE_CHECKING:  # evaluation starts seconds sooner without Lightning
    from gravibert.tasks.task import LatentTask, Task

_CHUNK = 250
_LATENTS = [f"latent_{index}" for index in range(4)]  # the channels that are kept for the report


def test(task: "Task", best: Checkpoint, dataset: Corpus) -> tuple[Predictions, dict[str, Any]]:
    """The best checkpoint's predictions for the test set, and the scores that only its task has."""
    if task.settings.task == "regress":
        return predict(Predictor(best, task.settings.trainer), dataset, task.settings)
    if task.settings.task == "posterior":
        from gravibert.tasks.ranking import predict_posteriors  # which needs LAL

        return predict_posteriors(best, dataset.open("test"))
    best.restore(task.network)
    return predict_latents(cast("LatentTask", task), dataset.open("test"))


def predict(predictor: Predictor, dataset: Corpus, settings: Scoring) -> tuple[Predictions, dict[str, Any]]:
    assert isinstance(dataset, Dataset)
    signals = dataset.open("test")
    chunks = signals.chunks(_CHUNK)
    frames = [
        predictor.estimate(signals.batch(rows).strain.numpy(), settings.mc_passes, seed=int(rows[0]))
        for rows in track(chunks, "Testing", len(chunks))
    ]
    truth = pd.DataFrame(signals.parameters.double().numpy(), columns=list(PARAMETERS))
    medians = cached_medians(dataset, min(settings.floor_size, len(signals))) if settings.floor else None
    predictions = Predictions(truth, pd.concat(frames, ignore_index=True), _example(signals), medians)
    errors = (predictions.estimate[truth.columns] - truth) / predictor.network.scaler.span.tolist()
    return predictions, {"scaled_mse": float((errors**2).to_numpy().mean())}


def predict_latents(task: "LatentTask", signals: Part) -> tuple[Predictions, dict[str, Any]]:
    task.to(choose_device(task.settings.trainer.accelerator)).eval()
    losses, counts, kept = [], [], []
    with torch.inference_mode(), task.autocast():
        for rows in track(chunks := signals.chunks(_CHUNK), "Testing", len(chunks)):
            for part in task.passes(signals.batch(rows).to(task.device)):
                predicted, target = task.latents(part)
                losses.append(latent_loss(predicted, target).item())
                counts.append(len(part.strain))
                stride = max(len(target) // (4 * len(part.strain)), 1)  # a few tokens of each signal
                kept.append(torch.stack([target, predicted])[:, ::stride, : len(_LATENTS)].cpu())
    truth, estimate = (
        pd.DataFrame(each.double().numpy(), columns=_LATENTS) for each in torch.cat(kept, dim=1)
    )
    return Predictions(truth, estimate, _example(signals)), {
        "loss": float(np.average(losses, weights=counts))
    }


def _example(signals: Part) -> pd.DataFrame:
    """The first test signal of a single detector, raw and whitened, with and without its noise."""
    if not isinstance(signals, Signals):
        return pd.DataFrame()
    first, rate = np.arange(1), signals.protocol.sample_rate
    strain, signal = signals.batch(first).strain[0], signals.signal(first)[0]
    below_512_hz = signals.whitening * (signals.frequencies <= 512)
    white_strain, white_signal = noise.white_series(noise.whiten(torch.stack([strain, signal]), below_512_hz))
    series = {"strain": strain, "signal": signal, "white_strain": white_strain, "white_signal": white_signal}
    return pd.DataFrame({"time": np.arange(len(strain)) / rate} | {k: v.numpy() for k, v in series.items()})


def finish(
    folder: Path,
    predictions: Predictions,
    task_scores: dict[str, Any],
    facts: dict[str, Any],
    record: dict[str, Any],
) -> dict[str, Any]:
    """Write the three outputs. `metrics.json` comes last, and marks the run as finished."""
    test = scores(predictions) | task_scores
    metrics = (
        stamp("metrics")
        | {"protocol": record["protocol"]["name"], "test": test}
        | facts
        | {"settings": record}
    )
    predictions.write(folder / "predictions.h5", record)
    write_report(folder / "report.html", metrics, predictions)
    write_json(folder / "metrics.json", metrics)
    return metrics
