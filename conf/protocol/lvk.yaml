# @package _global_
# LIGO and Virgo, any of them absent, under the default prior of `infer`. `count` is the number of waveforms.
protocol:
  name: lvk
  sample_rate: 1024
  samples: 1024
  count: 300_000
observing:
  min_snr: 7.5
  max_snr: 40
