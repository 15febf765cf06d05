"""The posterior network's training data, against bilby's priors and against `infer`'s own injections."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pycbc.detector import Detector

from gravibert.data.lvk import mergers as module
from gravibert.data.lvk.conditions import Conditions, Observatories
from gravibert.data.lvk.mergers import Mergers, log_tilt
from gravibert.data.lvk.window import BAND, FREQUENCIES, RATE, window_of
from gravibert.data.segment import Layout, make_segment
from gravibert.data.strain.series import Strain
from gravibert.events.injection import add_noise, silent_segment
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.priors.defaults import event_priors
from gravibert.likelihood.aligned import Projector
from gravibert.physics import noise
from gravibert.physics.coincidence import TRAVEL, coincident_peaks
from gravibert.physics.curves import find_curve, read_curve
from gravibert.physics.parameters import BOUNDS, DETECTORS
from gravibert.physics.templates import derived
from gravibert.settings import Data, Observing, Protocol

GPS, CURVE = 1e9, read_curve(find_curve("aLIGO_ZERO_DET_high_P"))
SILENCE = silent_segment(["H1", "L1"], [CURVE] * 2, Layout(GPS))
SETTINGS = Data(
    approximant="IMRPhenomD",
    observing=Observing(),
    protocol=Protocol("lvk", sample_rate=1024, samples=1024, count=8000),
)


class Design(Observatories):
    """LIGO's two detectors at design sensitivity, always."""

    def draw(self, rng):
        sensitivity = np.zeros((2, len(FREQUENCIES)), np.float32)
        sensitivity[:, BAND] = 1 / CURVE.at(FREQUENCIES[BAND])
        return Conditions([0, 1], sensitivity, (sensitivity > 0).astype(np.float32))


@pytest.fixture(scope="module")
def from_bilby():
    """Draws from `infer`'s prior that are at least as loud as the faintest that is simulated."""
    priors, rng, projector = event_priors(GPS), np.random.default_rng(0), Projector(SILENCE, "IMRPhenomD", 15)
    draws = {name: priors[name].rescale(rng.random(12_000)) for name in SOURCE_PARAMETERS}
    gains, _ = projector.gains(draws)
    power = SILENCE.weights @ projector.templates.interpolation @ np.abs(projector.templates(draws).T) ** 2
    snr = np.abs(projector.amplitude(draws)) * np.sqrt(np.sum(np.abs(gains) ** 2 * power, axis=0))
    draws |= derived(draws) | {"geocent_time": draws["geocent_time"] - GPS}
    return {name: values[(snr > 3) & (snr < 66)] for name, values in draws.items()}


@pytest.mark.parametrize("part", ["test", "train"])
def test_the_draws_weighted_by_their_tilt_follow_infers_prior(from_bilby, part, monkeypatch):
    monkeypatch.setattr(module, "log_tilt", lambda mass, snr: log_tilt(mass, snr) / 2)  # for steadier weights
    parameters = Mergers(part, 8000, Design(Observing()), SETTINGS).batch(np.arange(4000)).parameters.numpy()
    weights, columns = np.exp(-parameters[:, -1]), dict(zip(BOUNDS, parameters.T, strict=False))
    assert (weights.std() == 0) == (part == "test")
    for name, values in (columns | derived(columns)).items():
        shares = [
            np.average(values < level, weights=weights)
            for level in np.quantile(from_bilby[name], [0.2, 0.5, 0.8])
        ]
        assert shares == pytest.approx([0.2, 0.5, 0.8], abs=0.04), name


