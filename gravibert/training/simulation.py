"""The waveforms that a run lacks: what they will cost, and making them."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from gravibert.console import duration
from gravibert.data.cache.placement import place
from gravibert.data.cache.store import worker_count
from gravibert.data.cache.workers import end_with_launcher
from gravibert.data.corpus import Corpus
from gravibert.data.floor import bank_parts
from gravibert.data.signals import Dataset
from gravibert.physics.waveforms import Binary, lal_name

log = logging.getLogger(__name__)


def simulate(dataset: Dataset, parts: Sequence[str], floor: bool) -> Path:
    """Fill the cache for these parts, and for the Bayes floor if asked, and return its folder."""
    end_with_launcher()
    announce_simulation(dataset, parts, floor)
    dataset.store.fill(_needed(dataset, parts, floor), dataset.settings.workers)
    return dataset.store.folder


def announce_simulation(dataset: Corpus, parts: Sequence[str], floor: bool) -> None:
    """Say how long the missing waveforms will take. An approximant that cannot make them fails here."""
    if not isinstance(dataset, Dataset):
        return
    store, needed = dataset.store, _needed(dataset, parts, floor)
    if not (shards := store.missing(needed)):
        return
    store.probe(needed)
    name, sample, start = lal_name(store.approximant), shards[0].binaries[:8], time.perf_counter()
    for row in sample:
        place(name, Binary(*row), store.protocol)
    count = sum(len(shard.binaries) for shard in shards)
    seconds = (time.perf_counter() - start) / len(sample) * count / worker_count(dataset.settings.workers)
    gigabytes = store.missing_bytes(needed) / 1e9
    log.info(
        "Simulation: %s waveforms, about %s and %.2g GB of disk", f"{count:,}", duration(seconds), gigabytes
    )


def _needed(dataset: Dataset, parts: Sequence[str], floor: bool) -> dict[str, int]:
    bank = bank_parts(dataset.settings.protocol) if floor else ()
    return {part: dataset.counts[part] for part in parts} | {
        part: len(dataset.store.parts[part]) for part in bank
    }
