"""The waveforms that a run lacks: what they will cost, and making them."""

from collections.abc import Sequence
from pathlib import Path

from gravibert.data.cache.workers import end_with_launcher
from gravibert.data.corpus import Corpus
from gravibert.data.floor import bank_parts
from gravibert.data.signals import Dataset


def simulate(dataset: Dataset, parts: Sequence[str], floor: bool) -> Path:
    """Fill the cache for these parts, and for the Bayes floor if asked, and return its folder."""
    end_with_launcher()
    announce_simulation(dataset, parts, floor)
    dataset.store.fill(dataset.needed(parts, _bank(dataset, floor)), dataset.settings.workers)
    return dataset.store.folder


def announce_simulation(dataset: Corpus, parts: Sequence[str], floor: bool) -> None:
    """Log what it will cost to make these parts and, if asked, the bank of the Bayes floor."""
    dataset.announce(parts, _bank(dataset, floor))


def _bank(dataset: Corpus, floor: bool) -> Sequence[str]:
    return bank_parts(dataset.protocol) if floor else ()
