"""The likelihood of simulated events, against bilby and against direct sums."""

import bilby
import numpy as np
import pytest
from scipy.special import i0e, logsumexp

from gravibert.errors import InputError
from gravibert.events.parametrisation import SOURCE_PARAMETERS, parametrise
from gravibert.likelihood.aligned import Likelihood
from gravibert.likelihood.distance import DistancePhase
from gravibert.likelihood.marginal import MarginalLikelihood
from gravibert.likelihood.polarisation import draw_polarisations
from gravibert.physics.detectors import Direction, Network
from gravibert.physics.templates import INTRINSIC, Templates

WINDOW = (1e9 - 0.1, 1e9 + 0.1)


def prior_draws(event, size, rng):
    return {name: event.priors[name].rescale(rng.random(size)) for name in SOURCE_PARAMETERS}


def at_true_masses(event, size):
    return {name: np.full(size, event.truth[name]) for name in INTRINSIC}


def bilby_likelihood(segment, approximant):
    detectors, frequencies = bilby.gw.detector.InterferometerList(segment.detectors), np.arange(4097) / 4
    for detector, strain, psd in zip(detectors, segment.strain, segment.psd, strict=True):
        detector.minimum_frequency, detector.maximum_frequency = 20, 512
        detector.set_strain_data_from_frequency_domain_strain(
            np.pad(strain, (80, 2048)), 2048, 4, segment.start_time
        )
        detector.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
            frequency_array=frequencies, psd_array=np.pad(psd, (80, 2048), mode="edge")
        )
    arguments = {"waveform_approximant": approximant, "reference_frequency": 20, "minimum_frequency": 20}
    generator = bilby.gw.WaveformGenerator(
        4,
        2048,
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        waveform_arguments=arguments,
    )
    return bilby.gw.GravitationalWaveTransient(detectors, generator)


@pytest.mark.parametrize(
    ("detectors", "approximant"),
    [("L1", "IMRPhenomD"), ("H1 L1 V1", "IMRPhenomXAS"), ("L1 V1", "IMRPhenomC")],
)
def test_it_is_bilbys_likelihood(simulate, detectors, approximant):
    event = simulate(detectors, approximant, snr=30)
    draws = prior_draws(event, 20, np.random.default_rng(0))
    draws["mass_ratio"], draws["chi_1"], draws["chi_2"] = (
        0.4 + draws["mass_ratio"] / 2,
        draws["chi_1"] / 2,
        draws["chi_2"] / 2,
    )
    rows = [event.truth, *(dict(zip(draws, row, strict=True)) for row in zip(*draws.values(), strict=True))]
    ours = Likelihood(event.segment, approximant, 15, WINDOW)(
        {k: np.array([row[k] for row in rows]) for k in draws}
    )
    theirs = bilby_likelihood(event.segment, approximant)
    np.testing.assert_allclose(ours, [theirs.log_likelihood_ratio(dict(row)) for row in rows], atol=0.01)
    assert event.segment.noise_log_likelihood == pytest.approx(theirs.noise_log_likelihood())
    assert ours[0] == pytest.approx(30**2 / 2, abs=4 * 30)


def test_simulated_noise_has_the_variance_of_its_psd(simulate):
    segment = simulate(snr=1e-6).segment
    assert -segment.noise_log_likelihood / segment.strain.size == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("approximant", "cause"),
    [
        ("IMRPhenomXHM", "higher modes"),
        ("IMRPhenomPv2", "not an aligned-spin"),
        ("SEOBNRv4", "not a frequency-domain"),
        ("IMRPhenomD_NRTidal", "neutron stars"),
        ("IMRPhenomXASS", "did you mean IMRPhenomXAS"),
    ],
)
def test_other_approximants_are_refused_by_name(approximant, cause, capfd):
    with pytest.raises(InputError, match=f"{approximant}.*{cause}"):
        Templates(approximant, np.arange(20, 512, 0.25), 20)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("names", "cause"), [(["H1", "X9"], "X9"), (["H1", "H2"], "share a site")])
def test_impossible_networks_are_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        Network(names)


