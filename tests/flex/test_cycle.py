"""The engine, on problems whose answers are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gravibert.errors import InputError
from gravibert.flex import Problem, Settings, Surrogate, run
from gravibert.flex.settings import Chains, Design, Training

QUICK = Settings(design=Design(prior_calls=1500), training=Training(epochs=25), samples=3000)
MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[0.5, 0.3], [0.3, 0.25]])
GAUSSIAN = stats.multivariate_normal(MEAN, COVARIANCE)


def in_box(log_likelihood, dimension=2, **options):
    """With a uniform prior on [-10, 10]."""
    return Problem(
        [f"x{i}" for i in range(dimension)], log_likelihood, lambda unit: 20 * unit - 10, **options
    )


def samples_of(result):
    rows = result.posterior.equally_weighted(np.random.default_rng(0))
    return np.column_stack([rows[name] for name in result.surrogate.names])


def narrow_and_broad(dimension, width, share=0.3):
    broad = stats.multivariate_normal(np.full(dimension, -3.0), 1.0)
    narrow = stats.multivariate_normal(np.full(dimension, 7.0), width**2)
    return in_box(
        lambda x: logsumexp([broad.logpdf(x), narrow.logpdf(x)], 0, [[1 - share], [share]]), dimension
    )


@pytest.fixture(scope="module")
def gaussian():
    return run(in_box(GAUSSIAN.logpdf), QUICK, seed=0)


def test_gaussian_moments_and_evidence(gaussian):
    assert gaussian.converged and gaussian.cycles[-1].confirmed_ess_fraction > 0.9
    np.testing.assert_allclose(samples_of(gaussian).mean(axis=0), MEAN, atol=0.05)
    np.testing.assert_allclose(np.cov(samples_of(gaussian).T), COVARIANCE, atol=0.04)
    assert (
        abs(gaussian.posterior.log_evidence + np.log(400)) < 4 * gaussian.posterior.log_evidence_error < 0.05
    )


def test_every_call_is_counted_and_a_seed_repeats(gaussian):
    sizes = []
    again = run(in_box(lambda x: sizes.append(len(x)) or GAUSSIAN.logpdf(x)), QUICK, seed=0)
    assert sum(sizes) == again.likelihood_calls
    np.testing.assert_array_equal(samples_of(again), samples_of(gaussian))


def test_a_saved_surrogate_stands_in_for_the_likelihood(gaussian, tmp_path):
    gaussian.surrogate.save(tmp_path / "net.npz")
    loaded, points = Surrogate.load(tmp_path / "net.npz"), GAUSSIAN.rvs(500, random_state=0)
    np.testing.assert_array_equal(loaded(points), gaussian.surrogate(points))
    assert np.median(np.abs(loaded(points) - GAUSSIAN.logpdf(points))) < 0.1


def test_a_damaged_pickled_or_newer_surrogate_is_refused(gaussian, tmp_path):
    path = tmp_path / "net.npz"
    gaussian.surrogate.save(path)
    arrays, whole = dict(np.load(path)), path.read_bytes()
    newer = str(arrays["header"]).replace('"format_version": 1', '"format_version": 2')
    for damage, message in (
        (lambda: path.write_bytes(whole[:2000]), "damaged"),
        (lambda: np.savez(path, **arrays, extra=np.array([{}])), "damaged"),
        (lambda: np.savez(path, **arrays | {"header": newer}), "newer"),
    ):
        damage()
        with pytest.raises(InputError, match=message):
            Surrogate.load(path)


def test_a_noisy_unbiased_likelihood_gives_the_exact_evidence_and_carries_its_columns():
    rng = np.random.default_rng(1)
    result = run(
        in_box(lambda x: (GAUSSIAN.logpdf(x) + rng.normal(-0.08, 0.4, len(x)), {"sum": x.sum(1)})), QUICK, 1
    )
    columns = result.posterior.columns
    assert result.posterior.log_evidence == pytest.approx(-np.log(400), abs=0.035)
    np.testing.assert_allclose(columns["sum"], columns["x0"] + columns["x1"])


def test_a_likelihood_too_noisy_to_converge_is_asked_to_sharpen():
    rng, scatters = np.random.default_rng(1), [0.9]

    def noisy(x):
        return GAUSSIAN.logpdf(x) + rng.normal(-(scatters[-1] ** 2) / 2, scatters[-1], len(x))

    brief = replace(QUICK, training=Training(epochs=10), refine_stages=0, retrain_calls=200, scouts=0)
    result = run(in_box(noisy, sharpen=lambda: scatters.append(0.2)), brief, 1)
    assert result.converged and scatters == [0.9, 0.2] and result.cycles[1].check_ess_fraction < 0.5
    assert result.posterior.log_evidence == pytest.approx(-np.log(400), abs=0.035)


def test_constraints_are_never_crossed_and_renormalise_the_prior():
    def log_likelihood(x):
        assert (x[:, 0] > 1).all()
        return GAUSSIAN.logpdf(x)

    result = run(in_box(log_likelihood, allowed=lambda x: x[:, 0] > 1), QUICK, seed=2)
    assert result.posterior.log_evidence == pytest.approx(np.log(0.5 / 180), abs=0.04)


def test_a_likelihood_with_a_cliff():
    result = run(in_box(lambda x: np.where(x[:, 0] > 1, GAUSSIAN.logpdf(x), -np.inf)), QUICK, seed=3)
    assert result.converged and samples_of(result)[:, 0].min() > 1
    assert result.posterior.log_evidence == pytest.approx(np.log(0.5 / 400), abs=0.05)


@pytest.mark.parametrize(("dimension", "width"), [(2, 0.04), (3, 0.12)])
def test_a_narrow_distant_mode_gets_its_share(dimension, width):
    settings = replace(QUICK, design=Design(prior_calls=10_000))
    result = run(narrow_and_broad(dimension, width), settings, seed=4)
    assert result.converged
    assert np.mean(samples_of(result)[:, 0] > 5) == pytest.approx(0.3, abs=0.035)
    assert result.posterior.log_evidence == pytest.approx(-dimension * np.log(20), abs=0.05)


def test_only_the_guard_sees_that_mode():
    problem, settings = (
        narrow_and_broad(2, 0.04),
        replace(QUICK, design=Design(prior_calls=3000), max_cycles=1),
    )
    blind, guarded = run(problem, replace(settings, scouts=0), seed=1), run(problem, settings, seed=1)
    assert blind.converged and samples_of(blind)[:, 0].max() < 5
    assert guarded.cycles[0].check_ess_fraction > 0.8
    assert not guarded.converged and "misses" in guarded.reason
    assert guarded.cycles[0].missed_mass == pytest.approx(0.3, abs=0.1)


def test_a_two_mode_sky_with_one_mode_across_the_wrap():
    def log_likelihood(x):
        ra, dec = x.T
        cosines = [
            np.sin(dec) * np.sin(d) + np.cos(dec) * np.cos(d) * np.cos(ra - r) for r, d in ((0, 0.5), (3, -1))
        ]
        kappa = np.array([[200.0], [5000.0]])
        return logsumexp(kappa * (np.array(cosines) - 1), 0, 2 * kappa * [[0.9], [0.1]])

    def isotropic(unit):
        return np.column_stack([2 * np.pi * unit[:, 0], np.arcsin(2 * unit[:, 1] - 1)])

    result = run(Problem(["ra", "dec"], log_likelihood, isotropic, {"ra": 2 * np.pi}), QUICK, seed=6)
    ra, dec = samples_of(result).T
    assert result.converged and result.posterior.log_evidence == pytest.approx(0, abs=0.05)
    assert (np.mean(dec < 0), np.mean(ra > 5)) == pytest.approx((0.1, 0.45), abs=0.03)


def test_a_wrong_start_costs_nothing_but_calls():
    start = np.random.default_rng(0).normal(0.9, 0.01, (200, 2))
    result = run(in_box(GAUSSIAN.logpdf), QUICK, seed=7, start=start)
    np.testing.assert_allclose(samples_of(result).mean(axis=0), MEAN, atol=0.05)


def test_a_good_start_saves_calls(gaussian):
    start = (GAUSSIAN.rvs(500, random_state=0) + 10) / 20
    result = run(in_box(GAUSSIAN.logpdf), QUICK, seed=0, start=start)
    assert result.converged and result.likelihood_calls < gaussian.likelihood_calls
    np.testing.assert_allclose(np.cov(samples_of(result).T), COVARIANCE, atol=0.04)


@pytest.mark.parametrize("centre", [-3.0, 7.0])
def test_a_start_on_one_mode_does_not_hide_the_other(centre):
    start = (np.random.default_rng(0).normal(centre, 1 if centre < 0 else 0.3, (500, 2)) + 10) / 20
    result = run(narrow_and_broad(2, 0.3), QUICK, seed=1, start=start)
    assert np.mean(samples_of(result)[:, 0] > 5) == pytest.approx(0.3, abs=0.035)


def test_a_check_that_a_fresh_draw_does_not_confirm_fails():
    def spoilt_later(x):
        return GAUSSIAN.logpdf(x) + (len(x) > 2000) * np.random.default_rng(0).normal(0, 2, len(x))

    result = run(in_box(spoilt_later), replace(QUICK, max_cycles=1), seed=8)
    assert result.cycles[0].check_ess_fraction > 0.5 > result.posterior.ess_fraction
    assert not result.converged and "fresh draw" in result.reason


def test_an_interrupted_run_goes_on_without_its_design(gaussian, tmp_path):
    def interrupted(x):
        if (tmp_path / "state.npz").exists():
            raise KeyboardInterrupt
        return GAUSSIAN.logpdf(x)

    with pytest.raises(KeyboardInterrupt):
        run(in_box(interrupted), QUICK, seed=0, checkpoint=tmp_path / "state.npz")
    sizes = []
    resumed = run(
        in_box(lambda x: sizes.append(len(x)) or GAUSSIAN.logpdf(x)),
        QUICK,
        0,
        checkpoint=tmp_path / "state.npz",
    )
    assert sum(sizes) == gaussian.likelihood_calls - gaussian.cycles[0].training_points
    np.testing.assert_array_equal(samples_of(resumed), samples_of(gaussian))


@pytest.mark.filterwarnings("ignore:`in1d` is deprecated")  # in eryn
def test_the_talks_design_loss_and_sampler():
    settings = Settings(
        design=Design(method="kde", prior_calls=1000, stage_calls=500, calls=5000),
        training=Training(guided=False, loss="linear", optimiser="adamax", epochs=60, restarts=2, l1=1e-6),
        sampler="eryn",
        chains=Chains(temperatures=3, walkers=40, steps=300),
        samples=1500,
        refine_stages=0,
    )
    result = run(in_box(GAUSSIAN.logpdf), settings, seed=9)
    assert result.converged and result.posterior.log_evidence == pytest.approx(-np.log(400), abs=0.1)
    np.testing.assert_allclose(samples_of(result).mean(axis=0), MEAN, atol=0.15)


@pytest.mark.parametrize(
    ("log_likelihood", "message"),
    [
        (lambda x: np.where(x[:, 0] > 9, np.nan, 0), "is nan at {'x0': 9"),
        (lambda x: np.full(len(x), -np.inf), "rule out"),
        (lambda x: 0.0, "one number for each row"),
    ],
)
def test_a_broken_likelihood_is_named(log_likelihood, message):
    with pytest.raises(InputError, match=message):
        run(in_box(log_likelihood), QUICK, seed=0)
