import numpy as np
import pytest
from pycbc.waveform import get_td_waveform
from scipy.signal import hilbert

from gravibert.data.cache.placement import place
from gravibert.errors import InputError
from gravibert.physics.waveforms import Binary, lal_name
from gravibert.settings import Protocol

BINARIES = [
    Binary(5, 5, 0.4, 0.4),
    Binary(36, 29, 0.3, -0.1),
    Binary(150, 15, -0.4, -0.4),
    Binary(150, 150, -0.4, 0),
]
APPROXIMANTS = ["SEOBNRv4_opt", "IMRPhenomD", "IMRPhenomXAS", "IMRPhenomT"]


def peak(strain):
    return np.abs(hilbert(strain.astype(float), 2 * len(strain))).argmax()


def merger_tolerance(binary):
    """Models put t = 0 within some 40 M of the amplitude's broad peak."""
    return 40 * (binary.mass_1 + binary.mass_2) * 4.93e-6 * 4096


@pytest.mark.parametrize("binary", BINARIES)
@pytest.mark.parametrize("approximant", APPROXIMANTS)
def test_blind_windows_are_full_and_merge_in_place(approximant, binary):
    strain, length = place(approximant, binary, Protocol())
    assert length == 4096
    assert abs(peak(strain) - 3328) < merger_tolerance(binary)
    assert np.abs(strain[:400]).max() > 0.1 * np.abs(strain).max()  # it began before the window
    assert np.abs(strain[-100:]).max() < 0.02 * np.abs(strain).max()  # and has rung down, not wrapped


@pytest.mark.parametrize("binary", BINARIES)
def test_paper_windows_are_pycbcs_waveform_then_zeros(binary):
    masses_and_spins = dict(zip(["mass1", "mass2", "spin1z", "spin2z"], binary, strict=True))
    plus, _ = get_td_waveform(approximant="SEOBNRv4_opt", delta_t=1 / 4096, f_lower=20, **masses_and_spins)
    strain, length = place("SEOBNRv4_opt", binary, Protocol("paper"))
    assert length == min(len(plus), 4096)
    np.testing.assert_array_equal(strain[:length], plus.numpy()[-4096:].astype(np.float32))
    assert not strain[length:].any()


@pytest.mark.parametrize("binary", BINARIES[:2])
@pytest.mark.parametrize("approximant", APPROXIMANTS[1:])
def test_other_approximants_take_the_time_grid_of_their_twin(approximant, binary):
    twin, twin_length = place("SEOBNRv4_opt", binary, Protocol("paper"))
    strain, length = place(approximant, binary, Protocol("paper"))
    assert length == twin_length
    assert abs(peak(strain) - peak(twin)) < merger_tolerance(binary)


def test_approximants_are_found_in_any_case():
    assert [lal_name(name) for name in ("seobnrv4", "imrphenomxas")] == ["SEOBNRv4_opt", "IMRPhenomXAS"]
    with pytest.raises(InputError, match="did you mean IMRPhenomD"):
        lal_name("IMRPhenomDD")


def test_ringing_above_nyquist_is_named(capfd):
    with pytest.raises(InputError, match=r"2 \+ 2.*Nyquist"):
        place("SEOBNRv4_opt", Binary(2, 2, 0, 0), Protocol())
    assert not capfd.readouterr().err