@pytest.mark.parametrize("snr", [0.5, 8, 25, 90])
@pytest.mark.parametrize("distance", [120, 900, 4800, 5300])
def test_distance_and_phase_agree_with_a_direct_sum(snr, distance):
    hh = (snr * distance / 1000) ** 2
    dh = snr * np.sqrt(hh) * np.exp(0.7j)
    grid = np.linspace(100, 5000, 200_001)
    matched = abs(dh) * 1000 / grid
    log_terms = np.log(i0e(matched)) + matched - hh * (1000 / grid) ** 2 / 2
    direct = logsumexp(log_terms, b=grid**2 / np.sum(grid**2))
    table = DistancePhase(lambda d: (d**3 - 100**3) / (5000**3 - 100**3), 100, 5000)
    assert table(np.array([dh]), np.array([hh]))[0] == pytest.approx(
        direct, abs=0.02 if distance < 5000 else 0.1
    )
    distances, phases = table.draw(np.full(500, dh), np.full(500, hh), np.random.default_rng(0))
    assert distances.mean() == pytest.approx(
        np.average(grid, weights=np.exp(log_terms - direct) * grid**2), rel=0.04
    )
    assert snr < 8 or np.mean(phases) == pytest.approx(-0.7, abs=0.03)


def test_a_blind_spot_is_not_taken_for_a_loud_signal():
    """One detector, and a wave that is linearly polarised at 45 degrees to its arms."""
    patterns = np.exp(1j * np.linspace(0, 1e-3, 2000, dtype=np.float32))[None, None]
    uniform = np.full((2, 1, 2000), 0.5, np.float32)
    drawn = draw_polarisations(
        patterns, np.full_like(patterns, 500), np.full((1, 1, 1), 1e4, np.float32), uniform
    )
    assert np.all(np.abs(drawn.dh) <= 5.1 * np.sqrt(drawn.hh))


def test_a_fixed_distance():
    value = DistancePhase(lambda d: 1.0 * (d >= 500), 500, 500)(np.array([50.0 + 0j]), np.array([20.0]))
    assert value[0] == pytest.approx(np.log(i0e(100)) + 100 - 40, abs=0.02)


@pytest.mark.parametrize(("detectors", "snr"), [("H1", 7), ("H1 L1", 7), ("H1 L1 V1", 2), ("L1 V1", 0.1)])
def test_the_marginal_likelihood_agrees_with_a_direct_sum_over_the_prior(simulate, detectors, snr):
    """Prior draws of time, sky and orientation share one waveform. They suffice for a quiet signal."""
    event, rng = simulate(detectors, snr=snr, chirp_mass=70), np.random.default_rng(0)
    likelihood = Likelihood(event.segment, "IMRPhenomD", 70, (1e9 - 0.03, 1e9 + 0.03))
    table, draws = (
        DistancePhase(lambda d: (d**3 - 1e6) / (1e12 - 1e6), 100, 10_000),
        prior_draws(event, 400_000, rng),
    )
    draws["geocent_time"] = 1e9 + rng.uniform(-0.03, 0.03, 400_000)
    waveform = likelihood.templates(at_true_masses(event, 1))
    gains, delays = likelihood.gains(draws)
    arrivals = draws["geocent_time"] - event.segment.start_time + delays
    series = likelihood.filters @ waveform[0]
    dh = sum(g * np.interp(t, likelihood.times, z) for g, t, z in zip(gains, arrivals, series, strict=True))
    direct = table(dh, np.sum(np.abs(gains) ** 2 * likelihood.norms(waveform), axis=0))
    ours, drawn = MarginalLikelihood(likelihood, table, rng)(at_true_masses(event, 1500))
    weights = np.exp(direct - logsumexp(direct))
    assert np.sum(weights**2) < 0.04**2
    assert logsumexp(ours) - np.log(1500) == pytest.approx(
        logsumexp(direct) - np.log(400_000), abs=0.02 + 3 * np.linalg.norm(weights)
    )
    for name, shape in (
        ("dec", np.sin),
        ("ra", np.cos),
        ("theta_jn", np.cos),
        ("psi", lambda psi: np.cos(4 * psi)),
    ):
        assert np.mean(shape(drawn[name])) == pytest.approx(weights @ shape(draws[name]), abs=0.1)


