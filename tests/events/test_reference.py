"""GW150914 and other open data, against results made with bilby."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from experiments.flex.gw150914 import GPS, Reference
from gravibert.data.segment import Layout, spectrum_of
from gravibert.data.strain.files import read_strains
from gravibert.events.analysis import analyse
from gravibert.events.checks.examination import Examination
from gravibert.events.checks.verdict import judge
from gravibert.events.inputs import load_event
from gravibert.events.parametrisation import SOURCE_PARAMETERS, parametrise
from gravibert.events.settings import Infer


@pytest.fixture(scope="module")
def reference(open_data):
    return Reference(open_data / "reference" / "GW150914")


@pytest.fixture(scope="module")
def points(reference):
    return pd.read_csv(reference.folder / "likelihood_points.csv")


@pytest.fixture(scope="module")
def model(reference):
    return parametrise(reference.segment, reference.priors, "IMRPhenomD", "all", np.random.default_rng(0))


def files(open_data, pattern):
    return sorted(str(path) for path in open_data.glob(pattern))


def test_the_plain_likelihood(model, points):
    ours = model.likelihood({name: points[name].to_numpy() for name in SOURCE_PARAMETERS})
    np.testing.assert_allclose(ours, points["log_likelihood_ratio"], atol=0.01)


def test_the_likelihood_summed_over_time_distance_and_phase(model, points):
    times = GPS + np.arange(-0.1 + 1e-4, 0.1, 2e-4)
    for _, point in points.iloc[::25].iterrows():
        parameters = {name: np.full(len(times), point[name]) for name in SOURCE_PARAMETERS} | {
            "geocent_time": times
        }
        ours = logsumexp(model.distance_phase(*model.likelihood.overlaps(parameters))) - np.log(len(times))
        assert ours == pytest.approx(point["marginalised_log_likelihood_ratio"], abs=0.06)


def test_the_posterior_and_evidence(reference):
    analysis = analyse(reference.segment, reference.priors, seed=150914)
    posterior, comparison = analysis.flex.posterior, reference.compare(analysis.samples)
    assert analysis.reason is None and not analysis.runs[0].edges and analysis.likelihood_calls <= 75_000
    assert posterior.ess_fraction >= 0.5 and posterior.effective_samples >= 2500
    assert posterior.log_evidence == pytest.approx(297.741, abs=0.1)
    assert max(comparison["js_bits"].values()) < 0.005 and 0.03 < comparison["minor_mode"] < 0.065


@pytest.mark.parametrize("pattern", ["*.hdf5", "other_formats/*.gwf"])
def test_the_files_give_the_reference_segment_in_any_order(open_data, reference, pattern):
    segment = load_event(Infer(strain=files(open_data, f"events/GW150914/{pattern}")[::-1], gps=GPS)).segment
    assert (segment.detectors, segment.start_time) == (("H1", "L1"), reference.segment.start_time)
    strains = read_strains([Path(each) for each in files(open_data, f"events/GW150914/{pattern}")], GPS)
    unfiltered = [spectrum_of(each, Layout(GPS), segment.start_time) for each in strains]
    np.testing.assert_allclose(unfiltered, reference.segment.strain, rtol=1e-6)
    # The reference is not high-passed, so its window leaks the rumble into the lower half of the band.
    upper = segment.frequencies > 200
    difference = (segment.strain - reference.segment.strain) * upper
    assert segment.optimal_snr(difference) < 0.01 * segment.optimal_snr(segment.strain * upper)
    assert np.mean(reference.segment.psd / segment.psd) == pytest.approx(1, abs=0.07)


def test_the_noisy_reference_curve_and_the_faintest_event_pass_the_checks(open_data, reference):
    curves = [str(reference.folder / f"{name}_psd.txt") for name in ("H1", "L1")]
    for name, gps, psd in ("GW150914", GPS, curves), ("GW190514_065416", 1241852074.8, []):
        event = load_event(Infer(strain=files(open_data, f"events/{name}/*.hdf5"), gps=gps, psd=psd))
        assert judge(Examination(event.segment, event.candidate.fit, (-0.1, 0.1), 15)).findings == []


def test_gwoscs_text(open_data):
    (strain,) = read_strains(list(open_data.glob("events/GW150914/other_formats/*.txt.gz")), GPS)
    assert (strain.detector, strain.start, strain.rate, len(strain.values)) == (
        "H1",
        1126259447,
        4096,
        32 * 4096,
    )


def test_gw151226_is_lighter_than_the_prior(open_data, quick):
    event = load_event(Infer(strain=files(open_data, "events/GW151226/*.hdf5"), gps=1135136350.6))
    assert (
        "piles up at the prior's minimum chirp_mass"
        in analyse(event.segment, event.priors, settings=quick).reason
    )
