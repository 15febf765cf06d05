import os
import pickle
import time

import h5py
import numpy as np
import pytest
from joblib import delayed

from gravibert.data import store as module
from gravibert.data.placement import place
from gravibert.data.store import Store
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
