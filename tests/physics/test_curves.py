import gzip
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gwpy.frequencyseries import FrequencySeries
from pycbc import DYN_RANGE_FAC
from pycbc.psd import aLIGOZeroDetHighPower

from gravibert.cli import compose
from gravibert.errors import InputError
from gravibert.events.settings import Predict
from gravibert.physics.curves import find_curve, load_curve, read_curve

ROWS = [(10.0, 4e-23), (20.5, 2e-23), (100.0, 5e-24), (4096.0, 3e-23)]


def table(separator=" ", end="\n", power=1, rows=ROWS):
    return "".join(f"{f}{separator}{asd**power:.6e}{end}" for f, asd in rows)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(power=2),
        table(",", "\r\n"),
        table("\t", "\r"),
        table(";").replace(".", ","),
        table(end="  # note\n\n"),
        table(rows=ROWS[::-1]),
        table(rows=[(0.0, 0.0), *ROWS]),
        "\ufeff" + table(", "),
        "O4 sensitivity, 2024\nfrequency,ASD\n" + table(",") + ",\n",
    ],
)
def test_curves_read_the_same_however_they_are_saved(tmp_path, text):
    (path := tmp_path / "psd.txt").write_bytes(text.encode())
    curve = read_curve(path)
    np.testing.assert_allclose(np.column_stack([curve.frequencies, curve.asd]), ROWS, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (table(end=" 1e-23\n"), "holds 2 curves"),
        (table() + "30 oops\n", "line 5"),
        ("n/a 1.5e-23\n" + table(), "line 1"),
        ("#N/A,1.5e-23\n" + table(","), "line 1: #N/A"),
        (table() + "#DIV/0! 1.5e-23\n", "line 5: #DIV/0!"),
        ("n/a 1.5e-23 1.5e-23 1.5e-23\n" + table(end=" 1e-23 1e-23\n"), "line 1"),
        ("10 4,5e-23\n5000 2,5e-23\n", "column 2 is no noise level"),
        ("0 0 0\n1 10 4e-23\n2 5000 2e-23\n", "column 2 is no noise level"),
        ("10 1.0\n100 2.0\n", "neither an ASD"),
        (table(rows=ROWS[1:]), "covers 20.5-4096 Hz"),
        (table(rows=ROWS[:3]), "covers 10-100 Hz"),
        (table(rows=[*ROWS, (60.0, 0.0)]), "at 60 Hz"),
        (table(rows=[*ROWS, (60.0, np.nan)]), "at 60 Hz"),
        (table() + table(rows=[(f, 2 * asd) for f, asd in ROWS]), "two values at 10 Hz"),
    ],
)
def test_a_bad_curve_is_named_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "mine.txt").write_text(text)
    with pytest.raises(InputError, match=f"mine.txt.*{cause}"):
        read_curve(path).at(np.arange(20.0, 2048))


def test_decimal_commas_may_begin_after_the_first_row(tmp_path):
    (path := tmp_path / "mine.csv").write_text("10;1e-22\n20,5;1,5e-23\n")
    assert read_curve(path).asd.tolist() == [1e-22, 1.5e-23]


def test_zeros_outside_the_band_do_no_harm(tmp_path):
    (path := tmp_path / "psd.txt").write_text(table(rows=[(5.0, 0.0), *ROWS, (8192.0, 0.0)]))
    np.testing.assert_allclose(read_curve(path).at(np.array([20.5, 100.0])), [2e-23, 5e-24])


def test_a_named_curve_is_bilbys():
    from bilby.gw.detector import PowerSpectralDensity

    frequencies = np.arange(20.0, 2048)
    theirs = PowerSpectralDensity(psd_file="ET_B_psd.txt").power_spectral_density_interpolated(frequencies)
    np.testing.assert_allclose(read_curve(find_curve("et_b")).at(frequencies), np.sqrt(theirs), rtol=1e-3)


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean ET_B"):
        find_curve("ETB")


PSD = aLIGOZeroDetHighPower(1025, 0.5, 25.0)  # zero below 25 Hz and at 512 Hz
FREQUENCIES, VALUES = PSD.sample_frequencies.numpy(), PSD.numpy()


def write_search_psd(path):
    (PSD * DYN_RANGE_FAC**2).astype(np.float32).save(str(path), group="H1/psds/0")
    with h5py.File(path, "a") as file:
        file.attrs["dynamic_range_factor"] = DYN_RANGE_FAC


def write_release(path):
    with h5py.File(path, "w") as file:
        file["C01:Mixed/psds/H1"] = np.column_stack([FREQUENCIES, VALUES])
        file["C01:Mixed/priors/calibration/H1"] = np.ones((20, 7))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(
            (name, lambda path: PSD.save(str(path)))
            for name in ("a.npy", "a.hdf", "a.xml", "a.xml.gz", "a.txt")
        ),
        ("a.hdf", lambda path: PSD.save(str(path), group="H1/psd")),
        ("a.hdf", write_search_psd),
        ("a.h5", write_release),
        ("a.h5", lambda path: FrequencySeries(VALUES[4:] ** 0.5, f0=2, df=0.5, name="ASD").write(path)),
        ("a.hdf5", lambda path: FrequencySeries(VALUES, frequencies=FREQUENCIES, name="PSD").write(path)),
        ("a.csv", lambda path: FrequencySeries(VALUES, df=0.5).write(path)),
        ("a.csv", lambda path: pd.DataFrame({"f": FREQUENCIES, "psd": VALUES}).to_csv(path)),
        ("a.npy", lambda path: np.save(path, [FREQUENCIES, VALUES])),
        ("a.npy", lambda path: np.save(path, np.rec.fromarrays([FREQUENCIES, VALUES]))),
        ("a.npz", lambda path: np.savez(path, psd=VALUES, f=FREQUENCIES, duration=2)),
    ],
)
def test_curves_are_read_as_the_libraries_save_them(tmp_path, name, write):
    write(tmp_path / name)
    curve = load_curve(str(tmp_path / name))
    assert (curve.name, curve.band) == (name, (25, 511.5))
    np.testing.assert_allclose(curve.at(FREQUENCIES[50:-1]) ** 2, VALUES[50:-1], rtol=1e-6)


