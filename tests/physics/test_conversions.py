import subprocess
import sys

import lal
import numpy as np
import torch
from pycbc import conversions as pycbc

from gravibert.physics import conversions
from gravibert.physics.coincidence import TRAVEL
from gravibert.physics.detectors import Network
from gravibert.physics.parameters import DETECTORS

MASS_1, MASS_2 = np.array([36.0, 150.0, 5.0]), np.array([29.0, 15.0, 5.0])


def test_the_solar_mass_is_lals():
    assert conversions.SOLAR_MASS_SECONDS == lal.MTSUN_SI


def test_masses_convert_as_pycbcs_do_and_back():
    chirp_mass = conversions.chirp_mass(MASS_1, MASS_2)
    np.testing.assert_allclose(chirp_mass, pycbc.mchirp_from_mass1_mass2(MASS_1, MASS_2))
    np.testing.assert_allclose(conversions.component_masses(chirp_mass, MASS_2 / MASS_1), [MASS_1, MASS_2])


def test_the_chirp_time_is_pycbcs():
    seconds = conversions.chirp_time(conversions.chirp_mass(MASS_1, MASS_2), 20.0)
    np.testing.assert_allclose(seconds, pycbc.tau0_from_mass1_mass2(MASS_1, MASS_2, 20.0))


def test_chi_eff_takes_tensors_and_a_mass_ratio():
    spins = np.array([[0.9, -0.2, 0.0], [-0.5, 0.7, 0.4]])
    ours = conversions.chi_eff(1, torch.from_numpy(MASS_2 / MASS_1), *torch.from_numpy(spins))
    np.testing.assert_allclose(ours.numpy(), pycbc.chi_eff(MASS_1, MASS_2, *spins))


def test_the_tabulated_travel_times_are_the_computed_ones_rounded():
    np.testing.assert_array_equal(TRAVEL, Network(DETECTORS).travel_times.round(4))


def test_the_cache_and_its_workers_import_nothing_heavy():
    code = "import sys, gravibert.data.cache.store; assert not {'torch', 'lal', 'pycbc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
