# @package _global_
# The paper's baseline: regression from scratch in ET noise (Tables 2a and 10). It needs a GPU.
defaults:
  - override /protocol: paper
  - override /model: paper

noise: fixed
optim:
  lr: 5.0e-4
  weight_decay: 1.0e-2
  warmup: 0.1
  clip: 1.0
  batch_size: 250
  epochs: 120
