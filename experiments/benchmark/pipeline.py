"""Work for simulation, loading and the commands. Each function prepares, and returns what is to be timed."""

import subprocess
import sys
from itertools import count as counter
from pathlib import Path

import h5py
import numpy as np

from experiments.benchmark.networks import Work, make_task
from gravibert.data.cache.population import split
from gravibert.data.cache.store import Store
from gravibert.data.module import TrainingBatches
from gravibert.data.signals import Dataset
from gravibert.settings import Data, Optim, Protocol
from gravibert.tasks.optim import make_optimizer, resolved

_STORED = 5000  # waveforms that loading and the commands work on
_SHARED = f"protocol.count={_STORED}", "approximant=imrphenomd", "logger=none"

_PYCBC_LOOP = """
import sys, numpy
from pycbc.waveform import get_td_waveform
for m1, m2, s1, s2 in numpy.load(sys.argv[1]):
    source = dict(mass1=m1, mass2=m2, spin1z=s1, spin2z=s2)
    get_td_waveform(approximant="SEOBNRv4_opt", delta_t=1 / 4096, f_lower=20, **source)
"""


def simulation(way: str, count: int) -> Work:
    """From a cold start. Under `paper`, both sides make the very same waveforms."""
    protocol = Protocol("paper", count=count)
    if way == "plain":
        np.save("binaries.npy", np.vstack(list(split(protocol).values())))
        return lambda: _python("-c", _PYCBC_LOOP, "binaries.npy")
    if way == "command":
        return lambda: _python(
            "-m", "gravibert.simulate", "protocol.name=paper", f"protocol.count={count}", "cache_dir=command"
        )
    store = Store("python", "SEOBNRv4", protocol)
    return lambda: store.fill({part: len(binaries) for part, binaries in store.parts.items()})


def loading(way: str, count: int) -> Work:
    """A training batch in fresh noise; or only reading its waveforms. The baseline goes signal by signal."""
    dataset, steps = _dataset(), counter()
    batches = TrainingBatches(dataset.open("train"), count, seed=0, fresh=True)
    if way == "default":
        return lambda: batches[next(steps)]
    if way == "reading only":
        return lambda: dataset.open("train").clean(batches.rows(next(steps)))
    from pycbc import filter, noise, psd, types, waveform

    spectrum = psd.from_txt(str(dataset.curve.path), 2049, 1.0, 20.0)
    stored, rng = h5py.File(dataset.store.folder / "train-000.h5")["strain"], np.random.default_rng(0)

    def one() -> np.ndarray:
        signal = types.TimeSeries(
            stored[rng.integers(len(stored))].astype(float), 1 / 4096
        ).to_frequencyseries()
        signal *= 10 / filter.sigma(signal, spectrum, 20.0) * np.exp(2j * np.pi * rng.random())
        signal = waveform.apply_fd_time_shift(signal, rng.uniform(-0.1, 0.1))
        return (signal + noise.frequency_noise_from_psd(spectrum)).to_timeseries().numpy()

    return lambda: np.stack([one() for _ in range(count)])


def fast_step(way: str, count: int) -> Work:
    """A whole training step of `fast`, its loading included."""
    task, steps = make_task("fast", way), counter()
    batches = TrainingBatches(_dataset().open("train"), count, seed=0, fresh=True)
    task.adapt(batches.signals, from_scratch=True)
    optimizer = make_optimizer(task.network, resolved(Optim("auto"), task.device))

    def step() -> float:
        batch = task.transfer_batch_to_device(batches[next(steps)], task.device, 0)
        optimizer.zero_grad()
        with task.autocast():
            loss = task.loss(batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def train_command(way: str, steps: int) -> Work:
    _dataset()
    settings = "+experiment=fast", "budget_minutes=null", f"optim.steps={steps}", "optim.validations=2"
    return lambda: _python(
        "-m", "gravibert.train", *settings, *_SHARED, _precision(way), f"run_dir={way}-{steps}"
    )


def evaluate_command(way: str, count: int) -> Work:
    """100 MC passes of `compact`."""
    if not Path("compact").exists():
        _python("-m", "gravibert.train", "optim.steps=1", "test_size=2", *_SHARED, "run_dir=compact")
    settings = "checkpoint=compact", f"test_size={count}", "logger=none", _precision(way), f"runs_dir={way}"
    return lambda: _python("-m", "gravibert.evaluate", *settings)


def _dataset() -> Dataset:
    dataset = Dataset(Data(approximant="IMRPhenomD", protocol=Protocol(count=_STORED)))
    dataset.simulate()
    return dataset


def _precision(way: str) -> str:
    return f"trainer.precision={'auto' if way == 'default' else 'float32'}"


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
