# Matched filters in front of a small transformer, predicting calibrated quantiles.
name: fast
matched:
  templates: 128
  components: 48
  bands: 32
  lowpass: 512
width: 128
layers: 2
heads: 4
feedforward: 256
norm_first: true
dropout: 0.0
head_widths: [256, 256]
quantiles: true
