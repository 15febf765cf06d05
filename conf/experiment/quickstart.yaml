# @package _global_
# Every stage in a few minutes on two cores: simulate, pretrain, fine-tune, report.
snr: 30
size: 4k
val_size: 500
test_size: 1k
pretrain_steps: 100
masking:
  mean_length: 256
optim:
  lr: 3.0e-3
  batch_size: 128
  steps: 1500
  validations: 10
