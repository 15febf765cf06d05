import numpy as np
import pytest

from gravibert.errors import InputError
from gravibert.physics.curves import find_curve, read_curve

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
        (table(end=" 1e-23\n"), "must have 2 columns"),
        (table() + "30 oops\n", "line 5"),
        ("n/a 1.5e-23\n" + table(), "line 1"),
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
