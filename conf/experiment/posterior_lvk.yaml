# @package _global_
# The network behind `python -m gravibert.predict`.
defaults:
  - override /protocol: lvk
  - override /model: lvk
  - override /approximant: imrphenomd

task: posterior
val_size: 4k
test_size: 1k
optim:
  name: auto
  lr: 2.0e-3
  warmup: 0.02
  batch_size: 256
  steps: 14_000
  validations: 7
