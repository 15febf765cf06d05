"""What a cluster does to a job, and input that is too much: kills, rivals, full disks, limits."""

import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gravibert
from experiments.kills import SCENARIOS, survive
from gravibert.data.signals import Dataset
from gravibert.errors import GravibertError, InputError
from gravibert.events.run import predict
from gravibert.events.settings import Injection, Predict
from gravibert.storage.folder import claim
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.training.fit import train


@pytest.mark.parametrize("name", ["simulation", "sweep"])
def test_a_killed_command_ends_as_an_unbroken_one(name, tmp_path):
    assert survive(SCENARIOS[name], 2, tmp_path, np.random.default_rng(2)) == {"SIGTERM": 1, "SIGKILL": 1}
    assert not list(tmp_path.rglob(".partial-*"))


def test_two_jobs_simulate_one_data_set_once(shell, small, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        jobs = list(
            pool.map(lambda snr: shell("simulate", *small, "cache_dir=shared", f"snr={snr}"), (10, 30))
        )
    assert [job.returncode for job in jobs] == [0, 0]
    assert (
        sum(job.stdout.count("Simulating 60 ") for job in jobs) == 1 == len(list(tmp_path.glob("shared/*/*")))
    )


def test_a_folder_is_one_processs_at_a_time_and_loses_what_killed_ones_left(tmp_path):
    (tmp_path / ".partial-0123abcd-last.ckpt").touch()
    with claim(tmp_path, {"a": 1}, ["done"]) as unfinished:
        assert unfinished and not list(tmp_path.glob(".partial*"))
        with pytest.raises(InputError, match="another process"), claim(tmp_path, {"a": 1}, ["done"]):
            pass
        (tmp_path / "done").touch()
    with claim(tmp_path, {"a": 1}, ["done"]) as unfinished:
        assert not unfinished


@contextmanager
def room_for(size):
    """No file can grow past this size, as on a disk that is full."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(("size", "name"), [(200_000, "train-000.h5"), (900_000, "last.ckpt")])
def test_a_full_disk_is_named_and_the_run_then_goes_on(configure, small, tmp_path, size, name):
    settings = configure(*small, f"cache_dir={tmp_path}/cache", f"run_dir={tmp_path}/run")
    with pytest.raises(GravibertError, match=f"the disk is full, so .*{name}"), room_for(size):
        train(settings)
    assert not list(tmp_path.rglob(".partial-*")) and not list(tmp_path.rglob(name))
    assert (train(settings) / "metrics.json").exists()


def test_a_full_disk_leaves_no_event_looking_finished(tmp_path):
    settings = Predict(gps=1e9, detectors=["H1", "L1"], injection=Injection(), run_dir=str(tmp_path))
    with pytest.raises(GravibertError, match="the disk is full"), room_for(100_000):
        predict(settings)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["config.yaml"]


def test_waveforms_that_cannot_fit_on_the_disk_are_not_begun(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"need 1\.64 GB, but .* has 1 GB free"):
        Dataset(configure(f"cache_dir={tmp_path}/cache")).simulate()
    assert not list(tmp_path.iterdir())


CAPPED = """
import resource, sys
from gravibert.cli import compose
from gravibert.data.signals import Dataset
from gravibert.errors import InputError
from gravibert.events.inputs import load_event
from gravibert.events.settings import Infer
from gravibert.settings import Train

resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
for case in sys.argv[1:]:
    command, *overrides = case.split()
    try:
        if command == "infer":
            load_event(compose("infer", Infer, "gps=1e9", *overrides))
        else:
            Dataset(compose("train", Train, *overrides)).simulate()
    except InputError as error:
        print(error)
"""
PAST_A_LIMIT = {
    "train protocol.count=1000000000": "at most 10,000,000 waveforms",
    "train protocol=paper protocol.mass_step=1e-6": "at most 10,000,000 waveforms",
    "train protocol=paper protocol.spin_steps=100000": "at most 10,000,000 waveforms",
    "train protocol.samples=1073741824": "up to 262144",
    "train protocol.sample_rate=1000000000": "at most 65536",
    "train protocol.samples=262144 protocol.sample_rate=256": "at most 128 s",
    "train protocol=paper protocol.highpass=1.01 protocol.mass_max=30": "over 16,777,216 samples",
    "train detector=huge.txt": "larger than 200 MB",
    "infer strain=[huge.txt]": "larger than 4 GB",
    "infer injection=example detectors=[H1] prior=huge.txt": "huge.txt is",
    "infer injection=example detectors=[H1] duration=100000": "4 to 32 seconds",
    "infer injection=example detectors=[H1] maximum_frequency=1e9": "within 5-1024 Hz",
}


def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(5 * 10**9)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *PAST_A_LIMIT], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for cause, line in zip(PAST_A_LIMIT.values(), done.stdout.splitlines(), strict=True):
        assert cause in line


@pytest.mark.parametrize(
    "change",
    [
        lambda settings: settings["model"].update(_target_="os.mkdir", path="ran"),
        lambda settings: settings["model"]["inception"].update(_target_="os.mkdir", path="ran"),
        lambda settings: settings["protocol"].update(name="${oc.env:HOME}"),
        lambda settings: settings.pop("task"),
    ],
)
def test_settings_in_a_checkpoint_are_data(trained, tmp_path, monkeypatch, change):
    content = torch.load(trained("model=compact") / "best.ckpt", weights_only=True)
    change(content["settings"])
    torch.save(content, tmp_path / "theirs.ckpt")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"theirs\.ckpt holds settings that gravibert cannot use"):
        read_checkpoint("theirs.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("target", ["planted.Front", "json.tool", "os.mkdir"])
def test_a_checkpoint_cannot_choose_what_is_imported_or_called(trained, tmp_path, monkeypatch, target):
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    content = torch.load(trained("model=compact") / "best.ckpt", weights_only=True)
    content["settings"]["model"]["front_end"] = {"_target_": target}
    torch.save(content, tmp_path / "theirs.ckpt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"import it first|not a subclass"):
        gravibert.load("theirs.ckpt")
    assert not (tmp_path / "ran").exists() and "json.tool" not in sys.modules
