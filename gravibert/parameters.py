"""What GraviBERT infers, under bilby's names, in the order of every tensor."""

LABELS = {
    "mass_1": "mass_1 (detector-frame M☉)",
    "mass_2": "mass_2 (detector-frame M☉)",
    "chi_eff": "chi_eff",
    "luminosity_distance": "luminosity_distance (Mpc)",
}
PARAMETERS = tuple(LABELS)
UNITS = "Masses are in detector-frame M☉, and distances in Mpc."

#: The central intervals that are predicted and checked, in percent.
LEVELS = (68, 90)
