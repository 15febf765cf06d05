"""The ranges of the angles, which tell radians from degrees. Nothing heavy is imported here."""

from math import pi

from gravibert.errors import require

ANGLES = {
    "dec": (-pi / 2, pi / 2),
    **dict.fromkeys(("theta_jn", "iota", "zenith", "tilt_1", "tilt_2"), (0, pi)),
    **dict.fromkeys(("ra", "azimuth", "psi", "phase", "delta_phase", "phi_12", "phi_jl"), (-pi, 2 * pi)),
}
"""The range of each angle. One that goes round the circle may be counted from 0 or from -pi."""

_ROUNDING = 0.01  # as when pi is typed as 3.15


def check_angle(name: str, low: float, high: float, prefix: str = "") -> None:
    """Refuse an angle that does not stay within its range. Other parameters pass.

    Args:
        name: The parameter.
        low: The least value that it takes.
        high: The greatest value.
        prefix: What goes before its name in the message.

    >>> check_angle("dec", -72.8, -72.8)
    Traceback (most recent call last):
    gravibert.errors.InputError: dec reaches -72.8, but angles are in radians, and it lies from -1.57 to 1.57
    """
    if name not in ANGLES:
        return
    least, most = ANGLES[name]
    for value in high, low:
        require(
            least - _ROUNDING <= value <= most + _ROUNDING,
            f"{prefix}{name} reaches {value:.4g}, but angles are in radians,"
            f" and it lies from {least:.3g} to {most:.3g}",
        )
