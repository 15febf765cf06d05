import numpy as np
import pytest
import torch
from pycbc.filter import matched_filter, sigma
from pycbc.psd import from_txt
from pycbc.types import TimeSeries
from pycbc.waveform import get_fd_waveform
from scipy.signal import periodogram

from gravibert.data.module import FixedBatches, TrainingBatches
from gravibert.errors import InputError
from gravibert.physics.curves import find_curve
from gravibert.physics.padding import unpadded_lengths

ROWS = np.arange(48)


def pycbc_psd(detector):
    return from_txt(str(find_curve(detector)), 2049, 1.0, 15.0, is_asd_file=True)


def series(strain):
    return TimeSeries(strain.double().numpy(), delta_t=1 / 4096)


@pytest.mark.parametrize("protocol", ["blind", "paper"])
@pytest.mark.parametrize(("detector", "snr"), [("ET_B", 10.0), ("AdV", 27.5)])
def test_signals_have_the_set_snr_by_pycbc(dataset, protocol, detector, snr):
    signals, psd = dataset(protocol, detector=detector, snr=snr).open("train"), pycbc_psd(detector)
    measured = [sigma(series(strain), psd, 20.0) for strain in signals.signal(ROWS)]
    np.testing.assert_allclose(measured, snr, rtol=0.01)


def test_the_distance_is_where_pycbc_finds_that_snr(dataset):
    signals = dataset(approximant="IMRPhenomD").open("train")
    for (m1, m2, s1, s2), distance in zip(
        signals.waveforms.binaries[:8], signals.parameters[:8, 3], strict=True
    ):
        source = {"mass1": m1, "mass2": m2, "spin1z": s1, "spin2z": s2, "distance": float(distance)}
        plus, _ = get_fd_waveform(approximant="IMRPhenomD", delta_f=1.0, f_lower=10, f_final=2048, **source)
        assert sigma(plus, pycbc_psd("ET_B"), 20.0) == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("detector", ["ET_B", "AdV"])
def test_noise_has_the_detectors_spectrum(dataset, detector):
    signals = dataset(detector=detector).open("train")
    noise = (signals.batch(ROWS).strain - signals.signal(ROWS)).double().numpy()
    measured = periodogram(noise, fs=4096)[1].mean(axis=0)
    ratio = measured[20:2020] / pycbc_psd(detector).numpy()[20:2020]
    np.testing.assert_allclose(ratio.reshape(20, 100).mean(axis=1), 1, atol=0.06)  # 4 sigma
    assert ratio.mean() == pytest.approx(1, abs=0.012)
    assert measured[:20].max() < 1e-8 * measured[20]


def test_blind_signals_are_spread_over_time_and_phase(dataset):
    signals, psd = dataset().open("train"), pycbc_psd("ET_B")
    pairs = zip(signals.clean(ROWS), signals.signal(ROWS), strict=True)
    z = np.array([matched_filter(series(a), series(b), psd, 20.0).numpy() for a, b in pairs])
    lag = np.abs(z).argmax(axis=1)
    delay = (lag / 4096 + 0.5) % 1 - 0.5
    assert -0.1003 < delay.min() < -0.08 and 0.08 < delay.max() < 0.1003
    assert abs(np.sign(z[ROWS, lag]).mean()) < 0.4


def test_paper_noise_stops_where_the_waveform_does(dataset):
    signals = dataset("paper").open("train")
    assert signals.waveforms.lengths.min() < 4096
    np.testing.assert_array_equal(unpadded_lengths(signals.batch(ROWS).strain), signals.waveforms.lengths)


def test_each_signal_keeps_its_noise_in_any_batch_and_size(dataset):
    whole, part = dataset().open("test"), dataset(test_size="4").open("test")
    torch.testing.assert_close(
        whole.batch(np.array([5, 3])).strain[1], part.batch(np.array([3])).strain[0], atol=1e-28, rtol=0
    )


def test_parts_do_not_share_noise(dataset):
    def noise(part):
        signals = dataset().open(part)
        return 1e22 * (signals.batch(ROWS[:1]).strain - signals.signal(ROWS[:1]))[0]

    correlation = np.corrcoef([noise(part) for part in ("train", "val", "test")])
    assert np.abs(correlation - np.eye(3)).max() < 0.2


@pytest.mark.parametrize("fresh", [False, True])
def test_training_noise_is_fixed_or_fresh(dataset, fresh):
    batches = TrainingBatches(dataset().open("train"), 48, seed=0, fresh=fresh)
    first, second = (batches[step].strain[batches.rows(step).argsort()] for step in (0, 1))
    assert torch.allclose(first, second, atol=1e-28, rtol=0) != fresh
    assert torch.equal(batches[1].strain, batches[1].strain)


def test_processes_share_each_epoch_without_repeats(dataset):
    signals = dataset().open("train")
    training = [
        TrainingBatches(signals, 12, 0, True, rank, 2).rows(step) for rank in (0, 1) for step in range(4)
    ]
    fixed = [rows for rank in range(5) for rows in FixedBatches(signals, 7, rank, 5).chunks]
    assert sorted(np.concatenate(training)) == sorted(np.concatenate(fixed)) == list(ROWS)


def test_subsets_are_nested(dataset):
    assert torch.equal(
        dataset(size="10").open("train").parameters[:, :3], dataset().open("train").parameters[:10, :3]
    )
    with pytest.raises(InputError, match="only 48"):
        dataset(size="5k")
