"""The data set of `protocol=lvk`: simulated mergers or, for pretraining, a folder of real strain."""

from pathlib import Path

from gravibert.data.corpus import PARTS, SIZES, Batch, Corpus, Part
from gravibert.data.lvk.conditions import Observatories
from gravibert.data.lvk.mergers import Mergers
from gravibert.data.lvk.recordings import Recordings, read_windows
from gravibert.errors import require
from gravibert.physics.templates import approximant_name
from gravibert.settings import MAX_BINARIES, Data, parse_count
from gravibert.storage.files import digest, file_digest

_SUFFIXES = ".hdf5", ".h5", ".hdf", ".gwf", ".txt", ".csv", ".dat", ".gz", ".npy", ".npz"


class Observations(Corpus):
    """Windows as LIGO and Virgo record them.

    Args:
        settings: With `observing`, which has the noise curves and any folder of real strain.
    """

    def __init__(self, settings: Data) -> None:
        assert settings.observing is not None
        super().__init__(settings)
        self.observatories = Observatories(settings.observing)
        files = [curve.path for curve in self.observatories.curves]
        if folder := settings.observing.strain_dir:
            recorded = _strain_files(Path(folder).expanduser())
            files += recorded
            self.parts = self._recorded(recorded)
        else:
            self.parts = {part: self._simulated(part) for part in PARTS}
        self.record = {
            "detector": "HLV",
            "approximant": approximant_name(settings.approximant),
            "inputs": {"detector": digest([file_digest(path) for path in files])},
        }
        self.counts = {name: len(part) for name, part in self.parts.items()}

    @property
    def words(self) -> list[str]:
        return [self.protocol.name, self.record["detector"], self.record["approximant"]]

    def open(self, part: str) -> Part:
        if isinstance(signals := self.parts[part], Mergers):
            signals.prepare()
        return signals

    def stand_in(self, count: int) -> Batch:
        return self.parts["val"].batch(self.parts["val"].chunks(count)[0])

    def _wanted(self, part: str) -> int | None:
        return parse_count(SIZES[part], getattr(self.settings, SIZES[part]))

    def _simulated(self, part: str) -> Mergers:
        most = self.settings.protocol.count // (1 if part == "train" else 10)
        count = self.settings.limited(part, self._wanted(part) or most)
        require(
            2 <= count <= MAX_BINARIES,
            f"protocol=lvk takes 2 to {MAX_BINARIES:,} {part} signals, not {count:,}",
        )
        return Mergers(part, count, self.observatories, self.settings)

    def _recorded(self, paths: list[Path]) -> dict[str, Part]:
        """The first 80% in time are for training, then 10% each for validation and test."""
        windows, simulated = read_windows(paths), self._simulated("train")
        shares = windows.tensor_split([len(windows) * 8 // 10, len(windows) * 9 // 10])
        return {
            part: Recordings(share[: self._wanted(part)], simulated)
            for part, share in zip(PARTS, shares, strict=True)
        }


def _strain_files(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    require(paths, f"observing.strain_dir: there is no strain file in {folder}")
    return paths
