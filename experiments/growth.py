"""`make growth`: time and memory at ten times the usual size. It needs 20 GB of disk, and Linux.

    python -m experiments.growth [training strain]

A million waveforms take four core-hours to simulate, so here one shard's worth is repeated. Reading and
training cost the same whatever the values are.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil

from gravibert.cli import compose
from gravibert.data.cache.placement import place
from gravibert.data.segment import Layout
from gravibert.data.signals import Dataset
from gravibert.events.injection import add_signal, design_curve, silent_segment
from gravibert.likelihood.aligned import Projector
from gravibert.physics.waveforms import Binary
from gravibert.settings import Train

GPS, RATE = 1_000_000_000, 4096
SOURCE = {"chirp_mass": 30, "mass_ratio": 0.8, "chi_1": 0, "chi_2": 0, "luminosity_distance": 1000}
PLACE = {"ra": 1, "dec": 1, "theta_jn": 0.5, "psi": 0, "phase": 0, "geocent_time": GPS}


def training(folder: Path) -> None:
    for count in 100_000, 1_000_000:
        overrides = ["+experiment=fast", "budget_minutes=null", "optim.steps=100", "optim.validations=1"]
        overrides += [
            f"protocol.count={count}",
            "val_size=1k",
            "test_size=1k",
            "logger=none",
            f"cache_dir={folder}",
        ]
        dataset = Dataset(compose("train", Train, *overrides))
        store = dataset.store
        windows = [place("SEOBNRv4_opt", Binary(*row), store.protocol) for row in store.parts["train"][:100]]
        for shard in store.missing(dataset.counts):
            store.write(shard, [windows[row % 100] for row in range(len(shard.binaries))])
        measure(f"100 steps on {count:,} waveforms", folder, "train", *overrides)


def strain(folder: Path) -> None:
    """White noise, compressed as GWOSC's files are."""
    silence = silent_segment(["H1"], [design_curve("H1")], Layout(GPS))
    spectrum = np.zeros(2 * RATE + 1, complex)
    spectrum[Layout(GPS).bins] = add_signal(Projector(silence, "IMRPhenomD", 15), SOURCE | PLACE, 20)[
        0
    ].strain
    for seconds in 32, 4096:
        values = np.random.default_rng(0).normal(0, 2e-22, seconds * RATE)
        values[(seconds // 2 - 2) * RATE :][: 4 * RATE] += np.fft.irfft(spectrum) * RATE
        with h5py.File(folder / f"H1-{seconds}.hdf5", "w") as file:
            data = file.create_dataset("strain/Strain", data=values, compression="gzip")
            data.attrs.update(Xstart=GPS - seconds // 2, Xspacing=1 / RATE)
        measure(f"predict on {seconds} s", folder, "predict", f"strain=[H1-{seconds}.hdf5]", f"gps={GPS}")


def measure(title: str, folder: Path, command: str, *overrides: str) -> None:
    """Memory is what the process holds itself; the system takes back mapped files when it needs to."""
    began, peak = time.perf_counter(), 0
    words = [sys.executable, "-m", f"gravibert.{command}", *overrides]
    with psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{title} failed")
    print(f"{title}: {time.perf_counter() - began:.1f} s, {peak / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["training", "strain"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"training": training, "strain": strain}[name](Path(scratch))
