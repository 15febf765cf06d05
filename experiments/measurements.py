"""The results that are no training run's: Figure 1, Table 9, and the predictor that sees only the length."""

import statistics
from dataclasses import replace
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import torch

from gravibert.data.signals import Dataset
from gravibert.nn.hardware import describe
from gravibert.paper.results import BATCH_SIZES, SNRS
from gravibert.physics.parameters import PARAMETERS
from gravibert.settings import Train
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.trained.predictor import Predictor

_NEIGHBOURS = 25


def spectra(settings: Train) -> dict[str, Any]:
    """The noise curve, and four training signals from light to heavy at SNR 30."""
    dataset = Dataset(replace(settings, snr=30.0))
    signals, band = dataset.open("train"), dataset.whitening > 0
    rows = (
        signals.waveforms.binaries[:, :2]
        .sum(axis=1)
        .argsort()[(len(signals) * np.array([0.01, 0.1, 0.4, 0.95])).astype(int)]
    )
    amplitudes = torch.fft.rfft(signals.clean(rows).double()).abs()[:, band] / settings.protocol.sample_rate
    labels = [f"{m1:g} + {m2:g} M☉" for m1, m2, *_ in signals.waveforms.binaries[rows]]
    frequencies = signals.frequencies[band].double().numpy()
    drawn = np.unique(np.geomspace(1, len(frequencies), 400).astype(int)) - 1
    return {
        "frequencies": frequencies[drawn].tolist(),
        "asd": dataset.curve.at(frequencies[drawn]).tolist(),
        "signals": dict(zip(labels, amplitudes[:, drawn].tolist(), strict=True)),
    }


def length_only(settings: Train) -> dict[str, Any]:
    """The test MAE, at each SNR, of the median training signal among those of about the same length."""
    scores = {}
    for snr in SNRS:
        dataset = Dataset(replace(settings, snr=float(snr)))
        training, test = dataset.open("train"), dataset.open("test")
        estimate = torch.empty_like(test.parameters)
        for length in np.unique(test.waveforms.lengths):
            gap, nth = np.abs(training.waveforms.lengths - length), min(_NEIGHBOURS, len(training)) - 1
            nearest = training.parameters[gap <= np.partition(gap, nth)[nth]]
            estimate[test.waveforms.lengths == length] = nearest.median(dim=0).values
        scores[str(snr)] = dict(
            zip(PARAMETERS, (estimate - test.parameters).abs().mean(dim=0).tolist(), strict=True)
        )
    return scores


def latency(settings: Train, run: Path) -> dict[str, Any]:
    """Median seconds for the network on test signals, without dropout and with one stochastic pass."""
    predictor, test = Predictor(read_checkpoint(run), settings.trainer), Dataset(settings).open("test")

    def seconds(size: int, passes: int) -> float:
        strain = test.batch(np.arange(size) % len(test)).strain.numpy()
        return statistics.median(repeat(lambda: predictor.estimate(strain, passes), number=1, repeat=8)[1:])

    measured = {str(size): [seconds(size, 0), seconds(size, 1)] for size in BATCH_SIZES}
    return {"hardware": describe(predictor.device, predictor.precision), "seconds": measured}
