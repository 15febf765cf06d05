"""GWOSC's quality and injection masks."""

import h5py
import lalframe
import numpy as np
import pytest
from gwpy.timeseries import TimeSeries, TimeSeriesDict

from gravibert.data.lvk.recordings import read_windows
from gravibert.data.strain.files import read_strain, read_strains

START, RATE, SECONDS = 1_100_000_000, 1024, 48
NOISE = np.random.default_rng(5).normal(0, 1e-21, SECONDS * RATE)
QUALITY = ["DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3"]
INJECTIONS = [f"NO_{kind}_HW_INJ" for kind in ("CBC", "BURST", "DETCHAR", "CW", "STOCH")]
FAILURES = {
    "DATA": (0, 1),
    "CBC_CAT2": (8, 12),
    "BURST_CAT1": (22, 26),
    "NO_CBC_HW_INJ": (46, 48),
    "NO_CW_HW_INJ": (0, 48),
    "NO_STOCH_HW_INJ": (0, 48),
}
FLAGS = tuple(
    (kind, name, *(START + second for second in FAILURES[name]))
    for kind, name in zip(["unusable", "doubtful", "unusable", "injection"], FAILURES, strict=False)
)


def mask(names):
    words = np.full(SECONDS, 2 ** len(names) - 1, np.int32)
    for bit, name in enumerate(names):
        words[slice(*FAILURES.get(name, (0, 0)))] -= 2**bit
    return words


def write_gwosc(path, first=0, last=SECONDS, values=NOISE):
    """The bits are not in their usual order, so only their names tell them apart."""
    with h5py.File(path, "w") as file:
        file["meta/Detector"], file["strain/Strain"] = "H1", values[first * RATE : last * RATE]
        file["strain/Strain"].attrs.update(Xstart=START + first, Xspacing=1 / RATE)
        for stem, names in ("simple/DQ", QUALITY[::-1]), ("injections/Inj", INJECTIONS[::-1]):
            file[f"quality/{stem}Shortnames"] = np.array(names, "S")
            file[f"quality/{stem}mask"] = mask(names)[first:last].astype(np.uint32)
            file[f"quality/{stem}mask"].attrs.update(Xstart=START + first, Xspacing=1.0)
    return path


def write_with_gwpy(path, order=1):
    """A copy that has lost the names of the bits, beside the mask of another detector."""
    held = {
        "H1:GWOSC-STRAIN": NOISE,
        "H1:GWOSC-DQMASK": mask(QUALITY[::order]),
        "H1:GWOSC-INJMASK": mask(INJECTIONS[::order]),
        "L1:GWOSC-DQMASK": 0 * mask(QUALITY),
    }
    TimeSeriesDict(
        {
            name: TimeSeries(v, t0=START, dt=SECONDS / len(v), name=name, channel=name)
            for name, v in held.items()
        }
    ).write(str(path))


def write_frame(path):
    """As GWOSC does, with the names of the bits in place of a unit. They are not in their usual order."""
    frame = lalframe.FrameNew(START, SECONDS, "test", 0, 0, 0)
    strain = TimeSeries(NOISE, t0=START, sample_rate=RATE, name="H1:GWOSC-STRAIN")
    lalframe.FrameAddREAL8TimeSeriesProcData(frame, strain.to_lal())
    write_with_gwpy(copy := path.with_name("copy.gwf"), order=-1)
    file = lalframe.FrameUFrFileOpen(str(copy), "r")
    for name, names in ("H1:GWOSC-DQMASK", QUALITY[::-1]), ("H1:GWOSC-INJMASK", INJECTIONS[::-1]):
        channel = lalframe.FrameUFrChanRead(file, name, 0)
        lalframe.FrameUFrChanVectorSetUnitY(channel, " ".join(f"{bit}:{n}" for bit, n in enumerate(names)))
        lalframe.FrameUFrameHFrChanAdd(frame, channel)
    lalframe.FrameWrite(frame, str(path))


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.hdf5", write_gwosc), ("a.h5", write_with_gwpy), ("a.gwf", write_with_gwpy), ("a.gwf", write_frame)],
)
def test_masks_become_flags(tmp_path, name, write):
    write(tmp_path / name)
    (strain,) = read_strains([tmp_path / name], START + 20)
    assert strain.flags == FLAGS
    seconds = np.isin(np.arange(SECONDS), [0, 22, 23, 24, 25, 46, 47])
    np.testing.assert_array_equal(strain.vetoed, np.repeat(seconds, RATE))


def test_flags_survive_joining_and_cropping(tmp_path):
    paths = [write_gwosc(tmp_path / f"{a}.hdf5", a, b) for a, b in [(24, 48), (0, 10), (9, 24)]]
    (strain,) = read_strains(paths, START + 20)
    assert strain.flags == FLAGS
    part = strain.around(START + 28.5, reach=4)
    assert part.flags == FLAGS[2:3]
    np.testing.assert_array_equal(part.vetoed, np.arange(8 * RATE) < 1.5 * RATE)


def test_a_file_without_masks_has_no_flags(tmp_path):
    TimeSeries(NOISE, t0=START, sample_rate=RATE, name="H1:STRAIN").write(tmp_path / "a.h5")
    strain = read_strain(tmp_path / "a.h5")
    assert strain.flags == () and not strain.vetoed.any()


@pytest.mark.filterwarnings("ignore:.*has gaps")
def test_pretraining_is_blind_to_vetoed_seconds(tmp_path):
    spoiled = NOISE.copy()
    spoiled[22 * RATE : 26 * RATE] *= 30
    windows = read_windows([write_gwosc(tmp_path / "a.hdf5")])
    assert 20 <= len(windows) <= len([*range(3, 21), *range(28, 45)])
    assert windows.equal(read_windows([write_gwosc(tmp_path / "b.hdf5", values=spoiled)]))
