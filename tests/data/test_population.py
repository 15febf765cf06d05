import numpy as np
import pytest

from gravibert.data.cache.population import chi_eff, split
from gravibert.errors import InputError
from gravibert.settings import Protocol


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [
        (Protocol(sampling="grid"), [78_300, 9_787, 9_788]),
        (Protocol(sampling="grid", spin_max=0.0), [348, 43, 44]),
        (Protocol(), [80_000, 10_000, 10_000]),
    ],
)
def test_no_point_is_in_two_parts(protocol, sizes):
    parts = split(protocol)
    assert [len(part) for part in parts.values()] == sizes
    assert len(np.unique(np.vstack(list(parts.values())), axis=0)) == sum(sizes)


def test_the_prior_is_uniform_over_the_grids_ranges():
    mass_1, mass_2, chi_1, _ = split(Protocol())["train"].T
    assert 5 <= mass_2.min() < mass_1.max() <= 150
    assert 0.1 <= (mass_2 / mass_1).min() < (mass_2 / mass_1).max() <= 1
    area = 145**2 / 2 - 100 * 10 / 2  # the triangle, less its corner of low mass ratios
    assert (mass_2 > 100).mean() == pytest.approx(50**2 / 2 / area, rel=0.03)
    assert chi_1.std() == pytest.approx(0.8 / 12**0.5, rel=0.01)


def test_chi_eff_is_pycbcs():
    from pycbc import conversions

    binaries = split(Protocol(count=50))["train"]
    np.testing.assert_allclose(chi_eff(binaries), conversions.chi_eff(*binaries.T))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mass_min": 200.0}, "empty"),
        ({"mass_step": 500.0, "spin_steps": 2}, "has 4 points"),
        ({"mass_step": 1e-6}, "at most"),
        ({"spin_steps": 10_000}, "at most"),
    ],
)
def test_an_empty_or_endless_grid_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        split(Protocol(sampling="grid", **changes))
