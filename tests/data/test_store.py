import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress

import h5py
import numpy as np
import psutil
import pytest
from joblib import delayed

from gravibert.data.cache import store as module
from gravibert.data.cache.placement import place
from gravibert.data.cache.store import Store
from gravibert.errors import InputError
from gravibert.physics.waveforms import Binary
from gravibert.settings import Protocol


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_SHARD_ROWS", 5)
    return Store(tmp_path, "imrphenomd", Protocol(count=20, mass_min=30.0))


def test_only_what_is_lacking_is_simulated(store):
    store.fill({"train": 7})
    written = {path.name: path.stat().st_mtime_ns for path in store.folder.glob("*.h5")}
    assert sorted(written) == ["train-000.h5", "train-001.h5"]
    store.fill({"train": 16, "test": 2})
    assert len(list(store.folder.glob("*.h5"))) == 5
    assert written == {name: (store.folder / name).stat().st_mtime_ns for name in written}


def test_workers_put_each_waveform_in_its_row(store, monkeypatch):
    monkeypatch.setattr(module, "_SERIAL_BELOW", 0)
    store.fill({"train": 16}, workers=2)
    waveforms, rows = pickle.loads(pickle.dumps(store.open("train", 16))), np.array([15, 0, 7, 7])
    expected = [place("IMRPhenomD", Binary(*row), store.protocol)[0] for row in waveforms.binaries[rows]]
    np.testing.assert_array_equal(waveforms[rows], expected)


def test_the_settings_are_the_key(tmp_path):
    def folder(approximant="SEOBNRv4", **changes):
        return Store(tmp_path, approximant, Protocol(**changes)).folder

    assert folder() == folder("seobnrv4_OPT") == folder(mass_min=5)
    assert (
        len({folder(), folder("IMRPhenomD"), folder(highpass=25.0), folder(seed=1), folder(name="paper")})
        == 5
    )


def test_a_truncated_shard_is_named_and_never_read(store):
    store.fill({"val": 2})
    path = store.folder / "val-000.h5"
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match=r"val-000\.h5 is damaged"):
        store.open("val", 2)


def overwrite(path, offset, new):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(new)


def as_version_1(path):
    """Take the checksum out, and return where the waveforms begin."""
    with h5py.File(path, "r+") as file:
        file.attrs.pop("checksum", None)
        return file["strain"].id.get_offset()


def test_any_change_to_a_shard_is_noticed(store):
    store.fill({"train": 5})
    path = store.folder / "train-000.h5"
    whole = path.read_bytes()
    holes = [(start, bytes(size)) for size in (512, 65_536) for start in range(0, len(whole), 512)]
    for start, new in [*holes, (30_000, bytes([whole[30_000] ^ 1]))]:
        path.write_bytes(whole)
        before = store.open("train", 5)
        expected = before[np.arange(5)], before.lengths
        overwrite(path, start, new[: len(whole) - start])
        try:
            after = store.open("train", 5)
        except InputError as error:
            assert "train-000.h5 is " in str(error)
        else:  # the bytes were zeros already, or unused
            np.testing.assert_equal((after[np.arange(5)], after.lengths), expected)


@pytest.mark.parametrize("protocol", ["blind", "paper"])
@pytest.mark.parametrize(("start", "size"), [(5_000, 65_536), (16_384, 4096), (16_384 + 200, 512)])
def test_zeros_in_a_shard_without_a_checksum_are_noticed(tmp_path, protocol, start, size):
    store = Store(tmp_path, "seobnrv4", Protocol(protocol, count=20, mass_min=30.0, mass_max=40.0))
    store._probed = True
    store.fill({"train": 16})
    offset = as_version_1(path := store.folder / "train-000.h5")
    assert len(store.open("train", 16)) == 16
    overwrite(path, offset + start, bytes(size))
    with pytest.raises(InputError, match=r"train-000\.h5 is damaged"):
        store.open("train", 16)


ORPHANS = """
import time
from joblib import delayed
from gravibert.data.cache.store import _pool

with _pool(2, 10**6) as pool:
    for _ in pool(delayed(time.sleep)(0.05) for _ in range(10**6)):
        print(flush=True)
"""


def test_workers_end_with_a_process_that_is_killed():
    with psutil.Popen([sys.executable, "-c", ORPHANS], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        children = process.children(recursive=True)
        process.kill()
    assert len(children) >= 2
    try:
        for _ in range(600):
            if not any(map(alive, children)):
                break
            time.sleep(0.1)
        assert not any(map(alive, children))
    finally:
        for child in filter(alive, children):
            child.kill()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_a_shard_may_be_open_in_a_notebook(store):
    store.fill({"val": 2})
    with h5py.File(store.folder / "val-000.h5") as file:
        np.testing.assert_array_equal(store.open("val", 2)[np.arange(2)], file["strain"])


def test_a_shard_of_a_newer_release_says_so(store):
    store.fill({"val": 2})
    with h5py.File(store.folder / "val-000.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="newer gravibert"):
        store.open("val", 2)


def test_a_range_the_approximant_cannot_make_fails_before_any_work(tmp_path):
    store = Store(tmp_path, "SEOBNRv4", Protocol(sampling="grid", mass_min=2.0))
    with pytest.raises(InputError, match="Nyquist"):
        store.fill({"train": 50_000})
    assert not list(tmp_path.iterdir())


def test_a_worker_that_leaks_is_replaced():
    def leak():
        vars(os).setdefault("leaked", []).append(np.ones(10**7))
        time.sleep(0.2)
        return len(os.leaked)

    with module._pool(1, 10**6) as pool:
        held = list(pool(delayed(leak)() for _ in range(30)))
    assert len(held) == 30 and max(held) < 15
