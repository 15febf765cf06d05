import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_kde, fit_mixture
from gravibert.flex.problem import Problem
from gravibert.flex.weights import resample


@pytest.mark.parametrize("dimension", [1, 3, 9])
def test_density_and_samples_agree_with_scipy(dimension):
    rng = np.random.default_rng(dimension)
    covariances = stats.wishart(dimension + 2, np.eye(dimension)).rvs(2, rng).reshape(2, dimension, dimension)
    mixture = Mixture(np.array([1.0, 3.0]), rng.normal(0, 5, (2, dimension)), covariances)
    points = mixture.sample(20_000, rng)
    terms = [
        stats.multivariate_normal(m, c).logpdf(points)
        for m, c in zip(mixture.means, covariances, strict=True)
    ]
    np.testing.assert_allclose(mixture.log_density(points), logsumexp(terms, 0, [[0.25], [0.75]]), atol=1e-5)
    np.testing.assert_allclose(points.mean(axis=0), [0.25, 0.75] @ mixture.means, atol=0.2)


@pytest.mark.parametrize("fit", [fit_mixture, fit_kde])
def test_a_fit_follows_the_weights(fit):
    rng = np.random.default_rng(0)
    points = rng.uniform(-5, 5, (20_000, 2))
    drawn = fit(points, stats.norm([1, -1], [0.5, 1]).logpdf(points).sum(axis=1), rng).sample(5000, rng)
    np.testing.assert_allclose([drawn.mean(axis=0), drawn.std(axis=0)], [[1, -1], [0.5, 1]], atol=0.15)


def test_resampling_is_off_by_less_than_one():
    weights = np.random.default_rng(0).dirichlet(np.ones(50))
    counts = np.bincount(resample(np.log(weights), 1000, np.random.default_rng(1)), minlength=50)
    assert np.abs(counts - 1000 * weights).max() < 1


def test_the_archive_weighs_draws_from_unlike_proposals_together():
    archive, rng = (
        Archive(Problem(["x"], lambda x: np.log(x[:, 0] ** 2), lambda unit: unit)),
        np.random.default_rng(0),
    )
    archive.propose(Mixture.standard(1), 2000, rng)
    archive.add(np.full((500, 1), 3.0))
    archive.propose(Mixture(np.ones(1), np.ones((1, 1)), np.full((1, 1, 1), 0.1)), 6000, rng)
    assert np.exp(archive.log_weights()).sum() == pytest.approx(1 / 3, rel=0.03)
    assert np.exp(archive.log_weights(beta=0.5)).sum() == pytest.approx(1 / 2, rel=0.03)
