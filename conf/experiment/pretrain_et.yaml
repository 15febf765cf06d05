# @package _global_
# The paper's masked-latent pretraining in ET noise (Table 10). It needs a GPU.
defaults:
  - scratch_et
  - _self_

task: pretrain
optim:
  lr: 1.0e-4
  epochs: 200
masking:
  ratio: 0.15
  mean_length: 32