@pytest.mark.parametrize("detectors", ["H1 L1", "H1 L1 V1"])
def test_the_marginal_likelihood_stays_quiet_for_a_loud_signal(simulate, detectors):
    event = simulate(detectors, snr=60, theta_jn=1.2)
    problem = parametrise(event.segment, event.priors, "IMRPhenomD", "all", np.random.default_rng(0)).problem
    values, _ = problem.evaluate(np.column_stack(list(at_true_masses(event, 400).values())))
    assert values[200:].std() < 0.5


def test_a_known_sky_position_agrees_with_a_sum_over_time_and_orientation(simulate):
    event, rng = simulate("H1 L1 V1", snr=8, noise=False), np.random.default_rng(0)
    known = {name: bilby.core.prior.DeltaFunction(event.truth[name]) for name in ("ra", "dec")}
    window = {"geocent_time": bilby.core.prior.Uniform(1e9 - 0.002, 1e9 + 0.002)}
    event.priors.update(known | window)
    model = parametrise(event.segment, event.priors, "IMRPhenomD", "all", rng)
    direct = model.distance_phase(
        *model.likelihood.overlaps(prior_draws(event, 20_000, rng) | at_true_masses(event, 20_000))
    )
    ours, drawn = model.problem.evaluate(np.column_stack(list(at_true_masses(event, 500).values())))
    assert logsumexp(ours) - np.log(500) == pytest.approx(logsumexp(direct) - np.log(20_000), abs=0.08)
    assert set(drawn["ra"]) == {event.truth["ra"]}


def test_a_source_in_the_detectors_plane_has_no_outlying_estimates(simulate):
    in_plane = Direction(np.array([-0.6]), np.array([np.pi]))
    sky = Network(["H1", "L1", "V1"]).to_equatorial(in_plane, np.zeros(1), np.array([1e9]))
    event = simulate("H1 L1 V1", snr=14, chirp_mass=80, noise=False, ra=sky["ra"][0], dec=sky["dec"][0])
    problem = parametrise(event.segment, event.priors, "IMRPhenomD", "all", np.random.default_rng(0)).problem
    values, _ = problem.evaluate(np.column_stack(list(at_true_masses(event, 1500).values())))
    assert values[300:].max() - np.median(values[300:]) < 1.5


def test_both_mirror_images_of_a_three_detector_sky_are_drawn(simulate):
    """Timing alone cannot tell the two sides of the detectors' plane apart."""
    event = simulate("H1 L1 V1", snr=9, noise=False)
    model = parametrise(event.segment, event.priors, "IMRPhenomD", "all", np.random.default_rng(0))
    _, drawn = model.problem.evaluate(np.column_stack(list(at_true_masses(event, 1000).values())))
    direction, _ = model.likelihood.orientation(drawn)
    assert 0.02 < np.mean(direction.azimuth > 0) < 0.98


@pytest.mark.parametrize("marginalise", ["all", "distance_phase"])
def test_reconstructed_samples_have_the_likelihood_that_they_claim(simulate, marginalise):
    event, rng = simulate("H1 L1 V1", snr=20), np.random.default_rng(0)
    model = parametrise(event.segment, event.priors, "IMRPhenomD", marginalise, rng)
    values = model.problem.transform(rng.random((300, model.problem.dimension)))
    values[:, :4] = [event.truth[name] for name in INTRINSIC]
    values = values[model.problem.permits(values)]
    samples = model.complete(
        dict(zip(model.problem.names, values.T, strict=True)) | model.problem.evaluate(values)[1]
    )
    np.testing.assert_allclose(samples["log_likelihood"], model.likelihood(samples), atol=0.05)
    assert np.histogram(samples["psi"], 2, (0, np.pi))[0].min() > 80
    assert np.histogram(samples["phase"], 4, (0, 2 * np.pi))[0].min() > 35
