"""Several files of one detector."""

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

from gravibert.data.strain.files import read_strains
from gravibert.errors import InputError

START, RATE = 1_200_000_000, 512
VALUES = np.random.default_rng(3).normal(0, 1e-21, 300 * RATE)
GPS = START + 9.5


@pytest.fixture
def write(tmp_path):
    def write(first, last, name="H1:STRAIN", suffix="hdf5", scale=1, late=0, rate=RATE):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{suffix}"
        values = scale * VALUES[first * RATE : last * RATE]
        TimeSeries(values, t0=START + first + late, sample_rate=rate, name=name, channel=name).write(
            str(path)
        )
        return path

    return write


@pytest.mark.parametrize("suffix", ["hdf5", "gwf"])
def test_files_join_in_any_order_around_a_hole_and_far_ones_are_ignored(write, suffix):
    paths = [write(*span, suffix=suffix) for span in [(10, 20), (22, 100), (0, 10), (8, 12)]]
    (strain,) = read_strains([write(200, 210, suffix=suffix, rate=256), *paths], GPS)
    expected = VALUES[: round(73.5 * RATE)].copy()
    expected[20 * RATE : 22 * RATE] = np.nan
    assert (strain.detector, strain.start, strain.rate) == ("H1", START, RATE)
    np.testing.assert_array_equal(strain.values, expected)


def test_a_file_fills_the_gaps_of_another(write):
    (strain,) = read_strains([write(0, 8, scale=np.nan), write(2, 6, scale=0), write(4, 12)], GPS)
    np.testing.assert_array_equal(strain.values[4 * RATE :], VALUES[4 * RATE : 12 * RATE])
    assert strain.missing[: 4 * RATE].all()


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"detectors": ["L1", "H1"]},
        {"detectors": ["L1", "H1", "H1", "L1"]},
        {"channels": ["L1:A", "H1:A"]},
        {"channels": ["L1:A", "H1:A", "H1:A", "L1:A"], "detectors": ["L1", "H1"]},
    ],
)
def test_entries_stand_for_files_or_for_detectors(write, choice):
    paths = [write(0, 10, "L1:A", scale=2), write(10, 20, "H1:A"), write(0, 10, "H1:A")]
    first, second = read_strains([*paths, write(10, 20, "L1:A", scale=2)], GPS, **choice)
    assert (first.detector, second.detector) == ("L1", "H1")
    np.testing.assert_array_equal([first.values / 2, second.values], [VALUES[: 20 * RATE]] * 2)


def test_nameless_files_take_a_lone_detector_but_are_not_shared_out(write):
    paths = [write(first, first + 5, "strain") for first in (0, 5, 10)]
    (strain,) = read_strains(paths, GPS, ["V1"])
    assert (strain.detector, strain.end) == ("V1", START + 15)
    with pytest.raises(InputError, match="one entry for each file"):
        read_strains(paths, GPS, ["H1", "L1"])


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"detectors": ["H1"]}, r"each file \(3\) or for each detector \(H1, L1\), not 1"),
        ({"detectors": ["L1", "H1"]}, "follows the order of strain="),
        ({"channels": ["H1:STRAIN"]}, "holds L1:STRAIN, not H1:STRAIN"),
        ({"channels": ["H1:STRAIN", "L1:STRAIN", "V1:STRAIN", "K1:STRAIN"]}, "channels needs one entry"),
    ],
)
def test_other_counts_and_orders_are_refused(write, choice, cause):
    with pytest.raises(InputError, match=cause):
        read_strains([write(0, 10), write(10, 20), write(0, 20, "L1:STRAIN")], GPS, **choice)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scale": 1.001}, "different samples at GPS 1200000008.000"),
        ({"rate": 256}, "512 and 256 samples a second"),
        ({"late": 0.3 / RATE}, "out of step by 0.30 of a sample"),
        ({"late": 2, "scale": 1e21}, "calibrated strain"),
    ],
)
def test_files_that_disagree_are_refused(write, change, cause):
    with pytest.raises(InputError, match=cause):
        read_strains([write(0, 10), write(8, 12, **change)], GPS)


def test_a_repeated_file_and_a_time_in_no_file_are_refused(write):
    path = write(0, 100)
    with pytest.raises(InputError, match="H1 is given twice"):
        read_strains([path, write(100, 110), path.parent / ".." / path.parent.name / path.name], GPS)
    with pytest.raises(InputError, match=r"covers GPS 1200000000\.0 to 1200000100\.0"):
        read_strains([write(290, 300), path], START + 180)
