"""The Bayes floor's place in the cache."""

import json
import logging
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from gravibert.data.cache.integrity import cached_file, checksum, verify
from gravibert.data.corpus import Corpus
from gravibert.data.floor import bank_parts, posterior_medians, whole
from gravibert.data.signals import Dataset
from gravibert.storage.files import buffered, digest, stamp

log = logging.getLogger(__name__)


def cached_medians(dataset: Corpus, count: int) -> NDArray[np.float32]:
    """`posterior_medians` of the first test signals, computed once for each detector, approximant and SNR."""
    assert isinstance(dataset, Dataset)  # the settings allow no other a floor
    if (path := _path(dataset, count)).exists():
        return _read(path)
    log.info("Computing the Bayes floor on %d test signals", count)
    medians = posterior_medians(dataset, dataset.open("test").batch(np.arange(count)).strain).numpy()
    try:
        with buffered(path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("floor"), snr=dataset.settings.snr, detector=dataset.detector)
            file.attrs.update(settings=json.dumps(dataset.store.settings), checksum=checksum(medians))
            file["medians"] = medians
    except OSError as error:
        log.info("The floor is not kept for other runs: %s cannot be written (%s)", path, error.strerror)
    return medians


def prepare_floor(dataset: Corpus, count: int) -> None:
    """Open what `cached_medians` will need, so that a fault in the cache shows before training."""
    assert isinstance(dataset, Dataset)
    if (path := _path(dataset, count)).exists():
        _read(path)
        return
    everything = whole(dataset)
    for part in bank_parts(dataset.settings.protocol):
        everything.simulate(part)
        everything.store.open(part, everything.counts[part])


def _path(dataset: Dataset, count: int) -> Path:
    key = digest([dataset.store.settings, dataset.curve_digest, dataset.settings.snr, count])
    return dataset.store.folder / f"floor-{key}.h5"


def _read(path: Path) -> NDArray[np.float32]:
    with cached_file(path, "floor", "computed") as file:
        medians = file["medians"][:]
        masses_and_distance = medians[..., [0, 1, 3]]
        verify(file, [medians], lambda: np.isfinite(medians).all() and (masses_and_distance > 0).all())
    return medians