@pytest.mark.parametrize("filler", [0, 0.25, 1, np.inf, np.nan])
@pytest.mark.parametrize("power", [1, 2])
def test_the_band_leaves_out_filler(tmp_path, filler, power):
    (path := tmp_path / "a.txt").write_text(f"0 {filler}\n5 {filler}\n{table(power=power)}5000 {filler}\n")
    assert load_curve(str(path)).band == (10, 4096)


@pytest.mark.parametrize(
    "header",
    [
        "# Freq (Hz)\tLIGO_Hanford_PSD (1/Hz)\tLIGO_Livingston_PSD (1/Hz)",
        "GW150914\nfrequency,LIGO Hanford PSD,LIGO Livingston PSD\n",
        "# f [Hz]  LIGO_Hanford_PSD  LIGO_Livingston_PSD",
    ],
)
def test_one_of_many_columns_is_chosen_as_the_message_says(tmp_path, header):
    (path := tmp_path / "psds.dat").write_text(f"{header}\n10\t1e-46\t4e-46\n900\t1e-46\t4e-46\n")
    with pytest.raises(InputError, match=r"2 curves.*2 \(LIGO_Livingston_PSD\)") as refusal:
        load_curve(str(path))
    choices = [str(refusal.value).split()[-1], f"{path}:1", f"{path}:2", f"{path}:ligo_livingston_psd"]
    settings = compose("predict", Predict, "event=GW150914", f"psd=[{','.join(choices)}]")
    curves = [load_curve(name) for name in settings.psd]
    assert [curve.asd[0] for curve in curves] == pytest.approx([1e-23, 1e-23, 2e-23, 2e-23], abs=0)
    assert (curves[2].path, curves[2].name) == (path, "psds.dat:2")
    for column in "0", "3", "Virgo":
        with pytest.raises(InputError, match=f"no single curve '{column}'"):
            load_curve(f"{path}:{column}")


def test_a_group_is_chosen_like_a_column(tmp_path):
    for scale, group in (1, "C01:H1"), (4, "C01:L1"):
        (PSD * scale).save(str(tmp_path / "a.hdf"), group=group)
    with pytest.raises(InputError, match="2 curves"):
        load_curve(f"{tmp_path}/a.hdf")
    np.testing.assert_allclose(load_curve(f"{tmp_path}/a.hdf:C01:L1").asd, 2 * VALUES[1:] ** 0.5)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npy", lambda path: np.save(path, VALUES), "no times or frequencies"),
        ("a.npy", lambda path: np.save(path, np.float32([FREQUENCIES, VALUES / 100])), "float32"),
        ("a.npy", lambda path: PSD.astype(complex).save(str(path)), "complex"),
        ("a.hdf", lambda path: PSD.astype(complex).save(str(path)), "no real frequency series"),
        ("a.hdf", lambda path: path.write_text(table()), "cannot be read as a noise curve"),
        ("a.xml", lambda path: path.write_text("<LIGO_LW>"), "cannot be read as LIGO's XML"),
        ("a.xml", lambda path: path.write_text("<html></html>"), "cannot be read as LIGO's XML"),
        ("a.xml", lambda path: path.write_text("<LIGO_LW></LIGO_LW>"), "no PSD"),
        ("a.npy.gz", lambda path: path.write_bytes(gzip.compress(VALUES.tobytes())), "binary"),
    ],
)
def test_other_files_are_refused_in_plain_words(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*{cause}") as refusal:
        load_curve(str(tmp_path / name))
    assert str(refusal.value).isprintable() and str(refusal.value).isascii()


def test_no_pickle_is_loaded(tmp_path):
    class Tracer:
        def __reduce__(self):
            return Path.touch, (tmp_path / "loaded",)

    np.save(tmp_path / "a.npy", Tracer())
    np.savez(tmp_path / "a.npz", f=FREQUENCIES, psd=Tracer())
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Tracer()))
    for name in "a.npy", "a.npz", "a.pkl":
        with pytest.raises(InputError, match=r"pickle|Python objects"):
            load_curve(str(tmp_path / name))
    FrequencySeries(VALUES, df=0.5, name="PSD").write(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "a") as file:  # as early versions of gwpy stored the channel
        file["PSD"].attrs["channel"] = np.bytes_(pickle.dumps(Tracer(), protocol=0))
    assert load_curve(str(tmp_path / "a.h5")).band == (25, 511.5)
    assert not (tmp_path / "loaded").exists()
