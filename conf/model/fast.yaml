# Matched filters in front of a small transformer, predicting calibrated quantiles.
name: fast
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
head_widths: [384, 384]
quantiles: true
