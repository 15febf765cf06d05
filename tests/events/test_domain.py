"""A posterior network answers by the bounds, window and detectors in its checkpoint, not by today's."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gravibert.errors import InputError
from gravibert.events.inputs import load_for_network
from gravibert.events.prediction import load_network, predict
from gravibert.events.settings import Injection, Predict
from gravibert.physics.parameters import BOUNDS
from gravibert.trained.amortised import SHIPPED
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.trained.domain import DOMAIN_KEY, Domain
from gravibert.training.fit import train

SETTINGS = Predict(detectors=["H1", "L1"], injection=Injection(snr=20))
WIDER = {
    "chirp_mass": (8, 200),
    "mass_ratio": (0.05, 1),
    "chi_1": (-0.999, 0.999),
    "chi_2": (-0.999, 0.999),
    "luminosity_distance": (10, 30_000),
    "geocent_time": (-0.2, 0.2),
}
WITH_WIDER_BOUNDS = f"""
from gravibert.physics.parameters import BOUNDS
BOUNDS.update({WIDER})  # before any other module can read them

from gravibert.events.inputs import load_for_network
from gravibert.events.prediction import load_network, predict
from gravibert.events.settings import Injection, Predict

network = load_network()
event = load_for_network({SETTINGS}, network)
assert (event.priors["chirp_mass"].minimum, event.segment.duration) == (15, 4)
print(predict(event.segment, network, 500).samples.to_csv(), end="")
"""


def samples_of(network):
    return predict(load_for_network(SETTINGS, network).segment, network, 500).samples


def shipped_with(folder, **changes):
    """A copy of the shipped network that stores its domain, with these entries changed."""
    content, record = torch.load(SHIPPED, weights_only=True), load_network().domain.record()
    for name, change in changes.items():
        record[name] = record[name] | change if isinstance(change, dict) else change
    torch.save(content | {DOMAIN_KEY: record}, folder / "changed.ckpt")
    return folder / "changed.ckpt"


def test_wider_default_bounds_leave_the_shipped_networks_samples_as_they_are(network):
    done = subprocess.run([sys.executable, "-c", WITH_WIDER_BOUNDS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == samples_of(network).to_csv()


@pytest.mark.parametrize("path", [SHIPPED, Path(__file__).parents[1] / "formats/v1/posterior.ckpt"])
def test_a_file_without_a_domain_gets_that_of_version_1(path, monkeypatch):
    monkeypatch.setitem(BOUNDS, "chirp_mass", (8, 200))
    assert DOMAIN_KEY not in read_checkpoint(path).content
    domain = load_network(path).domain
    spin = -0.99, 0.99
    assert list(domain.bounds.values()) == [(15, 130), (0.125, 1), spin, spin, (100, 10_000), (-0.1, 0.1)]
    assert tuple(vars(domain.window).values()) == (1024, 1, 0.8125, 4, 20, 512)
    assert domain.detectors == ("H1", "L1", "V1")


def test_training_stores_the_domain_of_its_day(configure, tmp_path, monkeypatch):
    tiny = """+experiment=posterior_lvk protocol.count=100 val_size=2 test_size=2 optim.steps=1
        optim.batch_size=2 model.matched.templates=8 model.width=8 model.head_widths=[8] logger=none
        trainer=cpu"""
    with monkeypatch.context() as patch:
        patch.setitem(BOUNDS, "luminosity_distance", (50, 8000))
        trained_on, folder = Domain.current(), train(configure(*tiny.split(), f"runs_dir={tmp_path}"))
    assert trained_on == replace(Domain.current(), bounds=BOUNDS | {"luminosity_distance": (50, 8000)})
    for name in "best.ckpt", "last.ckpt":
        assert load_network(folder / name).domain == trained_on


def test_stored_bounds_decide_the_samples_and_the_prior(network, tmp_path):
    other = load_network(shipped_with(tmp_path, bounds={"chirp_mass": [31, 130], "mass_ratio": [0.6, 1]}))
    event = load_for_network(SETTINGS, other)
    ours = predict(event.segment, other, 500, overrule=["bounds"]).samples
    assert (event.priors["chirp_mass"].minimum, event.priors["mass_ratio"].minimum) == (31, 0.6)
    usual = samples_of(network)
    for name, least in ("chirp_mass", 31), ("mass_ratio", 0.6):
        assert usual[name].min() < least <= ours[name].min()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"window": {"sample_rate": 2048}}, "window.sample_rate=2048, but .* only 1024"),
        ({"window": {"duration": 2}}, "window.duration=2"),
        ({"window": {"merger_time": 0.5}}, "window.merger_time=0.5"),
        ({"window": {"minimum_frequency": 10.0}}, "window.minimum_frequency=10"),
        ({"window": {"taper": 0.1}}, "cannot use: .*taper"),
        ({"detectors": ["H1", "L1", "K1"]}, "detectors=.*K1"),
        ({"detectors": ["L1", "H1", "V1"]}, r"detectors=\['L1'"),
        ({"bounds": {"chirp_mass": [130, 15]}}, "a lower and an upper bound"),
        ({"bounds": {"chi_p": [0, 1]}}, "a lower and an upper bound .*chi_p"),
        ({"bounds": None}, "cannot use"),
    ],
)
def test_a_domain_that_cannot_be_used_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"changed.ckpt.*{cause}"):
        load_network(shipped_with(tmp_path, **changes))
