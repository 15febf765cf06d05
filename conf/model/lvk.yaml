# @package _global_
# Matched filters over a detector network, a small transformer, and a flow.
model:
  name: lvk
  inception: null
  matched:
    templates: 96
    components: 96
    bands: 32
    lowpass: 512
  width: 192
  layers: 2
  heads: 4
  feedforward: 384
  norm_first: true
  dropout: 0.0
  head_widths: [384, 256]
flow:
  components: 8
  couplings: 2
