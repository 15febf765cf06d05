"""A run beside a cache that is read-only, or damaged."""

import errno
import os
import sys

import h5py
import pytest

from gravibert.data.signals import Dataset
from gravibert.errors import InputError
from gravibert.report.run import read_metrics
from gravibert.training.floor import cached_medians
from gravibert.training.plan import plan_training
from gravibert.training.pretrained import register


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def common(cache):
    return f"cache_dir={cache}", "approximant=imrphenomd"


@pytest.fixture
def seal(cache):
    """Make the cache read-only. Permissions do not bind root, so Python itself refuses to write there."""
    sealed = []

    def refuse(event, arguments):
        writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if sealed and writes and str(arguments[0]).startswith(str(cache)):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(arguments[0]))

    sys.addaudithook(refuse)
    yield lambda: sealed.append(True)
    sealed.clear()


def test_a_read_only_cache_serves_the_floor_and_pretraining(run, configure, small, common, seal, tmp_path):
    Dataset(configure(*small, *common)).simulate()
    seal()
    run(*common, "task=pretrain", f"run_dir={tmp_path}/elsewhere")
    metrics = read_metrics(run(*common, "pretrained=auto", "floor=true"))
    assert metrics["test"]["floor"]["mass_1"] > 0 and not list(tmp_path.rglob("floor-*"))


def test_a_read_only_cache_that_lacks_the_floors_waveforms_fails_first(
    run, configure, small, common, seal, tmp_path, monkeypatch
):
    monkeypatch.setattr("gravibert.data.cache.store._SHARD_ROWS", 10)
    Dataset(configure(*small, *common, "size=10")).simulate()
    seal()
    with pytest.raises(InputError, match=r"cannot be written \(Read-only file system\); set cache_dir"):
        run(*common, "size=10", "floor=true")
    assert list(tmp_path.iterdir()) == [tmp_path / "cache"]


@pytest.mark.parametrize("checksum", [True, False])
@pytest.mark.parametrize(("pattern", "name"), [("floor-*.h5", "medians"), ("test-000.h5", "strain")])
def test_zeros_in_the_cache_stop_a_run_before_it_trains(
    run, configure, small, common, cache, tmp_path, pattern, name, checksum
):
    cached_medians(Dataset(configure(*small, *common)), 6)
    (path,) = cache.rglob(pattern)
    with h5py.File(path, "r+") as file:
        file[name][1] = 0
        if not checksum:
            file.attrs.pop("checksum", None)
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        run(*common, "floor=true")
    assert not list(tmp_path.rglob("*.ckpt"))


def test_a_damaged_note_of_a_pretraining_is_named(configure, small, common, cache, tmp_path):
    register(configure(*small, *common), tmp_path)
    (note,) = cache.rglob("*.txt")
    note.write_bytes(bytes(note.stat().st_size))
    with pytest.raises(InputError, match=f"{note.name} is damaged"):
        plan_training(configure(*small, *common, "pretrained=auto"))
