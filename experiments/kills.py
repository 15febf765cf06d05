"""`make kill-test`: kill each command at random moments, run it again, and compare with an unbroken run.

python -m experiments.kills [--kills 50] [SCENARIO ...]
"""

import argparse
import os
import signal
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

from experiments.forking import TRAINING_MODULES, ForkServer
from gravibert.storage.files import read_json
from gravibert.trained.checkpoint import read_checkpoint

_SECONDS_TO_STOP = 60
_QUICK_WAVEFORMS = [
    "approximant=imrphenomt",
    "protocol.sample_rate=1024",
    "protocol.samples=1024",
    "protocol.mass_min=60",
]
_TRAINING = [
    *_QUICK_WAVEFORMS,
    *("protocol.count=60", "cache_dir=../cache", "mc_passes=3", "trainer=cpu"),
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
    """A command to kill, and how to tell that it ended as it should.

    Args:
        arguments: What would follow `python -m`.
        begun: Text that it prints when its work begins.
        outcome: Reads the arrays that it left in its working directory.
        modules: What to import once for all its attempts.
        tolerance: How far the arrays may lie from those of an unbroken run, relative to their size.
    """

    arguments: list[str]
    begun: str  # what it prints once its imports are done
    outcome: Callable[[Path], list[np.ndarray]]
    modules: tuple[str, ...] = TRAINING_MODULES
    tolerance: float = 0.0


SCENARIOS = {
    "simulation": Scenario(
        [
            "gravibert.simulate",
            *_QUICK_WAVEFORMS,
            "protocol.count=1500",  # enough for a pool of workers, and for three files of training signals
            "workers=2",
        ],
        "Simulating",
        _waveforms,
        modules=("gravibert.cli", "gravibert.training.simulation", "pycbc.waveform"),
    ),
    "training": Scenario(["gravibert.train", *_TRAINING, "optim.steps=200"], "Training:", _weights),
    "sweep": Scenario(
        ["gravibert.train", "-m", *_TRAINING, "optim.steps=50", "snr=10,30"], "Training:", _weights
    ),
    "flex": Scenario(
        ["gravibert.infer", "injection=example", "detectors=[H1,L1]", "flex.samples=3000"],
        "Analysing",
        _chirp_mass,
        modules=("gravibert.cli",),
        tolerance=0.02,
    ),
}


def attempt(
    server: ForkServer, scenario: Scenario, folder: Path, patience: float | None, kill: signal.Signals
) -> float | None:
    """Run the command once. Returns the seconds that its work took, or `None` if it was killed.

    Args:
        server: Starts the command.
        scenario: The command.
        folder: Its working directory, which holds what earlier attempts left.
        patience: The seconds of work after which it is killed; `None` lets it finish.
        kill: The signal that all its processes get.
    """
    folder.mkdir(exist_ok=True)
    log = folder / "log.txt"
    group = server.start(scenario.arguments, folder, log)
    status = None
    while status is None and scenario.begun not in log.read_text():
        status = server.wait(0.05)
    began = time.monotonic()
    if status is None and (status := server.wait(patience)) is None:
        with suppress(ProcessLookupError):  # it may have ended just now
            os.killpg(group, kill)  # as a batch system does
        status = server.wait(_SECONDS_TO_STOP)
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    seconds = time.monotonic() - began
    if status is None:
        raise RuntimeError(f"the command did not stop at {kill.name}:\n{log.read_text()}")
    if status and (patience is None or seconds < patience):
        raise RuntimeError(f"the command failed by itself:\n{log.read_text()}")
    return None if status else seconds


def survive(scenario: Scenario, kills: int, root: Path, rng: np.random.Generator) -> Counter[str]:
    """Kill a command and run it again until it finishes, and count the signals that were sent.

    It raises if a run ends unlike the unbroken one. A run that finishes before all the kills are spent is
    followed by another.

    Args:
        scenario: The command.
        kills: How often to kill it, with SIGTERM and SIGKILL in turn.
        root: An empty folder for the runs.
        rng: Draws the moment of each kill.
    """
    with ForkServer(scenario.modules) as server:
        seconds = attempt(server, scenario, root / "unbroken", None, signal.SIGKILL)
        expected, sent = scenario.outcome(root / "unbroken"), Counter[str]()
        assert seconds and expected
        for run in count():
            while True:
                kill = (signal.SIGTERM, signal.SIGKILL)[sent.total() % 2]
                patience = rng.uniform(0, 0.8 * seconds) if sent.total() < kills else None
                if attempt(server, scenario, root / str(run), patience, kill) is not None:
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
