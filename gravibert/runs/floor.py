"""The Bayes floor's place in the cache."""

import json
import logging

import h5py
import numpy as np
from numpy.typing import NDArray

from gravibert.data.floor import posterior_medians
from gravibert.data.signals import Dataset
from gravibert.errors import InputError
from gravibert.files import buffered, check_stamp, digest, stamp

log = logging.getLogger(__name__)


def cached_medians(dataset: Dataset, count: int) -> NDArray[np.float32]:
    """`posterior_medians` of the first test signals, computed once for each detector, approximant and SNR."""
    key = digest([dataset.store.settings, dataset.curve_digest, dataset.settings.snr, count])
    path = dataset.store.folder / f"floor-{key}.h5"
    if not path.exists():
        log.info("Computing the Bayes floor on %d test signals", count)
        medians = posterior_medians(dataset, dataset.open("test").batch(np.arange(count)).strain)
        with buffered(path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("floor"), snr=dataset.settings.snr, detector=dataset.detector)
            file.attrs["settings"] = json.dumps(dataset.store.settings)
            file["medians"] = medians.numpy()
    try:
        with h5py.File(path, locking=False) as file:
            check_stamp(file.attrs, path, "floor")
            return file["medians"][:]
    except (OSError, KeyError):
        raise InputError(f"{path} is damaged; delete it, and it will be computed again") from None