def test_a_simulated_window_is_that_of_infers_injection(monkeypatch):
    """The same source without noise, but for its phase, which a batch does not tell."""
    monkeypatch.setattr(noise, "white_noise", lambda shape, rng: torch.zeros(shape, dtype=torch.complex64))
    monkeypatch.setattr(
        "gravibert.data.lvk.window._noise_level", lambda series, _: torch.ones(*series.shape[:-1], 1)
    )
    projector, angles = (
        Projector(SILENCE, "IMRPhenomD", 15),
        {"ra": 1.0, "dec": 0.3, "psi": 0.5, "theta_jn": 0.8},
    )
    place = {name: np.array([value]) for name, value in (angles | {"geocent_time": GPS}).items()}
    gains, delays = (each.T.repeat(module._ORIENTATIONS, axis=0) for each in projector.gains(place))
    signals = Mergers("train", 50, Design(Observing()), SETTINGS)
    signals._orientations = gains, delays
    batch = signals.batch(np.arange(8))
    for window, row in zip(batch.strain, batch.parameters.double().numpy(), strict=True):
        source = dict(zip(BOUNDS, row, strict=False)) | angles | {"phase": 0.0, "geocent_time": GPS + row[5]}
        expected = window_of(replace(SILENCE, strain=projector.signal(source)))[0]
        ours, theirs = (noise.white_spectrum(each[:, :RATE]).flatten() for each in (window, expected))
        assert abs(torch.vdot(ours, theirs)) / theirs.norm() ** 2 == pytest.approx(1, abs=0.01)
        assert ours.norm() / theirs.norm() == pytest.approx(1, abs=0.01)
        torch.testing.assert_close(window[:, RATE:], expected[:, RATE:])


def test_conditions_range_over_networks_and_eras():
    observatories, rng = Observatories(Observing()), np.random.default_rng(0)
    draws = [observatories.draw(rng) for _ in range(300)]
    assert len({tuple(each.present) for each in draws}) == 7
    at_100_hz = [1 / np.median(each.sensitivity[0, 380:420]) for each in draws if each.present[0] == 0]
    early, design = (
        read_curve(find_curve(name)).at(np.array([100.0])) for name in ("aLIGO_early", CURVE.path.name[:-8])
    )
    assert min(at_100_hz) < design < early < max(at_100_hz)


def test_a_part_repeats_itself_and_no_other():
    val, test = (Mergers(part, 10, Observatories(Observing()), SETTINGS) for part in ("val", "test"))
    first = val.batch(np.arange(40))
    assert torch.equal(first.strain, val.batch(np.arange(40)).strain)
    assert not np.isin(first.parameters[:, 0], test.batch(np.arange(40)).parameters[:, 0]).any()


@pytest.mark.parametrize("misjudged", [1.0, 1.5])
def test_noise_has_unit_variance_even_under_a_wrong_psd(misjudged):
    segment = add_noise(SILENCE, np.random.default_rng(1))
    segment = replace(segment, psd=segment.psd * misjudged**2)
    window = window_of(segment)[0]
    assert noise.white_spectrum(window[:2, :RATE])[:, 25:500].abs().square().mean() == pytest.approx(
        2, rel=0.1
    )
    assert not window[2].any()


def test_a_recorded_pulse_lies_where_a_simulated_merger_does():
    values = np.random.default_rng(0).normal(0, 1e-22, 32 * 4096)
    values[round(16.45 * 4096)] += 1e-20
    segment = make_segment([Strain("V1", values, GPS, 4096, "")], [None], Layout(GPS + 16.4))
    assert window_of(segment)[0, 2, :RATE].argmax() == round((0.8125 + 0.05) * RATE)


def test_light_travel_times_are_pycbcs():
    expected = [
        [Detector(a).light_travel_time_to_detector(Detector(b)) for a in DETECTORS] for b in DETECTORS
    ]
    np.testing.assert_allclose(TRAVEL, expected, atol=6e-5)


def test_peaks_outside_the_light_cone_are_not_coincident():
    power = torch.zeros(3, 200)
    power[0, 100], power[1, [108, 120]], power[2, [75, 140]] = (
        50,
        torch.tensor([9.0, 30]),
        torch.tensor([4.0, 20]),
    )
    heights, times = coincident_peaks(power, 0.001)
    assert heights.tolist() == [50, 9, 4] and times.tolist() == [100, 108, 75]
