"""What GraviBERT infers, under bilby's names, in the order of every tensor."""

#: Each parameter that a regression model predicts, with its label and unit for figures and tables.
LABELS = {
    "mass_1": "mass_1 (detector-frame M☉)",
    "mass_2": "mass_2 (detector-frame M☉)",
    "chi_eff": "chi_eff",
    "luminosity_distance": "luminosity_distance (Mpc)",
}
#: The names of those parameters, in the order of the columns of every tensor.
PARAMETERS = tuple(LABELS)
#: The sentence that states their units in a report.
UNITS = "Masses are in detector-frame M☉, and distances in Mpc."

#: The central intervals that are predicted and checked, in percent.
LEVELS = (68, 90)

#: The lower and the upper bound of each parameter.
Bounds = dict[str, tuple[float, float]]
#: The bounds of an event's default prior. A posterior network is trained under them, and stores them.
BOUNDS: Bounds = {
    "chirp_mass": (15, 130),
    "mass_ratio": (0.125, 1),
    "chi_1": (-0.99, 0.99),
    "chi_2": (-0.99, 0.99),
    "luminosity_distance": (100, 10_000),
    "geocent_time": (-0.1, 0.1),  # seconds from `gps`
}
#: With more than this share of a posterior beyond a bound, what is left inside is no answer.
PILED_UP = 0.98
#: The detectors that the posterior network knows.
DETECTORS = ("H1", "L1", "V1")
