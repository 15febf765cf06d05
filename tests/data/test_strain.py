"""Real strain: the files that people have."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
from gwpy.timeseries import TimeSeries

from gravibert.data.segment import Layout, make_segment
from gravibert.data.strain.files import read_strain, read_strains
from gravibert.data.strain.series import Strain
from gravibert.errors import InputError

START, RATE, SIGMA = 1_000_000_000, 1024, 1e-21
NOISE = Strain("L1", np.random.default_rng(0).normal(0, SIGMA, 32 * RATE), START, RATE, "noise.hdf5")
LAYOUT = Layout(START + 16.4, maximum_frequency=400)
GWOSC_HEADER = (
    f"# strain for L1\n# This file has {RATE} samples per second\n# starting GPS {START} duration 2\n"
)


def series(values=NOISE.values[: 2 * RATE], name="L1:GWOSC-STRAIN"):
    return TimeSeries(values, t0=START, sample_rate=RATE, name=name, channel=name)


def text(pattern="{:.9f} {:.17g}\n"):
    return "".join(pattern.format(*row) for row in zip(series().times.value, series().value, strict=True))


def write_gwosc(path):
    with h5py.File(path, "w") as file:
        file["meta/Detector"], file["strain/Strain"] = "L1", series().value
        file["strain/Strain"].attrs.update(Xstart=START, Xspacing=1 / RATE, Xunits="second", Yunits="")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.hdf5", write_gwosc),
        ("a.h5", lambda path: series().write(path)),
        ("a.H5", lambda path: series().astype("float32").write(path, format="hdf5")),
        ("L1.hdf", lambda path: series().to_pycbc().save(str(path))),
        ("a.hdf", lambda path: series().to_pycbc().save(str(path), group="L1/conditioned")),
        ("a.hdf5", lambda path: series().write(path, path="run/segment/strain")),
        ("L1.npy", lambda path: series().to_pycbc().save(str(path))),
        ("L1.npy", lambda path: np.save(path, [series().times.value, series().value])),
        ("a.npz", lambda path: np.savez(path, L1=series().value, t=series().times.value, rate=RATE)),
        (
            "a.csv",
            lambda path: pd.DataFrame({"gps": series().times.value, "L1": series().value}).to_csv(path),
        ),
        ("L1.csv", lambda path: series().write(path)),
        ("a.gwf", lambda path: series().write(str(path))),
        ("a_L1.txt", lambda path: series().write(path)),
        (
            "l1.csv",
            lambda path: path.write_text(
                "\ufefftime,strain\r\n" + text("{:.6f},{:.9e}\r\n") + ",\r\n", "utf-8"
            ),
        ),
        ("a.dat", lambda path: path.write_text("L1 data\n\n" + text('"{:.6f}";"{:.9E}"\n'))),
        ("L1.tsv", lambda path: path.write_text(text("{:.6f}\t{:.9e}\n").replace(".", ","))),
        ("a.txt.gz", lambda path: path.write_bytes(gzip.compress((GWOSC_HEADER + text("{1}\n")).encode()))),
    ],
)
def test_every_format_gives_the_same_strain(tmp_path, name, write):
    write(tmp_path / name)
    (strain,) = read_strains([tmp_path / name], START + 1)
    assert (strain.detector, strain.start, strain.rate, strain.values.dtype) == (
        "L1",
        START,
        RATE,
        np.float64,
    )
    np.testing.assert_allclose(strain.values, series().value, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.hdf5", "not HDF5", "cannot be read as strain"),
        ("L1.txt", "", "no rows of numbers"),
        ("a.txt", text(), "which detector"),
        ("L1.txt", text("{1}\n"), "add a first column of GPS times"),
        ("L1.txt", GWOSC_HEADER + text("{1}\n")[:9000].rsplit("\n", 1)[0], "not the 2 s of its header"),
        ("L1.txt", text("{:.2f} {}\n"), "too few digits"),
        ("L1.txt", "".join(np.delete(text().splitlines(True), slice(512, 600))), "gap.*1000000000.499"),
        ("L1.txt", text("{:.6f},{}\n").replace(".", ","), "not 4 columns"),
        ("L1.txt", "n/a 1.5e-21\n" + text(), "line 1"),
        ("L1.csv", "#N/A,1.5e-21\n" + text("{:.6f},{}\n"), "line 1: #N/A"),
        ("L1.txt", text().replace(f"{START + 1}.000000000", "nan"), "a time that is not a number"),
        ("L1.npy", text(), "not written by numpy"),
        ("L1.npz", text(), "cannot be read as strain"),
        ("L1.gwf", text(), "cannot be read as strain"),
        ("L1.xml", text(), "XML"),
        ("L1.txt", text("{1} {0:.6f}\n"), "GPS times in its first column"),
        ("L1.txt", text("{:.6f} 1.5\n"), "calibrated strain"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_strains([tmp_path / name], START + 1)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("L1.npy", lambda path: np.save(path, series().value), "no times"),
        ("L1.npy", lambda path: np.save(path, {"strain": series().value}), "Python objects"),
        ("L1.npz", lambda path: np.savez(path, strain=series().value, t0=START), "no times"),
        ("L1.npz", lambda path: np.savez(path, a=series().value, b=series().value), "increasing times"),
        ("L1.wav", lambda path: series().write(path), "binary"),
        ("L1.bin", lambda path: series().value.tofile(path), "binary"),
        ("L1.txt", lambda path: path.write_text(text(), "utf-16"), "UTF-16"),
        ("L1.h5", lambda path: series().psd().write(path), "no time series"),
    ],
)
def test_a_binary_file_is_refused_in_plain_words(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*{cause}") as refusal:
        read_strains([tmp_path / name], START + 1)
    assert str(refusal.value).isprintable() and str(refusal.value).isascii()


def test_one_file_may_hold_several_detectors(tmp_path):
    for scale, name in enumerate(["H1", "L1"], 1):
        (scale * series()).to_pycbc().save(str(tmp_path / "both.hdf"), group=name)
    with pytest.raises(InputError, match="H1, L1; choose one"):
        read_strains([tmp_path / "both.hdf"], START)
    for choice in "detectors", "channels":
        second, first = read_strains([tmp_path / "both.hdf"], START, **{choice: ["L1", "H1"]})
        assert (first.detector, second.detector) == ("H1", "L1")
        np.testing.assert_array_equal([first.values, second.values / 2], [series().value] * 2)


def test_channels_detectors_and_times_are_checked(tmp_path):
    path = tmp_path / "both.hdf5"
    for name in "H1:STRAIN", "L1:STRAIN":
        series(name=name).write(path, append=True)
    assert [s.detector for s in read_strains([path] * 2, START, channels=["L1:STRAIN", "H1:STRAIN"])] == [
        "L1",
        "H1",
    ]
    with pytest.raises(InputError, match="H1:STRAIN, L1:STRAIN; choose one with channels="):
        read_strains([path], START)
    with pytest.raises(InputError, match="L1 is given twice"):
        read_strains([path] * 2, START, channels=["L1:STRAIN"] * 2)
    with pytest.raises(InputError, match=r"covers GPS 1000000000\.0 to 1000000002\.0"):
        read_strains([path], START + 5, channels=["L1:STRAIN"])


def test_a_long_file_is_read_only_around_the_event(tmp_path):
    with h5py.File(tmp_path / "L1.hdf5", "w") as file:  # a month, of which only the event's chunks exist
        data = file.create_dataset("strain/Strain", (2**31,), float, chunks=(RATE,), fillvalue=np.nan)
        data.attrs.update(Xstart=START - 10**6, Xspacing=1 / RATE)
        data[10**6 * RATE : (10**6 + 32) * RATE] = NOISE.values
    (strain,) = read_strains([tmp_path / "L1.hdf5"], LAYOUT.gps)
    ours, short = (make_segment([each], [None], LAYOUT) for each in (strain, NOISE))
    assert len(strain.values) == 128 * RATE and ours.start_time == short.start_time
    np.testing.assert_array_equal(ours.strain, short.strain)
    with pytest.raises(InputError, match="over 134,217,728 samples"):
        read_strain(tmp_path / "L1.hdf5")


def test_a_frame_file_that_was_cut_short_is_named(tmp_path):
    series().write(str(path := tmp_path / "a.gwf"))
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=r"a\.gwf.*cut short"):
        read_strain(path)


def test_a_corrupt_archive_is_named(tmp_path):
    packed = gzip.compress(text().encode())
    (tmp_path / "L1.txt.gz").write_bytes(packed[:20] + bytes([255]) * 200 + packed[220:])
    with pytest.raises(InputError, match=r"L1\.txt\.gz"):
        read_strain(tmp_path / "L1.txt.gz")
