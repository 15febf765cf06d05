"""The real detectors that an event's data can come from. Nothing heavy is imported here."""

SITES: dict[str, str | None] = {
    "H1": "aLIGO_O4_high",
    "L1": "aLIGO_O4_high",
    "V1": "AdV",
    "K1": "KAGRA_design",
    "G1": None,
}
"""Each detector's prefix in LAL, and the name or file of its default noise curve, if it has one.

A line here is all that a new detector needs; LAL supplies its place and its arms. The detector is then
recognised in the names of channels and files, and its curve serves for injections without `psd=`. Where
GWOSC has more than three detectors for an event, the first three in this order are analysed.
"""
