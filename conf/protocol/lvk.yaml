# @package _global_
# LIGO and Virgo, any of them absent, under the default prior of `infer`. `count` is the number of waveforms.
protocol:
  name: lvk
  # What that prior spans, with chirp masses of 15 to 130. These cannot be changed.
  mass_min: 6.7
  mass_max: 463.5
  min_mass_ratio: 0.125
  spin_max: 0.99
  sample_rate: 1024
  samples: 1024
  count: 300_000
observing:
  min_snr: 7.5
  max_snr: 40
