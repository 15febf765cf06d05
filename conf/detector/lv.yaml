# @package _global_
# Our reading of the paper's "LV" curve: Advanced Virgo at design sensitivity.
detector: AdV
