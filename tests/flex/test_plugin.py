"""`bilby.run_sampler(sampler="flex")` on problems with known moments and evidences."""

import bilby
import numpy as np
import pytest
from bilby.core import prior

from gravibert.errors import GravibertError
from gravibert.flex import Settings, Surrogate
from gravibert.flex.settings import Design, Training

QUICK = Settings(design=Design(prior_calls=1500), training=Training(epochs=25), samples=4000)


class Formula(bilby.Likelihood):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def log_likelihood(self, parameters):
        return self.formula(parameters["x"], parameters["y"])


def normal(x, mean=0.0, sigma=1.0):
    return -(((x - mean) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


@pytest.fixture
def solve(tmp_path):
    def solve(formula, priors, **options):
        return bilby.run_sampler(
            Formula(formula), priors, sampler="flex", outdir=str(tmp_path), seed=1, **options
        )

    return solve


def test_gaussian_with_default_settings(solve, tmp_path):
    result = solve(
        lambda x, y: normal(x, 1, 0.5) + normal(y, -1, 2), {"x": prior.Normal(0, 1), "y": prior.Normal(0, 2)}
    )
    exact = normal(1, 0, np.sqrt(1.25)) + normal(-1, 0, np.sqrt(8))
    assert result.log_evidence == pytest.approx(exact, abs=0.02)
    np.testing.assert_allclose(
        result.posterior[["x", "y"]].agg(["mean", "var"]), [[0.8, -0.5], [0.2, 2]], rtol=0.1
    )
    assert bilby.read_in_result(outdir=str(tmp_path), label="label").meta_data["flex"]["converged"]
    assert Surrogate.load(tmp_path / "label_surrogate.npz").names == ["x", "y"]


def test_rosenbrock(solve):
    """x is normal about 1 with variance 1/2, and y is normal about x^2."""
    priors = {"x": prior.Uniform(-5, 5), "y": prior.Uniform(-5, 30)}
    result = solve(lambda x, y: -((1 - x) ** 2) - 100 * (y - x**2) ** 2, priors)
    assert result.log_evidence == pytest.approx(np.log(np.pi / 10 / 350), abs=0.05)
    np.testing.assert_allclose(
        result.posterior[["x", "y"]].agg(["mean", "var"]), [[1, 1.5], [0.5, 2.505]], rtol=0.1
    )


def test_two_modes(solve):
    def formula(x, y):
        return np.logaddexp(
            np.log(0.8) + normal(x, -4) + normal(y, -4), np.log(0.2) + normal(x, 5, 0.2) + normal(y, 5, 0.2)
        )

    result = solve(formula, {"x": prior.Uniform(-10, 10), "y": prior.Uniform(-10, 10)})
    assert result.log_evidence == pytest.approx(-np.log(400), abs=0.04)
    np.testing.assert_allclose(result.posterior["x"].agg(["mean", "var"]), [-2.2, 13.768], rtol=0.08)


def test_constraints_and_fixed_parameters(solve):
    priors = prior.PriorDict(
        {"x": prior.Uniform(-10, 10), "y": 2.0, "gap": prior.Constraint(0, 100)},
        conversion_function=lambda p: p | {"gap": p["x"] - 2},
    )
    result = solve(lambda x, y: normal(x, y), priors, settings=QUICK)
    assert result.log_evidence == pytest.approx(np.log(0.5 / 8), abs=0.03)
    assert result.posterior["x"].min() > 2


def test_a_joint_prior(solve):
    joint = prior.MultivariateGaussianDist(["x", "y"], mus=[0, 0], covs=[[1, 0.8], [0.8, 1]])
    settings = Settings(design=Design(prior_calls=500), training=Training(epochs=25), samples=1000)
    result = solve(
        lambda x, y: normal(x, 2),
        {name: prior.MultivariateGaussian(joint, name) for name in "xy"},
        settings=settings,
    )
    np.testing.assert_allclose(result.posterior[["x", "y"]].mean(), [1, 0.8], atol=0.1)


def test_no_convergence_raises_and_keeps_the_attempt(solve, tmp_path):
    rng, settings = (
        np.random.default_rng(0),
        Settings(design=Design(prior_calls=500, calls=1000), max_cycles=1),
    )
    with pytest.raises(GravibertError, match="did not converge: ESS/N"):
        solve(
            lambda x, y: rng.normal(0, 3),
            {"x": prior.Uniform(0, 1), "y": prior.Uniform(0, 1)},
            settings=settings,
        )
    assert [path.name for path in tmp_path.glob("*.json")] == ["label_unconverged_result.json"]
