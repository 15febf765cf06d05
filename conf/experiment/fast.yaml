# @package _global_
# The most accurate model we know how to train in budget_minutes.
defaults:
  - override /model: fast

budget_minutes: 15
optim:
  name: auto
  lr: 3.0e-3
  warmup: 0.03
  batch_size: 512
