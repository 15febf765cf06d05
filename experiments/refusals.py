"""`make refusals`: how often a trained model refuses strain, within its training range and outside it.

    python -m experiments.refusals [OVERRIDE ...]

The checks do not use a network's weights, so each model is trained for a few steps only. All strain is made
from test signals. The table is printed, and written with each check's count to runs/results/refusals.json.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.signal import butter, sosfiltfilt

import gravibert
from gravibert.cli import compose
from gravibert.data.signals import Dataset, Signals
from gravibert.physics import noise
from gravibert.settings import Train
from gravibert.storage.files import write_json
from gravibert.trained.predictor import Predictor
from gravibert.trained.scope.record import KEY
from gravibert.training.fit import train

MODELS = ("fast", "blind", 30), ("compact", "blind", 10), ("compact", "paper", 30), ("fast", "paper", 10)
BRIEF = "size=2k val_size=200 test_size=1k optim.steps=20 optim.batch_size=64 mc_passes=2 logger=none"
DRAWS = 3  # of noise, for each test signal in range
ROWS = np.arange(100)  # of each other kind

Inputs = Iterator[tuple[str, np.ndarray]]


def in_range(test: Signals, rng: np.random.Generator) -> Inputs:
    yield "In range", np.concatenate([observe(test, np.arange(len(test)), rng) for _ in range(DRAWS)])
    lightest = test.parameters[:, :2].prod(dim=1).argsort()[: len(test) // 20].sort().values.numpy()
    yield "In range, the lightest 5%", observe(test, lightest.repeat(10), rng)


def other_data_sets(settings: Train, rng: np.random.Generator) -> Inputs:
    def signals(**changes: Any) -> Signals:
        return Dataset(replace(settings, size="all", val_size="all", test_size="100", **changes)).open("test")

    for factor in 1 / 3, 0.7, 1.3, 2:
        yield f"SNR times {factor:.2g}", observe(signals(snr=factor * settings.snr), ROWS, rng)
    yield "Noise alone", observe(signals(snr=1e-6), ROWS, rng)
    for curve in "AdV", "ET_D":
        yield f"Another curve, `{curve}`", observe(signals(detector=curve), ROWS, rng)
    draws = replace(settings.protocol, sampling="prior", count=1000)
    for low, high in (150, 200), (200, 300):
        heavy = signals(protocol=replace(draws, mass_min=low, mass_max=high))
        yield f"Masses of {low} to {high} M☉", observe(heavy, ROWS, rng)
    spinning = signals(protocol=replace(draws, sampling="grid", mass_min=10, spin_max=0.9, spin_steps=2))
    rows = np.flatnonzero(spinning.parameters[:, 2].abs() > 0.8)
    yield "`chi_eff` beyond ±0.8", observe(spinning, np.resize(rows, len(ROWS)), rng)
    other = replace(draws, name="blind" if settings.protocol.padded else "paper")
    yield "The other protocol", observe(signals(protocol=other), ROWS, rng)


def spoilt(test: Signals, rng: np.random.Generator) -> Inputs:
    strain, signal = test.batch(ROWS).strain.numpy(), test.signal(ROWS).numpy()
    lengths, rate = test.waveforms.lengths[ROWS, None], test.protocol.sample_rate
    samples = np.arange(test.protocol.samples)
    unpadded = samples < lengths
    yield "No noise", signal
    for level in 0.9, 1.1:
        yield f"Noise times {level}", signal + level * (strain - signal)
    yield "Strain times 2", 2 * strain
    white = noise.white_series(noise.whiten(torch.from_numpy(strain), test.whitening)).numpy()
    yield "Whitened, times 1e-22", 1e-22 * white * unpadded
    for name, band, kind in (
        ("Band-passed to 35-350 Hz", (35, 350), "bandpass"),
        ("High-passed at 30 Hz", 30, "high"),
    ):
        yield name, sosfiltfilt(butter(4, band, kind, fs=rate, output="sos"), strain) * unpadded
    yield "One NaN", np.where(samples == 100, np.nan, strain)
    times = (samples - rng.uniform(0.1, 0.9, lengths.shape) * lengths) / rate
    cycles = times * np.exp(rng.uniform(np.log(30), np.log(500), lengths.shape))
    glitches = np.exp(-((cycles / rng.uniform(0.5, 3, lengths.shape)) ** 2)) * np.sin(2 * np.pi * cycles)
    glitches /= noise.optimal_snr(noise.whiten(torch.from_numpy(glitches), test.whitening)).numpy()[:, None]
    for snr in 10, 20:
        yield f"A sine-Gaussian glitch of SNR {snr}", strain + snr * glitches * unpadded
    earlier = (samples + round(0.3 * rate)) % lengths
    yield "Moved 0.3 s earlier, circularly", np.take_along_axis(strain, earlier, axis=1) * unpadded


def observe(signals: Signals, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return signals.batch(rows, rng).strain.numpy()


def count(model: Predictor, strain: np.ndarray) -> dict[str, Any]:
    reasons = model.predict(strain, passes=0)["reason"]
    checks = reasons[reasons != ""].str.partition(":", expand=False).str[0].value_counts()
    return {"rows": len(strain), "refused": int(checks.sum()), "checks": checks.to_dict()}


def as_released(folder: Path) -> Path:
    """A copy of the best checkpoint without its `trained_on`, as gravibert 0.2 wrote them."""
    content = torch.load(folder / "best.ckpt", weights_only=True)
    del content[KEY]
    torch.save(content, path := folder.parent / f"{folder.name}-0.2.ckpt")
    return path


def main(overrides: list[str]) -> None:
    results: dict[str, dict[str, Any]] = {}
    for name, protocol, snr in MODELS:
        run = f"model={name}", f"protocol={protocol}", f"snr={snr}"
        settings = compose("train", Train, *BRIEF.split(), *run, *overrides)
        folder, label = train(settings), f"`{name}`, `{protocol}`, SNR {snr}"
        models = {label: gravibert.load(folder)}
        if (protocol, snr) == ("blind", 10):
            models[f"{label}, from 0.2"] = gravibert.load(as_released(folder))
        test, rng = Dataset(settings).open("test"), np.random.default_rng(1)
        for kind, strain in (*in_range(test, rng), *other_data_sets(settings, rng), *spoilt(test, rng)):
            for label, model in models.items():
                results.setdefault(label, {})[kind] = count(model, strain)
    write_json(Path(settings.runs_dir, "results", "refusals.json"), results)
    table = pd.DataFrame(results).map(lambda cell: f"{round(100 * cell['refused'] / cell['rows'], 2):g}%")
    for cells in ["Input", *table], ["---", *["--:"] * table.shape[1]], *table.itertuples():
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
