import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from gravibert.cli import compose
from gravibert.data.signals import Dataset
from gravibert.settings import Data, Protocol, Train
from gravibert.training.fit import train
from tests.gwosc_mock import gwosc  # noqa: F401, a fixture

os.environ["WANDB_MODE"] = "offline"

# Sixty waveforms under either protocol, and a few steps on them.
SMALL = ["protocol.count=60", "protocol.mass_min=30", "protocol.mass_step=30", "protocol.spin_steps=2"]
BRIEF = ["size=all", "val_size=all", "test_size=all", "optim.steps=4", "optim.batch_size=8", "mc_passes=3"]


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    return (base if worker_id == "master" else base.parent) / "cache"


@pytest.fixture(scope="session")
def small(cache_dir):
    """Overrides that make any experiment take a second."""
    return [*SMALL, *BRIEF, f"cache_dir={cache_dir}", "logger=none", "trainer=cpu"]


@pytest.fixture(scope="session")
def configure():
    """The settings that `python -m gravibert.train` makes of these overrides."""
    return partial(compose, "train", Train)


@pytest.fixture(scope="session")
def dataset(cache_dir):
    def make(name="blind", **changes):
        protocol = Protocol(name, "grid" if name == "paper" else "prior", mass_min=30.0, mass_step=30.0)
        return Dataset(
            Data(protocol=replace(protocol, count=60, spin_steps=2), cache_dir=str(cache_dir), **changes)
        )

    return make


@pytest.fixture(scope="session")
def trained(configure, small, tmp_path_factory):
    """The folder of a finished run with these overrides, trained once."""
    runs = tmp_path_factory.mktemp("runs")
    return lambda *overrides: train(configure(*small, f"runs_dir={runs}", *overrides))


@pytest.fixture
def shell(tmp_path):
    """Run one of the commands in an empty folder."""

    def run(command, *arguments, **environment):
        return subprocess.run(
            [sys.executable, "-m", f"gravibert.{command}", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run
