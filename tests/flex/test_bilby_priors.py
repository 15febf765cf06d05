"""Each kind of bilby prior dict as FLEX sees it, against bilby's own draws or a closed form."""

import numpy as np
import pytest
from bilby.core import prior, utils
from bilby.gw import prior as gw
from scipy import stats

from gravibert.errors import InputError
from gravibert.flex import Problem
from gravibert.flex.bilby_priors import BatchedPriors


def batched(priors):
    return BatchedPriors(priors, priors.non_fixed_keys, {key: priors[key].peak for key in priors.fixed_keys})


def draws(priors, size=2000):
    ours = batched(priors)
    values = ours.transform(np.random.default_rng(3).random((size, len(ours.sampled))))
    return dict(
        zip(ours.sampled + ours.derived, ours.with_derived(values[ours.allowed(values)]).T, strict=True)
    )


def below(condition):
    """The conditional prior comes first, and also depends on a fixed parameter."""
    y = prior.ConditionalUniform(condition, minimum=0, maximum=1)
    return prior.ConditionalPriorDict({"y": y, "x": prior.Uniform(0, 4), "top": 3.0})


def for_arrays(reference, x, top):
    return reference | {"maximum": np.minimum(x, top)}


def for_numbers(reference, x, top):
    return reference | {"maximum": x if x < top else top}


def silently_wrong_for_arrays(reference, x, top):
    return reference | {"maximum": np.min([x, top])}


@pytest.mark.parametrize("condition", [for_arrays, for_numbers, silently_wrong_for_arrays])
def test_conditional_priors(condition):
    ours, unit = batched(below(condition)), np.random.default_rng(0).random((50, 2))
    top = np.minimum(4 * unit[:, 1], 3)
    values = ours.transform(unit)
    np.testing.assert_allclose(values, np.column_stack([top * unit[:, 0], 4 * unit[:, 1]]))
    np.testing.assert_allclose(ours.log_density(values), -np.log(4 * top))


def joint(kind=prior.PriorDict, **options):
    """Two distributions, with their parameters out of order and others in between."""
    first = prior.MultivariateGaussianDist(["a", "b"], **options)
    second = prior.MultivariateGaussianDist(["c", "d"], mus=[20, -20], sigmas=[1, 3])
    members = {
        name: prior.MultivariateGaussian(each, name) for each in (first, second) for name in each.names
    }
    return kind({name: members.get(name, prior.Uniform(5, 6)) for name in "bdxac"})


def edited():
    priors = gw.BBHPriorDict(aligned_spin=True)
    priors.pop("psi")
    priors.update(extra=prior.Normal(10, 2), mass_1=prior.Constraint(40, 60))
    return priors


def spins():
    return gw.BBHPriorDict(
        {
            "chi_1_in_plane": gw.ConditionalChiInPlane(0, 0.9, "chi_1_in_plane"),
            "chi_1": prior.Uniform(-0.9, 0.9),
        }
    )


ONE_MODE = {"mus": [1, -2], "covs": [[1, 1.2], [1.2, 4]]}
KINDS = {
    "edited BBH": edited,
    "BNS": lambda: gw.BNSPriorDict(
        {
            "chirp_mass": prior.Uniform(1, 2),
            "mass_ratio": 0.8,
            "mass_1": prior.Constraint(1, 2),
            "lambda_1": prior.Uniform(0, 5000),
            "lambda_2": prior.Uniform(0, 5000),
            "lambda_tilde": prior.Constraint(0, 2000),
        }
    ),
    "spins": spins,
    "Dirichlet": lambda: prior.DirichletPriorDict(4),
    "joint": lambda: joint(**ONE_MODE),
    "joint in a conditional dict": lambda: joint(prior.ConditionalPriorDict, **ONE_MODE),
    "bounded joint": lambda: joint(**ONE_MODE, bounds=[(0.5, 3), (-9, 9)]),
    "mixture": lambda: joint(nmodes=2, mus=[[0, 0], [5, 3]], sigmas=[[1, 1], [0.5, 2]], weights=[1, 3]),
    "discrete": lambda: prior.PriorDict({"k": prior.Categorical(3), "x": prior.Sine()}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_draws_follow_bilbys(kind):
    utils.random.seed(5)
    ours, theirs = draws(KINDS[kind]()), KINDS[kind]().sample(500)
    for name, values in ours.items():
        assert stats.ks_2samp(values, theirs[name]).pvalue > 1e-3, name
    for first, second in zip(ours, list(ours)[::-1], strict=True):
        correlations = [np.corrcoef(each[first], each[second])[0, 1] for each in (ours, theirs)]
        assert correlations[0] == pytest.approx(correlations[1], abs=0.25)


def test_a_conversion_function_that_takes_no_arrays():
    priors = prior.PriorDict(
        {"x": prior.Uniform(0, 1), "y": 0.25, "larger": prior.Constraint(0, 0.5)},
        conversion_function=lambda p: p | {"larger": max(p["x"], p["y"])},
    )
    assert batched(priors).allowed(np.array([[0.1], [0.6], [0.4]])).tolist() == [True, False, True]


def test_a_dict_with_its_own_rescale():
    class Ordered(prior.PriorDict):
        def rescale(self, keys, theta):
            return sorted(super().rescale(keys, theta))

    values = draws(Ordered({"x": prior.Uniform(0, 1), "y": prior.Uniform(0, 1)}), 100)
    assert (values["x"] < values["y"]).all()


def test_periods():
    assert batched(edited()).periods == pytest.approx({"ra": 2 * np.pi, "phase": 2 * np.pi})


def test_a_tight_constraint_is_normalised_with_more_draws():
    problem = Problem(["x"], np.ravel, lambda unit: unit, allowed=lambda values: values[:, 0] < 0.002)
    log_fraction, variance = problem.normalisation(np.random.default_rng(0))
    assert abs(log_fraction - np.log(0.002)) < 3 * np.sqrt(variance) < 0.035


class Jittered(prior.Uniform):
    def rescale(self, val):
        return utils.random.rng.normal(val, 0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: prior.PriorDict(dict(below(for_arrays))), "y is conditional, which a PriorDict ignores"),
        (lambda: prior.ConditionalPriorDict({"y": below(for_arrays)["y"]}), "y depends on a missing"),
        (lambda: prior.PriorDict(joint(**ONE_MODE) | {"a": 1.0}), "joint prior of a, b must be used for all"),
        (lambda: prior.PriorDict({"x": Jittered(0, 1)}), "draws random numbers"),
    ],
)
def test_priors_that_cannot_be_followed_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        batched(make())
