# @package _global_
# Advanced LIGO at design sensitivity.
detector: aLIGO_ZERO_DET_high_P
