"""`make kill-test`: kill each command at random moments, run it again, and compare with an unbroken run.

python -m experiments.kills [--kills 50] [SCENARIO ...]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import h5py
import numpy as np

from gravibert.storage.files import read_json
from gravibert.trained.checkpoint import read_checkpoint

_TRAINING = [
    *("protocol.count=60", "protocol.mass_min=30", "cache_dir=../cache", "mc_passes=3", "trainer=cpu"),
    *("optim.batch_size=8", "optim.validations=5", "trainer.checkpoint_seconds=0.3", "logger=offline"),
]


def _waveforms(folder: Path) -> list[np.ndarray]:
    return [h5py.File(path)["strain"][:] for path in sorted(folder.glob("cache/waveforms/*/[!.]*.h5"))]


def _weights(folder: Path) -> list[np.ndarray]:
    """Of every finished run, at its best step and its last."""
    paths = [
        path
        for run in sorted(folder.glob("runs/*/metrics.json"))
        for path in sorted(run.parent.glob("*.ckpt"))
    ]
    return [tensor.numpy() for path in paths for tensor in read_checkpoint(path).weights().values()]


def _chirp_mass(folder: Path) -> list[np.ndarray]:
    summaries = map(read_json, folder.glob("runs/*/summary.json"))
    return [np.array([*summary["parameters"]["chirp_mass"].values()]) for summary in summaries]


@dataclass(frozen=True)
class Scenario:
    arguments: list[str]
    begun: str  # what it prints once its imports are done
    outcome: Callable[[Path], list[np.ndarray]]
    tolerance: float = 0.0


SCENARIOS = {
    "simulation": Scenario(
        [
            "gravibert.simulate",
            "protocol=paper",
            "protocol.mass_min=105",
            "protocol.spin_steps=3",
            "workers=2",
        ],
        "Simulating",
        _waveforms,
    ),
    "training": Scenario(["gravibert.train", *_TRAINING, "optim.steps=200"], "Training:", _weights),
    "sweep": Scenario(
        ["gravibert.train", "-m", *_TRAINING, "optim.steps=50", "snr=10,30"], "Training:", _weights
    ),
    "flex": Scenario(
        ["gravibert.infer", "injection=example", "detectors=[H1,L1]", "flex.samples=3000"],
        "Analysing",
        _chirp_mass,
        0.02,
    ),
}


def attempt(scenario: Scenario, folder: Path, patience: float | None, kill: signal.Signals) -> float | None:
    """The seconds that the work took; or None, if it was killed `patience` seconds after it had begun."""
    folder.mkdir(exist_ok=True)
    log = folder / "log.txt"
    with log.open("w") as file:
        command = [sys.executable, "-u", "-m", *scenario.arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file, start_new_session=True)
    while process.poll() is None and scenario.begun not in log.read_text():
        time.sleep(0.05)
    began = time.monotonic()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, kill)  # as a batch system does
        process.wait(60)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    seconds = time.monotonic() - began
    if process.returncode and (patience is None or seconds < patience):
        raise RuntimeError(f"the command failed by itself:\n{log.read_text()}")
    return None if process.returncode else seconds


def survive(scenario: Scenario, kills: int, root: Path, rng: np.random.Generator) -> Counter[str]:
    """Kill it so often, over as many runs as that takes. Raises if one ends unlike the unbroken run."""
    seconds = attempt(scenario, root / "unbroken", None, signal.SIGKILL)
    expected, sent = scenario.outcome(root / "unbroken"), Counter[str]()
    assert seconds and expected
    for run in count():
        while True:
            kill = (signal.SIGTERM, signal.SIGKILL)[sent.total() % 2]
            patience = rng.uniform(0, 0.8 * seconds) if sent.total() < kills else None
            if attempt(scenario, root / str(run), patience, kill) is not None:
                break
            sent[kill.name] += 1
        for ours, theirs in zip(scenario.outcome(root / str(run)), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=scenario.tolerance)
        if sent.total() == kills:
            break
    return sent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    options = parser.parse_args()
    for name, share in zip(
        options.scenarios, np.array_split(range(options.kills), len(options.scenarios)), strict=True
    ):
        with tempfile.TemporaryDirectory() as scratch:
            survived = survive(SCENARIOS[name], len(share), Path(scratch), np.random.default_rng())
        print(f"{name}: survived {dict(survived)}", flush=True)
