"""Reads real strain: chooses each file's channel, names its detector, and joins a detector's files."""

from collections.abc import Sequence
from pathlib import Path

from gravibert.data.strain.channels import ONLY, Channel, channels_in
from gravibert.data.strain.joining import joined
from gravibert.data.strain.series import REACH, Strain, detector_in, detector_of, require_covered
from gravibert.errors import require
from gravibert.physics.array_files import reading


def read_strains(
    paths: Sequence[Path], gps: float, detectors: Sequence[str] = (), channels: Sequence[str] = ()
) -> list[Strain]:
    """Read the strain around an event from any number of files, and join the files of each detector.

    Args:
        paths: The files.
        gps: The GPS time of the event. The data within `REACH` seconds of it are kept.
        detectors: The names of the detectors, for files that do not give them. If it is not empty, it has one
            entry for each file or one for each detector.
        channels: The names of the series to take from files that hold several. Its entries are counted like
            those of `detectors`.

    Returns:
        One series for each detector, in the order in which the detectors first appear in the files.
    """
    if not paths:
        return []
    found: dict[str, list[Channel]] = {}
    for index, path in enumerate(paths):
        named, wanted = ([each[index]] if len(each) == len(paths) else each for each in (detectors, channels))
        for channel in _choose(path, named, wanted):
            detector = _detector(channel, named, for_this_file=len(detectors) == len(paths))
            earlier = found.setdefault(detector, [])
            require(
                not any(path.samefile(other.path) for other in earlier),
                f"{detector} is given twice by {path}",
            )
            earlier.append(channel)
    for name, given in ("detectors", detectors), ("channels", channels):
        require(
            len(given) in (0, len(paths), len(found)),
            f"{name} needs one entry for each file ({len(paths)}) or for each detector"
            f" ({', '.join(found)}), not {len(given)}",
        )
    require(
        len(detectors) in (0, len(paths)) or list(detectors) == list(found),
        f"the files hold {', '.join(found)}, not {', '.join(detectors)};"
        " detectors= follows the order of strain=",
    )
    return [_around(gps, detector, its_channels) for detector, its_channels in found.items()]


def read_strain(
    path: Path, gps: float | None = None, detector: str | None = None, channel: str | None = None
) -> Strain:
    """Read one detector's strain from one file.

    Args:
        path: The file.
        gps: If this GPS time is given, only the data within `REACH` seconds of it are kept.
        detector: The name of the detector, if the file does not give it.
        channel: The name of the series, if the file holds several.
    """
    (chosen,) = _choose(path, [detector] if detector else [], [channel] if channel else [])
    detector = detector_of(chosen.label, str(path), detector)
    return _read(chosen, detector, None).calibrated() if gps is None else _around(gps, detector, [chosen])


def _choose(path: Path, detectors: Sequence[str], wanted: Sequence[str]) -> list[Channel]:
    """The channels to read from one file.

    These are the channels that the user named. If none was named, it is the file's only strain, or else its
    only strain for each of the `detectors`.
    """
    with reading(path, "strain"):
        held = channels_in(path)
    require(held, f"{path} holds no time series in the layout of GWOSC, gwpy or pycbc")
    if ONLY in held:
        return [held[ONLY]]
    listing = f"{path} holds {', '.join(list(held)[:6])}"
    if wanted:
        chosen = [held[name] for name in wanted if name in held]
        require(chosen, f"{listing}, not {' or '.join(wanted)}; choose one with channels=")
        return chosen
    likely = [channel for name, channel in held.items() if "STRAIN" in name.upper()] or list(held.values())
    if len(likely) == 1:
        return likely
    matches = [[each for each in likely if detector_in(each.label) == name] for name in detectors]
    require(max(map(len, matches), default=0) == 1, f"{listing}; choose one with channels=")
    return [channel for match in matches for channel in match]


def _detector(channel: Channel, named: Sequence[str], for_this_file: bool) -> str:
    """The detector that a channel is from.

    An entry of `detectors=` that belongs to this very file takes precedence over the file's name. If there is
    only one entry, it applies to every file that does not name a detector itself.
    """
    nameless = not (detector_in(channel.label) or detector_in(channel.path.name))
    applies = for_this_file or (nameless and len(named) == 1)
    require(
        applies or not (nameless and named),
        f"{channel.path} does not say which detector it is from, so detectors needs one entry for each file",
    )
    return detector_of(channel.label, str(channel.path), named[0] if applies else None)


def _around(gps: float, detector: str, channels: Sequence[Channel]) -> Strain:
    """Join one detector's files into one series. Files that lie out of reach of `gps` are not read."""

    def distance(channel: Channel) -> float:
        return max(channel.start - gps, gps - channel.end)

    near = [each for each in channels if distance(each) < REACH] or [min(channels, key=distance)]
    source = " + ".join(str(each.path) for each in near)
    require_covered(gps, min(each.start for each in near), max(each.end for each in near), source)
    pieces = [_read(channel, detector, gps) for channel in near]
    for piece in pieces:
        if not piece.missing.all():
            piece.calibrated()
    return joined(pieces).calibrated()


def _read(channel: Channel, detector: str, gps: float | None) -> Strain:
    with reading(channel.path, "strain"):
        strain = Strain.of(channel.read(gps), str(channel.path), detector)
    return strain if gps is None else strain.cropped(gps)
